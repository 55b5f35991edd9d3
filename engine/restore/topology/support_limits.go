package topology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// The consistent-hash exchange, and the arguments that say what it hashes in place of the routing key.
const (
	consistentHash = "x-consistent-hash"
	hashHeader     = "hash-header"
	hashProperty   = "hash-property"
)

// Limits that RabbitMQ added in patch releases. An older broker may hold objects beyond them.
const (
	maxHashWeight    = 10_000
	maxUserTags      = 32
	maxHashWildcards = 2
)

var (
	hashWeightSince    = release{4, 2, 6}
	userTagsSince      = release{4, 2, 7}
	topicExchangeSince = release{4, 3, 2}
	hashWildcardsSince = release{4, 3, 5}
)

func (c checker) userTags(o definitions.Object) {
	if tags := len(o.User().Tags); tags > maxUserTags && userTagsSince.isIn(c.target.version) {
		c.fail(o, fmt.Sprintf("has %d tags, and RabbitMQ %s allows %d", tags, c.target.version, maxUserTags), byHand)
	}
}

// topicPermission refuses one that lacks its exchange. Leaving it out would
// give the user every topic as soon as someone declared that exchange.
func (c checker) topicPermission(o definitions.Object) {
	if exchange := topicExchange(o); topicExchangeSince.isIn(c.target.version) && !c.willExist(exchange) {
		c.fail(o, fmt.Sprintf("names exchange %q, which is neither restored nor on the target, and RabbitMQ %s requires it", exchange.Name, c.target.version),
			"create that exchange on the target, and run the job again")
	}
}

func topicExchange(permission definitions.Object) definitions.Key {
	return definitions.ExchangeKey(permission.Vhost(), permission.Fields.Text("exchange"))
}

func (c checker) binding(o definitions.Object) {
	const remedy = "leave its destination out with definitions_selection, " +
		"or create the definitions on the target yourself and turn off restore_definitions"
	b := o.Binding()
	source, _ := c.after.Find(b.From())
	switch source.Exchange().Type {
	case "topic":
		wildcards := slices.DeleteFunc(strings.Split(b.RoutingKey, "."), func(word string) bool { return word != "#" })
		if len(wildcards) > maxHashWildcards && hashWildcardsSince.isIn(c.target.version) {
			c.fail(o, fmt.Sprintf(`has %d "#" wildcards, and RabbitMQ %s allows %d`, len(wildcards), c.target.version, maxHashWildcards), remedy)
		}
	case "headers":
		c.value(o, b.Arguments, "x-match", oneOf("all", "any", "all-with-x", "any-with-x"))
	case consistentHash:
		switch weight, err := strconv.Atoi(b.RoutingKey); {
		case err != nil || weight < 1:
			c.fail(o, "has a routing key that is not a weight, as a consistent-hash exchange requires", "make it a whole number above 0")
		case weight > maxHashWeight && hashWeightSince.isIn(c.target.version):
			c.fail(o, fmt.Sprintf("has weight %d, and RabbitMQ %s allows %d", weight, c.target.version, maxHashWeight), remedy)
		}
	}
}
