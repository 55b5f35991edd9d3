package topology

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

var (
	// The scheme and the port are the parts that every release is strict about.
	anyURI = matching("an amqp:// or amqps:// URI", `(?is)^amqps?://([^/?]*@)?(\[[^\]]*\]|[^:/?]*)(:\d*)?([/?].*)?$`)

	anyURIs     = either(anyURI, listOf(anyURI))
	ackMode     = oneOf("on-confirm", "on-publish", "no-ack")
	deleteAfter = either(atLeast(0), oneOf("never", "queue-length"))

	shovelRules = valueRules{
		"src-uri": anyURIs, "dest-uri": anyURIs, "ack-mode": ackMode, "reconnect-delay": anyNumber,
		"src-protocol": oneOf("amqp091", "amqp10", "local"), "dest-protocol": oneOf("amqp091", "amqp10", "local"),
		"src-queue": anyText, "src-exchange": anyText, "src-exchange-key": anyText, "src-address": anyText,
		"dest-queue": anyText, "dest-exchange": anyText, "dest-exchange-key": anyText, "dest-address": anyText,
		"prefetch-count": anyNumber, "src-prefetch-count": anyNumber, "delete-after": deleteAfter, "src-delete-after": deleteAfter,
		"add-forward-headers": anyBoolean, "dest-add-forward-headers": anyBoolean, "src-predeclared": anyBoolean,
		"add-timestamp-header": anyBoolean, "dest-add-timestamp-header": anyBoolean, "dest-predeclared": anyBoolean,
	}
	upstreamRules = valueRules{
		"uri": anyURIs, "ack-mode": ackMode, "exchange": anyText, "queue": anyText, "consumer-tag": anyText,
		"prefetch-count": anyNumber, "reconnect-delay": anyNumber, "max-hops": anyNumber, "expires": anyNumber,
		"message-ttl": anyNumber, "trust-user-id": anyBoolean, "bind-nowait": anyBoolean,
	}
)

func (c checker) parameter(o definitions.Object) {
	c.provided(o, "component", o.Component(), []string{definitions.ComponentLimits})
	value := o.Fields.Table("value")
	switch o.Component() {
	case definitions.ComponentLimits:
		// The broker writes an empty object as an empty list.
		if list, isList := o.Fields["value"].([]any); value == nil && (!isList || len(list) > 0) {
			c.fail(o, "has a value that is not an object", `write the value like {"max-queues": 100}`)
		}
		c.limits(o, value, "max-connections", "max-queues")
	case definitions.ComponentShovel:
		c.values(o, value, shovelRules)
		c.shovelEnd(o, "src")
		c.shovelEnd(o, "dest")
		counted := func(key string) bool { return anyWhole.accepts(value[key]) }
		if value.Text("ack-mode") == "no-ack" && (counted("src-delete-after") || counted("delete-after")) {
			c.fail(o, "deletes itself after a number of messages, which the ack-mode no-ack does not allow", "change ack-mode, or remove the delete-after key")
		}
	case "federation-upstream":
		c.values(o, value, upstreamRules)
		c.required(o, "uri")
	}
}

func (c checker) required(o definitions.Object, key string) {
	if !o.Fields.Table("value").Has(key) {
		c.fail(o, fmt.Sprintf("has no %q", key), "add that key to its value")
	}
}

func (c checker) shovelEnd(o definitions.Object, end string) {
	value := o.Fields.Table("value")
	c.required(o, end+"-uri")
	protocol, queue, exchange := value.Text(end+"-protocol"), end+"-queue", end+"-exchange"
	switch {
	case protocol == "amqp10":
		c.required(o, end+"-address")
	case value.Has(queue) && value.Has(exchange):
		c.fail(o, fmt.Sprintf("has both %q and %q", queue, exchange), "remove one of them")
	case end == "src" && !value.Has(exchange):
		c.required(o, queue)
	}
	if protocol == "local" {
		c.since(o, "has the protocol local", release{4, 2})
	}
}
