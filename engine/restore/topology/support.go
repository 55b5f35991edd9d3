package topology

import (
	"encoding/base64"
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const (
	createYourself       = "create it on the target yourself and restore with on_conflict: keep"
	createPolicyYourself = "create a policy of that name on the target yourself and restore with on_conflict: keep"
)

// checker knows which definitions each release refuses.
type checker struct {
	*Diff
	states

	target Target
	// inUse has the policy keys and components that the target has, and so accepts.
	inUse map[extension]bool
	// ignored has the queues with an argument that the target accepts but does not act on.
	ignored *groupedLines
}

// checkSupport finds the writes that the target would refuse. An import would
// stop at the first such write, with the earlier writes applied.
func checkSupport(d *Diff, target Target, s states, writes []definitions.Object) {
	c := checker{Diff: d, states: s, target: target, inUse: extensionsIn(target.Current), ignored: &groupedLines{}}
	newQueues := map[string]int64{}
	for _, o := range writes {
		switch o.Kind {
		case definitions.KindVhost:
			c.vhost(o)
		case definitions.KindUser:
			c.user(o)
		case definitions.KindPermission:
			c.patterns(o, "configure", "write", "read")
		case definitions.KindTopicPermission:
			c.topicPermission(o)
		case definitions.KindPolicy, definitions.KindOperatorPolicy:
			c.policy(o)
		case definitions.KindExchange:
			c.exchange(o)
		case definitions.KindQueue:
			c.queue(o)
			newQueues[o.Vhost()]++
		case definitions.KindBinding:
			c.binding(o)
			c.typedBinding(o)
		case definitions.KindParameter:
			c.parameter(o)
		}
		if slices.Contains(o.Fields.Only("arguments").Leaves(), nil) {
			c.fail(o, "has null in its arguments, which an import refuses", "remove that argument, or "+createYourself)
		}
	}
	c.queueLimits(newQueues)
	d.Warnings = append(d.Warnings, c.ignored.lines()...)
	if len(writes) > 0 && target.Version.NewerThanTested() {
		d.Warn("RabbitMQ %s is newer than any release that this tool was tested with, so it may refuse a definition that this plan accepts", target.Version)
	}
}

func (c checker) fail(o definitions.Object, cause, remedy string) {
	c.Refuse("", o.String()+" "+cause, remedy)
}

func (c checker) user(o definitions.Object) {
	c.values(o, o.Fields, valueRules{"password": anyText, "password_hash": anyText, "tags": listOf(anyTag)})
	c.limits(o, o.Fields.Table("limits"), "max-connections", "max-channels")
	if _, err := base64.StdEncoding.DecodeString(o.Fields.Text("password_hash")); err != nil {
		c.fail(o, "has a password_hash that is not base64", "make a hash with `rabbitmqctl hash_password`, or create the user on the target yourself")
	}
	if o.Fields.Has("password") && o.Fields.Has("password_hash") {
		c.fail(o, "has both a password and a password_hash", "remove one of them")
	}
	if tags := len(o.User().Tags); tags > maxUserTags && userTagsSince.isIn(c.target.Version) {
		c.fail(o, fmt.Sprintf("has %d tags, and RabbitMQ %s allows %d", tags, c.target.Version, maxUserTags), createYourself)
	}
	if !o.HasStockHashing() {
		c.Warn("%s has hashing_algorithm %q, and cannot log in unless a plugin of the target provides it", o, o.Fields.Text("hashing_algorithm"))
	}
}

// topicPermission refuses a permission whose exchange is missing. Leaving it out would
// give the user every topic as soon as someone declared that exchange.
func (c checker) topicPermission(o definitions.Object) {
	c.patterns(o, "write", "read")
	if exchange := o.TopicExchange(); topicExchangeSince.isIn(c.target.Version) && !c.after.Has(exchange) {
		c.fail(o, fmt.Sprintf("names exchange %q, which is neither restored nor on the target, and RabbitMQ %s requires that exchange", exchange.Name, c.target.Version),
			"create that exchange on the target, and run the job again")
	}
}

func (c checker) patterns(o definitions.Object, fields ...string) {
	for _, field := range fields {
		if pattern := o.Fields.Text(field); !c.before.CanEvaluate(pattern) {
			c.fail(o, fmt.Sprintf("has a regular expression, %q, that cannot be evaluated", pattern), "correct the expression, or "+createYourself)
		}
	}
}

// provided checks that the broker or one of its plugins knows a policy key or a
// component. No API lists them.
func (c checker) provided(o definitions.Object, what, name string, known []string) {
	plugin := pluginOf(name)
	switch {
	case slices.Contains(known, name), c.inUse[extension{o.Kind, name}]:
	case plugin == "" && c.target.Version.NewerThanTested():
		c.fail(o, fmt.Sprintf("has %s %q, and this tool cannot tell whether RabbitMQ %s accepts it", what, name, c.target.Version),
			config.Suggest(name, known, "upgrade this tool, or create one such object on the target first"))
	case plugin == "" || o.Kind == definitions.KindOperatorPolicy:
		c.fail(o, fmt.Sprintf("has %s %q, which RabbitMQ %s does not accept in any %s", what, name, c.target.Version, o.Kind),
			config.Suggest(name, known, "if a plugin provides it, enable that plugin and create one such object on the target first"))
	case len(c.target.Plugins) == 0:
		c.Warn("%s has %s %q, which needs a plugin. The target did not list its plugins, so check yourself that the plugin is enabled", o, what, name)
	case !c.target.Plugins[plugin]:
		c.fail(o, fmt.Sprintf("needs the %s plugin for %s %q", plugin, what, name),
			"enable the plugin on the target, or leave the object out (for shovels and federation, unset restore_links)")
	}
}

func (c checker) vhost(o definitions.Object) {
	c.values(o, o.Fields.Table("metadata"), valueRules{
		"default_queue_type": oneOf(string(config.Classic), string(config.Quorum), string(config.Stream)),
		"tags":               listOf(anyTag),
	})
}

func (c checker) exchange(o definitions.Object) {
	if exchangeType := o.Exchange().Type; !slices.Contains(c.target.ExchangeTypes, exchangeType) {
		c.fail(o, fmt.Sprintf("has type %q, which the target does not know", exchangeType),
			config.Suggest(exchangeType, c.target.ExchangeTypes,
				"correct the type, enable the plugin that provides it, or leave the exchange out with definitions_selection"))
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
		c.fail(o, fmt.Sprintf("has the unknown type %q", q.Type), "make the type classic, quorum or stream, or "+createYourself)
		return
	}
	if q.Type != config.Classic && (!q.Durable || q.AutoDelete) {
		c.fail(o, fmt.Sprintf("is transient or auto-delete, which a %s queue cannot be", q.Type), "make the queue durable and not auto-delete")
	}
	for _, name := range q.Arguments.Keys() {
		if key, ok := strings.CutPrefix(name, "x-"); ok && slices.Contains(refused, key) {
			c.fail(o, fmt.Sprintf("has argument %q, which a %s queue does not accept", name, q.Type), "remove the argument, or "+createYourself)
		} else if ok {
			c.argument(o, name, key)
		}
	}
	if q.Arguments.Has("x-dead-letter-routing-key") && !q.Arguments.Has("x-dead-letter-exchange") {
		c.fail(o, "has x-dead-letter-routing-key without x-dead-letter-exchange", "add the exchange, or remove the routing key")
	}
}

// argument checks an argument that the queue's type accepts.
func (c checker) argument(o definitions.Object, name, key string) {
	q, version := o.Queue(), c.target.Version
	owner, isReserved := reservedArguments[key]
	switch first := argumentSince[key]; {
	case !first.isIn(version):
		c.ignored.add(o.Key(), "has argument %q, which has no effect before RabbitMQ %s", name, first)
	case key == leaderLocator && version.AtLeast(4, 0):
		c.value(o, q.Arguments, name, locatorFrom4)
	case isReserved && (owner != q.Type || owner == config.Quorum && !version.AtLeast(4, 3)), key == queueMode && version.AtLeast(4, 3):
		// The broker accepts any value.
	default:
		c.value(o, q.Arguments, name, ruleOf(key, argumentRules))
	}
}

// queueLimits checks the limits that are in force while the queues are created.
func (c checker) queueLimits(added map[string]int64) {
	present := map[string]int64{}
	maps.Copy(present, c.target.Current.Companions)
	for _, o := range c.target.Current.All(definitions.KindQueue) {
		present[o.Vhost()]++
	}
	for _, vhost := range slices.Sorted(maps.Keys(added)) {
		if limit, limited := c.before.VhostLimit(vhost, "max-queues"); limited && present[vhost]+added[vhost] > limit {
			c.Refuse("", fmt.Sprintf("vhost %q allows %d queues, has %d and would get %d more", vhost, limit, present[vhost], added[vhost]),
				"raise the vhost's max-queues limit, or select fewer queues")
		}
	}
}
