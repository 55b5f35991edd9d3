package topology

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const byHand = "create it on the target yourself, and restore with on_conflict: keep"

// checkSupport finds the writes that the target would refuse. An import stops at
// the first of them, with what came before it applied.
func (p *Plan) checkSupport() {
	c := checker{Plan: p, inUse: map[string]bool{}}
	for _, o := range p.target.current.Objects {
		for _, name := range pluginNames(o) {
			c.inUse[name] = true
		}
	}
	for _, o := range p.writes {
		switch o.Kind {
		case definitions.KindUser:
			c.user(o)
		case definitions.KindPermission, definitions.KindTopicPermission:
			c.patterns(o, "configure", "write", "read")
		case definitions.KindPolicy, definitions.KindOperatorPolicy:
			c.policy(o)
		case definitions.KindExchange:
			c.exchange(o)
		case definitions.KindQueue:
			c.queue(o)
		case definitions.KindParameter:
			c.provided(o, "component", o.Component(), []string{definitions.ComponentLimits})
		}
		if holdsNull(o.Fields["arguments"]) {
			c.fail(o, "has null in its arguments, which an import refuses", "remove that argument, or "+byHand)
		}
	}
	c.queueLimits()
}

type checker struct {
	*Plan

	// inUse has the policy keys and components that the target evidently takes.
	inUse map[string]bool
}

func (c checker) fail(o definitions.Object, cause, remedy string) {
	c.refuse("", o.String()+" "+cause, remedy)
}

func (c checker) user(o definitions.Object) {
	const remedy = "make a hash with `rabbitmqctl hash_password`, or create the user on the target yourself"
	algorithms := []string{"", "rabbit_password_hashing_sha256", "rabbit_password_hashing_sha512", "rabbit_password_hashing_md5"}
	if _, err := base64.StdEncoding.DecodeString(o.Fields.Text("password_hash")); err != nil {
		c.fail(o, "has a password_hash that is not base64", remedy)
	}
	if o.Fields.Has("password") && o.Fields.Has("password_hash") {
		c.fail(o, "has both a password and a password_hash", "remove one of them")
	}
	if algorithm := o.Fields.Text("hashing_algorithm"); !slices.Contains(algorithms, algorithm) {
		c.warn("%s has hashing_algorithm %q, and cannot log in unless a plugin of the target provides it", o, algorithm)
	}
}

func (c checker) patterns(o definitions.Object, fields ...string) {
	for _, field := range fields {
		if pattern := o.Fields.Text(field); !c.before.CanEvaluate(pattern) {
			c.fail(o, fmt.Sprintf("has a regular expression, %q, that cannot be evaluated", pattern), "correct it, or "+byHand)
		}
	}
}

func (c checker) policy(o definitions.Object) {
	policy := o.Policy()
	c.patterns(o, "pattern")
	if !slices.Contains(applyTo, policy.ApplyTo) {
		c.fail(o, fmt.Sprintf("applies to %q", policy.ApplyTo), "make that one of "+strings.Join(applyTo, ", "))
	}
	if len(policy.Definition) == 0 {
		c.fail(o, "has an empty definition", "give it a key, or remove it")
	}
	known := policyKeys
	if policy.Operator {
		known = operatorPolicyKeys
	}
	for _, key := range policy.Definition.Keys() {
		// Mirroring keys are gone by now unless the target has mirroring.
		if !isMirroring(key) {
			c.provided(o, "key", key, known)
			c.value(o, policy.Definition, key, key)
		}
	}
}

// provided checks that the broker or one of its plugins knows a policy key or a
// component. No API lists them.
func (c checker) provided(o definitions.Object, what, name string, known []string) {
	plugin := pluginOf(name)
	running := func(application string) bool { return strings.HasPrefix(application, plugin) }
	switch {
	case slices.Contains(known, name), c.inUse[name] && o.Kind != definitions.KindOperatorPolicy:
	case plugin == "" && !c.target.version.AtLeast(4, 3):
		c.fail(o, fmt.Sprintf("has %s %q, which RabbitMQ %s does not take there", what, name, c.target.version),
			config.Suggest(name, known, "if a plugin provides it, enable that plugin and create one such object on the target first"))
	case plugin == "" || len(c.target.applications) == 0:
		c.warn("%s has %s %q; whether the target takes it could not be checked", o, what, name)
	case !slices.ContainsFunc(c.target.applications, running):
		c.fail(o, fmt.Sprintf("needs the %s plugin for %s %q", plugin, what, name),
			"enable it on the target, or leave the object out (for shovels and federation, unset restore_links)")
	}
}

// value checks a policy key, or the queue argument that stands for it.
func (c checker) value(o definitions.Object, settings definitions.Table, name, key string) {
	if least, numeric := leastValue[key]; numeric {
		if n, ok := settings.Int(name); !ok || n < least {
			c.fail(o, fmt.Sprintf("has a value for %q that is not a whole number in its range", name), "correct it, and write it without quotes")
		}
	}
	if values, ok := allowedValues[key]; ok && !slices.Contains(values, settings.Text(name)) {
		c.fail(o, fmt.Sprintf("has an unknown value for %q", name), "make it one of "+strings.Join(values, ", "))
	}
}

func (c checker) exchange(o definitions.Object) {
	if exchangeType := o.Exchange().Type; !slices.Contains(c.target.exchangeTypes, exchangeType) {
		c.fail(o, fmt.Sprintf("has type %q, which the target does not know", exchangeType),
			config.Suggest(exchangeType, c.target.exchangeTypes,
				"correct it, enable the plugin that provides it, or leave the exchange out with definitions_selection"))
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
			c.value(o, q.Arguments, name, key)
		}
	}
	if q.Arguments.Has("x-dead-letter-routing-key") && !q.Arguments.Has("x-dead-letter-exchange") {
		c.fail(o, "has x-dead-letter-routing-key without x-dead-letter-exchange", "add the one or remove the other")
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
