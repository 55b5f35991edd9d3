package definitions

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

// Kind is a kind of object, named as a sentence would name it.
type Kind string

// The kinds of object. In JSON an operator policy is a parameter; here it has
// the fields of a policy.
const (
	KindVhost           Kind = "vhost"
	KindUser            Kind = "user"
	KindPermission      Kind = "permission"
	KindTopicPermission Kind = "topic permission"
	KindGlobalParameter Kind = "global parameter"
	KindPolicy          Kind = "policy"
	KindOperatorPolicy  Kind = "operator policy"
	KindExchange        Kind = "exchange"
	KindQueue           Kind = "queue"
	KindBinding         Kind = "binding"
	KindParameter       Kind = "parameter"
)

// kinds lists every kind, each after those that it depends on.
var kinds = []Kind{
	KindVhost, KindUser, KindPermission, KindTopicPermission, KindGlobalParameter,
	KindPolicy, KindOperatorPolicy, KindExchange, KindQueue, KindBinding, KindParameter,
}

// The components of parameters that have a meaning here.
const (
	ComponentLimits         = "vhost-limits"
	ComponentShovel         = "shovel"
	componentOperatorPolicy = "operator_policy"
)

// Object is one definition.
type Object struct {
	Kind   Kind
	Fields Table
}

// Key identifies an object on a broker. It holds no secret.
type Key struct {
	Kind  Kind   `json:"kind"`
	Vhost string `json:"vhost,omitempty"`
	// Name is the user of a permission, and the source of a binding.
	Name string `json:"name"`
	// Qualifier tells apart objects of one name, in words.
	Qualifier string `json:"qualifier,omitempty"`
}

// QueueKey returns the key of a queue.
func QueueKey(vhost, name string) Key { return Key{Kind: KindQueue, Vhost: vhost, Name: name} }

// ExchangeKey returns the key of an exchange.
func ExchangeKey(vhost, name string) Key { return Key{Kind: KindExchange, Vhost: vhost, Name: name} }

// VhostKey returns the key of a vhost.
func VhostKey(name string) Key { return Key{Kind: KindVhost, Name: name} }

// UserKey returns the key of a user.
func UserKey(name string) Key { return Key{Kind: KindUser, Name: name} }

// Compare orders keys for reading: by vhost, then by kind, then by name.
func (k Key) Compare(other Key) int {
	return cmp.Or(
		cmp.Compare(k.Vhost, other.Vhost), cmp.Compare(slices.Index(kinds, k.Kind), slices.Index(kinds, other.Kind)),
		cmp.Compare(k.Name, other.Name), cmp.Compare(k.Qualifier, other.Qualifier))
}

func (k Key) String() string {
	preposition := ""
	switch k.Kind {
	case KindPermission, KindTopicPermission:
		preposition = " of"
	case KindBinding:
		preposition = " from"
	}
	text := fmt.Sprintf("%s%s %q", k.Kind, preposition, k.Name)
	if k.Qualifier != "" {
		text += " " + k.Qualifier
	}
	if k.Vhost != "" {
		text += fmt.Sprintf(" in vhost %q", k.Vhost)
	}
	return text
}

// Key returns the object's identity.
func (o Object) Key() Key {
	f := o.Fields
	key := Key{Kind: o.Kind, Vhost: o.Vhost(), Name: o.Name()}
	switch o.Kind {
	case KindVhost:
		key.Vhost = ""
	case KindTopicPermission:
		key.Qualifier = fmt.Sprintf("on exchange %q", f.Text("exchange"))
	case KindParameter:
		key.Qualifier = fmt.Sprintf("of component %q", f.Text("component"))
	case KindBinding:
		key.Qualifier = fmt.Sprintf("to %s %q with key %q", f.Text("destination_type"), f.Text("destination"), f.Text("routing_key"))
		if arguments := f.Table("arguments"); len(arguments) > 0 {
			key.Qualifier += " and arguments " + canonical(arguments)
		}
		if o.HasTypedArguments() {
			key.Qualifier += " of types " + canonical(f.Table(argumentTypesField))
		}
	}
	return key
}

func (o Object) String() string { return o.Key().String() }

// Name returns the name in the object's key.
func (o Object) Name() string { return o.Fields.Text(schemas[o.Kind].nameField) }

// Vhost returns the vhost that the object is, or is in. Users and global
// parameters have none.
func (o Object) Vhost() string {
	switch {
	case o.Kind == KindVhost:
		return o.Name()
	case schemas[o.Kind].scoped:
		return o.Fields.Text("vhost")
	}
	return ""
}

// dependencies returns the objects that must exist before this one can.
func (o Object) dependencies() []Key {
	switch {
	case o.Kind == KindBinding:
		return []Key{VhostKey(o.Vhost()), o.Binding().From(), o.Binding().To()}
	case o.IsPermission():
		return []Key{VhostKey(o.Vhost()), UserKey(o.Name())}
	case schemas[o.Kind].scoped:
		return []Key{VhostKey(o.Vhost())}
	}
	return nil
}

// With returns a copy with one field set.
func (o Object) With(field string, value any) Object {
	return Object{o.Kind, o.Fields.With(field, value)}
}

// Component returns the component of a parameter, and "" for any other kind.
func (o Object) Component() string {
	if o.Kind != KindParameter {
		return ""
	}
	return o.Fields.Text("component")
}

// IsResource reports whether this is a queue or an exchange.
func (o Object) IsResource() bool { return o.Kind == KindQueue || o.Kind == KindExchange }

// IsPolicy reports whether this is a policy or an operator policy.
func (o Object) IsPolicy() bool { return o.Kind == KindPolicy || o.Kind == KindOperatorPolicy }

// IsPermission reports whether this is a permission or a topic permission.
func (o Object) IsPermission() bool { return o.Kind == KindPermission || o.Kind == KindTopicPermission }

// IsLink reports whether this is a shovel or a part of federation.
func (o Object) IsLink() bool {
	return o.Component() == ComponentShovel || IsFederation(o.Component())
}

// IsFederation reports whether a component or policy key is federation's.
func IsFederation(name string) bool { return strings.HasPrefix(name, "federation") }

// IsIdentity reports whether this is a global parameter that describes the
// cluster itself, such as its name or id.
func (o Object) IsIdentity() bool {
	name := o.Name()
	return o.Kind == KindGlobalParameter && (name == "cluster_name" || name == "cluster_tags" ||
		name == "imported_definition_hash_value" || strings.HasPrefix(name, "internal"))
}

// Secret reports whether the object's values may hold a password or its hash.
// Any plugin can define a parameter, so only those known to be harmless are not.
func (o Object) Secret() bool {
	return o.Kind == KindUser || o.Kind == KindGlobalParameter ||
		o.Kind == KindParameter && o.Component() != ComponentLimits
}

// Reserved reports whether only the broker may create a queue or exchange of
// this name.
func Reserved(name string) bool { return name == "" || strings.HasPrefix(name, "amq.") }

// IsReservedExchange reports whether the broker or a plugin creates this exchange, so that no export has it.
func (k Key) IsReservedExchange() bool { return k.Kind == KindExchange && Reserved(k.Name) }

// TopicExchange returns the exchange of a topic permission.
func (o Object) TopicExchange() Key { return ExchangeKey(o.Vhost(), o.Fields.Text("exchange")) }

// isOwn reports whether this is a queue or exchange of this tool's, or a binding
// from or to one of those, or a journal's policy. A user or any other policy with such a name belongs to the operator.
func (o Object) isOwn() bool {
	if o.Kind == KindPolicy {
		return strings.HasPrefix(o.Name(), broker.JournalPrefix)
	}
	return (o.IsResource() || o.Kind == KindBinding) &&
		(strings.HasPrefix(o.Name(), broker.OwnPrefix) || strings.HasPrefix(o.Fields.Text("destination"), broker.OwnPrefix))
}

func (o Object) lacksVhost() bool { return schemas[o.Kind].scoped && o.Vhost() == "" }

func (o Object) wireForm() Table {
	if o.Kind != KindOperatorPolicy {
		return o.Fields
	}
	parameter := o.Fields.Only("vhost", "name")
	parameter["component"] = componentOperatorPolicy
	parameter["value"] = o.Fields.Without("vhost", "name")
	return parameter
}
