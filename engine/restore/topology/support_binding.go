package topology

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func (c checker) binding(o definitions.Object) {
	const remedy = "leave the binding's destination out with definitions_selection, " +
		"or create the definitions on the target yourself and turn off restore_definitions"
	b := o.Binding()
	source, _ := c.after.Find(b.From())
	switch source.Exchange().Type {
	case "topic":
		wildcards := slices.DeleteFunc(strings.Split(b.RoutingKey, "."), func(word string) bool { return word != "#" })
		if len(wildcards) > maxHashWildcards && hashWildcardsSince.isIn(c.target.Version) {
			c.fail(o, fmt.Sprintf(`has %d "#" wildcards, and RabbitMQ %s allows %d`, len(wildcards), c.target.Version, maxHashWildcards), remedy)
		}
	case "headers":
		c.value(o, b.Arguments, "x-match", oneOf("all", "any", "all-with-x", "any-with-x"))
	case consistentHash:
		switch weight, err := strconv.Atoi(b.RoutingKey); {
		case err != nil || weight < 1:
			c.fail(o, "has a routing key that is not a weight, as a consistent-hash exchange requires", "make the routing key a whole number above 0")
		case weight > maxHashWeight && hashWeightSince.isIn(c.target.Version):
			c.fail(o, fmt.Sprintf("has weight %d, and RabbitMQ %s allows %d", weight, c.target.Version, maxHashWeight), remedy)
		}
	}
}

// typedBinding refuses a binding that must be made over AMQP, if the
// management login will lack the permissions. Unlike an import, AMQP needs them
// of an administrator too. Other users' permissions cannot be read, and are tried instead.
func (c checker) typedBinding(o definitions.Object) {
	if !o.HasTypedArguments() {
		return
	}
	b, user, setting := o.Binding(), c.target.Manager.Name, c.target.Manager.Setting
	if c.target.BindsAsPublisher {
		user, setting = c.target.Publisher, "amqp_url"
	} else if c.target.Manager.IsToken {
		return
	}
	permission, granted := c.after.Permission(user, b.Vhost)
	_, isInternalUser := c.after.User(user)
	// The broker gives full access to the user who creates a vhost.
	if !isInternalUser || !granted && !c.before.HasVhost(b.Vhost) && !c.target.BindsAsPublisher {
		return
	}
	if !c.after.Permits(permission.Read, b.Source) || !c.after.Permits(permission.Write, b.Destination) {
		c.Refuse("target."+setting,
			fmt.Sprintf("%s can be created only over AMQP, and user %q lacks the permissions", o, user),
			fmt.Sprintf("grant the user read permission on %q and write permission on %q", b.Source, b.Destination))
	}
}
