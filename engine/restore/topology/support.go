package topology

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const (
	byHand  = "create it on the target yourself, and restore with on_conflict: keep"
	standIn = "create a policy of that name on the target yourself, and restore with on_conflict: keep"
)

// checkSupport finds the writes that the target would refuse. An import stops at
// the first of them, with what came before it applied.
func (p *Plan) checkSupport() {
	c := checker{Plan: p, inUse: map[usage]bool{}, ignored: &groups{}}
	for _, o := range p.target.current.Objects {
		for _, name := range pluginNames(o) {
			c.inUse[usage{o.Kind, name}] = true
		}
	}
	for _, o := range p.writes {
		switch o.Kind {
		case definitions.KindVhost:
			c.vhost(o)
		case definitions.KindUser:
			c.user(o)
			c.userTags(o)
		case definitions.KindPermission:
			c.patterns(o, "configure", "write", "read")
		case definitions.KindTopicPermission:
			c.patterns(o, "write", "read")
			c.topicPermission(o)
		case definitions.KindPolicy, definitions.KindOperatorPolicy:
			c.policy(o)
		case definitions.KindExchange:
			c.exchange(o)
		case definitions.KindQueue:
			c.queue(o)
		case definitions.KindBinding:
			c.binding(o)
		case definitions.KindParameter:
			c.parameter(o)
		}
		if holdsNull(o.Fields["arguments"]) {
			c.fail(o, "has null in its arguments, which an import refuses", "remove that argument, or "+byHand)
		}
	}
	c.queueLimits()
	p.Warnings = append(p.Warnings, c.ignored.warnings()...)
	if len(p.writes) > 0 && p.target.version.NewerThanTested() {
		p.warn("RabbitMQ %s is newer than any release that this tool was tested with, so it may refuse a definition that this plan accepts", p.target.version)
	}
}

type checker struct {
	*Plan

	// inUse has the policy keys and components that the target evidently takes.
	inUse map[usage]bool
	// ignored has the queues with an argument that the target takes but does not act on.
	ignored *groups
}

// usage is a policy key or a component, in one kind of object.
type usage struct {
	kind definitions.Kind
	name string
}

func (c checker) fail(o definitions.Object, cause, remedy string) {
	c.refuse("", o.String()+" "+cause, remedy)
}

func (c checker) user(o definitions.Object) {
	const remedy = "make a hash with `rabbitmqctl hash_password`, or create the user on the target yourself"
	c.values(o, o.Fields, valueRules{"password": anyText, "password_hash": anyText, "tags": listOf(anyTag)})
	c.limits(o, o.Fields.Table("limits"), "max-connections", "max-channels")
	if _, err := base64.StdEncoding.DecodeString(o.Fields.Text("password_hash")); err != nil {
		c.fail(o, "has a password_hash that is not base64", remedy)
	}
	if o.Fields.Has("password") && o.Fields.Has("password_hash") {
		c.fail(o, "has both a password and a password_hash", "remove one of them")
	}
	if !o.HasStockHashing() {
		c.warn("%s has hashing_algorithm %q, and cannot log in unless a plugin of the target provides it", o, o.Fields.Text("hashing_algorithm"))
	}
}

func (c checker) patterns(o definitions.Object, fields ...string) {
	for _, field := range fields {
		if pattern := o.Fields.Text(field); !c.before.CanEvaluate(pattern) {
			c.fail(o, fmt.Sprintf("has a regular expression, %q, that cannot be evaluated", pattern), "correct it, or "+byHand)
		}
	}
}

// provided checks that the broker or one of its plugins knows a policy key or a
// component. No API lists them.
func (c checker) provided(o definitions.Object, what, name string, known []string) {
	plugin := pluginOf(name)
	switch {
	case slices.Contains(known, name), c.inUse[usage{o.Kind, name}]:
	case plugin == "" && c.target.version.NewerThanTested():
		c.fail(o, fmt.Sprintf("has %s %q, and this tool cannot tell whether RabbitMQ %s takes it", what, name, c.target.version),
			config.Suggest(name, known, "upgrade this tool, or create one such object on the target first"))
	case plugin == "" || o.Kind == definitions.KindOperatorPolicy:
		c.fail(o, fmt.Sprintf("has %s %q, which RabbitMQ %s does not take there", what, name, c.target.version),
			config.Suggest(name, known, "if a plugin provides it, enable that plugin and create one such object on the target first"))
	case len(c.target.plugins) == 0:
		c.warn("%s has %s %q; whether the target takes it could not be checked", o, what, name)
	case !c.target.plugins.Has(plugin):
		c.fail(o, fmt.Sprintf("needs the %s plugin for %s %q", plugin, what, name),
			"enable it on the target, or leave the object out (for shovels and federation, unset restore_links)")
	}
}

func (c checker) vhost(o definitions.Object) {
	c.values(o, o.Fields.Table("metadata"), valueRules{
		"default_queue_type": oneOf(string(config.Classic), string(config.Quorum), string(config.Stream)),
		"tags":               listOf(anyTag),
	})
}

func (c checker) exchange(o definitions.Object) {
	if exchangeType := o.Exchange().Type; !slices.Contains(c.target.exchangeTypes, exchangeType) {
		c.fail(o, fmt.Sprintf("has type %q, which the target does not know", exchangeType),
			config.Suggest(exchangeType, c.target.exchangeTypes,
				"correct it, enable the plugin that provides it, or leave the exchange out with definitions_selection"))
	}
	if x := o.Exchange(); x.Type == consistentHash {
		c.values(o, x.Arguments, valueRules{hashHeader: anyText, hashProperty: oneOf("correlation_id", "message_id", "timestamp")})
		if x.Arguments.Has(hashHeader) && x.Arguments.Has(hashProperty) {
			c.fail(o, "has both hash-header and hash-property", "remove one of them")
		}
	}
}

func (c checker) queue(o definitions.Object) {
	q := o.Queue()
	refused, known := refusedArguments[q.Type]
	if !known {
		c.fail(o, fmt.Sprintf("has the unknown type %q", q.Type), "make it classic, quorum or stream, or "+byHand)
		return
	}
	if q.Type != config.Classic && (!q.Durable || q.AutoDelete) {
		c.fail(o, fmt.Sprintf("is of type %s, and transient or auto-delete", q.Type), "make it durable and not auto-delete")
	}
	for _, name := range q.Arguments.Keys() {
		if key, ok := strings.CutPrefix(name, "x-"); ok && slices.Contains(refused, key) {
			c.fail(o, fmt.Sprintf("has argument %q, which a %s queue does not take", name, q.Type), "remove it, or "+byHand)
		} else if ok {
			c.argument(o, name, key)
		}
	}
	if q.Arguments.Has("x-dead-letter-routing-key") && !q.Arguments.Has("x-dead-letter-exchange") {
		c.fail(o, "has x-dead-letter-routing-key without x-dead-letter-exchange", "add the one or remove the other")
	}
}

// argument checks one that the queue's type takes.
func (c checker) argument(o definitions.Object, name, key string) {
	q, version := o.Queue(), c.target.version
	owner, isReserved := reservedArguments[key]
	switch first := argumentSince[key]; {
	case !first.isIn(version):
		c.ignored.add(o.Key(), "has argument %q, which has no effect before RabbitMQ %s", name, first)
	case key == leaderLocator && version.AtLeast(4, 0):
		c.value(o, q.Arguments, name, locatorFrom4)
	case isReserved && (owner != q.Type || owner == config.Quorum && !version.AtLeast(4, 3)), key == queueMode && version.AtLeast(4, 3):
		// The broker takes any value.
	default:
		c.value(o, q.Arguments, name, ruleOf(key, argumentRules))
	}
}

// queueLimits checks the limits that are in force while the queues are created.
func (c checker) queueLimits() {
	present, added := map[string]int64{}, map[string]int64{}
	for _, o := range c.target.current.All(definitions.KindQueue) {
		present[o.Vhost()]++
	}
	for _, o := range c.writes {
		if o.Kind == definitions.KindQueue {
			added[o.Vhost()]++
		}
	}
	for _, vhost := range c.prepared.vhosts {
		if limit, limited := c.before.VhostLimit(vhost, "max-queues"); limited && added[vhost] > 0 && present[vhost]+added[vhost] > limit {
			c.refuse("", fmt.Sprintf("vhost %q allows %d queues, has %d and would get %d more", vhost, limit, present[vhost], added[vhost]),
				"raise its max-queues limit, or select fewer queues")
		}
	}
}

func holdsNull(arguments any) bool {
	var values []any
	switch nested := arguments.(type) {
	case definitions.Table:
		return holdsNull(map[string]any(nested))
	case map[string]any:
		for _, value := range nested {
			values = append(values, value)
		}
	case []any:
		values = nested
	}
	return slices.ContainsFunc(values, func(value any) bool { return value == nil || holdsNull(value) })
}
