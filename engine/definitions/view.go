package definitions

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strconv"

	"terraform-provider-rabbitmqbackup/engine/config"
)

const queueTypeArgument = config.QueueTypeArgument

// View is a document as plain values. It has no room for a hash or a link's URI.
type View struct {
	Vhosts      []Vhost      `json:"vhosts"`
	Users       []User       `json:"users"`
	Permissions []Permission `json:"permissions"`
	Exchanges   []Exchange   `json:"exchanges"`
	Queues      []Queue      `json:"queues"`
	Bindings    []Binding    `json:"bindings"`
	Policies    []Policy     `json:"policies"`
}

// Vhost is a virtual host.
type Vhost struct {
	Name             string `json:"name"`
	Description      string `json:"description"`
	DefaultQueueType string `json:"default_queue_type"`
}

// User is a user of the broker's own database.
type User struct {
	Name string   `json:"name" doc:"The user's name."`
	Tags []string `json:"tags" doc:"The user's tags, such as administrator."`
}

// Permission has the patterns of the names that a user may act on. In a topic
// permission they match routing keys, and Configure is empty.
type Permission struct {
	Vhost     string `json:"vhost" doc:"The virtual host."`
	User      string `json:"user" doc:"The user's name."`
	Configure string `json:"configure" doc:"The regular expression for what the user may declare and delete."`
	Write     string `json:"write" doc:"The regular expression for what the user may write to."`
	Read      string `json:"read" doc:"The regular expression for what the user may read from."`
}

// Exchange is an exchange.
type Exchange struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Type       string `json:"type"`
	Durable    bool   `json:"durable"`
	AutoDelete bool   `json:"auto_delete"`
	Internal   bool   `json:"internal"`
	Arguments  Table  `json:"arguments"`
}

// Queue is a queue or a stream.
type Queue struct {
	Vhost      string           `json:"vhost"`
	Name       string           `json:"name"`
	Type       config.QueueType `json:"type"`
	Durable    bool             `json:"durable"`
	AutoDelete bool             `json:"auto_delete"`
	Exclusive  bool             `json:"exclusive,omitempty"`
	Arguments  Table            `json:"arguments"`
}

// Binding routes from an exchange to a queue or another exchange.
type Binding struct {
	Vhost       string `json:"vhost"`
	Source      string `json:"source"`
	Destination string `json:"destination"`
	// DestinationType is KindQueue or KindExchange.
	DestinationType Kind   `json:"destination_type"`
	RoutingKey      string `json:"routing_key"`
	Arguments       Table  `json:"arguments"`
}

// Policy is a policy or an operator policy.
type Policy struct {
	Vhost      string `json:"vhost"`
	Name       string `json:"name"`
	Pattern    string `json:"pattern"`
	ApplyTo    string `json:"apply_to"`
	Priority   int64  `json:"priority"`
	Definition Table  `json:"definition"`
	Operator   bool   `json:"operator"`
}

// View returns the document's typed form.
func (d *Document) View() View {
	var v View
	for _, o := range d.Objects {
		switch o.Kind {
		case KindVhost:
			metadata := o.Fields.Table("metadata")
			v.Vhosts = append(v.Vhosts, Vhost{o.Name(), metadata.Text("description"), metadata.Text("default_queue_type")})
		case KindUser:
			v.Users = append(v.Users, o.User())
		case KindPermission:
			v.Permissions = append(v.Permissions, o.Permission())
		case KindExchange:
			v.Exchanges = append(v.Exchanges, o.Exchange())
		case KindQueue:
			v.Queues = append(v.Queues, o.Queue())
		case KindBinding:
			v.Bindings = append(v.Bindings, o.Binding())
		case KindPolicy, KindOperatorPolicy:
			v.Policies = append(v.Policies, o.Policy())
		}
	}
	return v
}

// User reads the object as a user.
func (o Object) User() User {
	user := User{Name: o.Name(), Tags: []string{}}
	tags, _ := o.Fields["tags"].([]any)
	for _, tag := range tags {
		user.Tags = append(user.Tags, fmt.Sprint(tag))
	}
	return user
}

// Permission reads the object as a permission or a topic permission.
func (o Object) Permission() Permission {
	f := o.Fields
	return Permission{o.Vhost(), o.Name(), f.Text("configure"), f.Text("write"), f.Text("read")}
}

// Exchange reads the object as an exchange.
func (o Object) Exchange() Exchange {
	f := o.Fields
	return Exchange{o.Vhost(), o.Name(), f.Text("type"), f.Flag("durable"), f.Flag("auto_delete"), f.Flag("internal"), f.Table("arguments")}
}

// Queue reads the object as a queue. One without a type is classic whatever its
// vhost's default: a broker records the type of any other.
func (o Object) Queue() Queue {
	f, arguments := o.Fields, o.Fields.Table("arguments")
	declared := arguments.Text(queueTypeArgument)
	if declared == "undefined" {
		declared = ""
	}
	queueType := cmp.Or(declared, f.Text("type"), string(config.Classic))
	return Queue{o.Vhost(), o.Name(), config.QueueType(queueType), f.Flag("durable"), f.Flag("auto_delete"), f.Flag("exclusive"), arguments}
}

// Binding reads the object as a binding.
func (o Object) Binding() Binding {
	f := o.Fields
	return Binding{o.Vhost(), o.Name(), f.Text("destination"), Kind(f.Text("destination_type")), f.Text("routing_key"), f.Table("arguments")}
}

// Policy reads the object as a policy or an operator policy.
func (o Object) Policy() Policy {
	f := o.Fields
	priority, _ := f.Int("priority")
	return Policy{o.Vhost(), o.Name(), f.Text("pattern"), f.Text("apply-to"), priority, f.Table("definition"), o.Kind == KindOperatorPolicy}
}

// Pinned returns a queue with its type as an argument, where no vhost's default
// can change it, and reports whether it had to be added.
func (o Object) Pinned() (Object, bool) {
	if o.Kind != KindQueue {
		return o, false
	}
	q := o.Queue()
	if q.Arguments.Text(queueTypeArgument) == string(q.Type) {
		return o, false
	}
	return o.With("arguments", q.Arguments.With(queueTypeArgument, string(q.Type))), true
}

// NewVhost returns the definition of a vhost with default settings.
func NewVhost(name string) Object { return normalise(Object{KindVhost, Table{"name": name}}) }

// Object returns the permission's definition.
func (p Permission) Object() Object {
	return Object{KindPermission, Table{"vhost": p.Vhost, "user": p.User, "configure": p.Configure, "write": p.Write, "read": p.Read}}
}

// Object returns the queue's definition.
func (q Queue) Object() Object {
	return Object{KindQueue, Table{
		"vhost": q.Vhost, "name": q.Name, "type": string(q.Type), "durable": q.Durable,
		"auto_delete": q.AutoDelete, "arguments": q.Arguments.Clone(),
	}}
}

// Object returns the policy's definition.
func (p Policy) Object() Object {
	return Object{p.Key().Kind, Table{
		"vhost": p.Vhost, "name": p.Name, "pattern": p.Pattern, "apply-to": p.ApplyTo,
		"priority": json.Number(strconv.FormatInt(p.Priority, 10)), "definition": p.Definition.Clone(),
	}}
}

// Key returns the queue's identity.
func (q Queue) Key() Key { return QueueKey(q.Vhost, q.Name) }

// From returns the key of the binding's source.
func (b Binding) From() Key { return ExchangeKey(b.Vhost, b.Source) }

// To returns the key of the binding's destination.
func (b Binding) To() Key { return Key{Kind: b.DestinationType, Vhost: b.Vhost, Name: b.Destination} }

// Key returns the policy's identity.
func (p Policy) Key() Key {
	if p.Operator {
		return Key{Kind: KindOperatorPolicy, Vhost: p.Vhost, Name: p.Name}
	}
	return Key{Kind: KindPolicy, Vhost: p.Vhost, Name: p.Name}
}
