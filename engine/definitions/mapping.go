package definitions

import (
	"cmp"
	"net/url"
	"regexp"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// The keys that name an exchange or a queue. A queue's arguments have "x-" first.
const (
	alternateExchange    = "alternate-exchange"
	deadLetterExchange   = "dead-letter-exchange"
	deadLetterRoutingKey = "dead-letter-routing-key"
)

// Mapping gives the target's names for the backup's.
type Mapping struct {
	vhosts, queues, exchanges map[string]string
	// partitions has the streams that are renamed with their super stream.
	partitions map[Key]string
}

// NewMapping returns a restore's mappings for the given definitions.
func NewMapping(d *Document, r config.Restore) Mapping {
	m := Mapping{r.VhostMapping, r.QueueMapping, r.ExchangeMapping, map[Key]string{}}
	if len(m.exchanges) == 0 {
		return m
	}
	// If partitions kept their names, a renamed super stream would share
	// them with the original.
	t := d.Topology()
	for _, x := range d.All(KindExchange) {
		for _, partition := range t.Partitions(x.Key()) {
			if suffix, ok := strings.CutPrefix(partition.Name, x.Name()+"-"); ok {
				m.partitions[partition] = m.Exchange(x.Name()) + "-" + suffix
			}
		}
	}
	return m
}

// Vhost returns a vhost's name on the target.
func (m Mapping) Vhost(name string) string { return lookUp(m.vhosts, name, name) }

// Exchange returns an exchange's name on the target.
func (m Mapping) Exchange(name string) string { return lookUp(m.exchanges, name, name) }

// Queue returns a queue's name on the target. The vhost is the backup's.
func (m Mapping) Queue(vhost, name string) string {
	return lookUp(m.queues, name, lookUp(m.partitions, QueueKey(vhost, name), name))
}

// Key returns the key on the target of a vhost, queue, exchange or policy.
func (m Mapping) Key(k Key) Key {
	switch k.Kind {
	case KindVhost:
		return VhostKey(m.Vhost(k.Name))
	case KindQueue:
		k.Name = m.Queue(k.Vhost, k.Name)
	case KindExchange:
		k.Name = m.Exchange(k.Name)
	}
	k.Vhost = m.Vhost(k.Vhost)
	return k
}

func lookUp[K comparable](names map[K]string, key K, otherwise string) string {
	if name, ok := names[key]; ok {
		return name
	}
	return otherwise
}

// Map renames every object, and every reference to one. Routing keys stay, as
// they do on messages; so do policies' patterns.
func (d *Document) Map(m Mapping) *Document {
	if len(m.vhosts)+len(m.queues)+len(m.exchanges) == 0 {
		return d
	}
	r := renamer{m, d.Topology()}
	mapped := &Document{Header: d.Header}
	seen := map[Key]bool{}
	for _, o := range d.Objects {
		for _, o := range append(r.replacedBuiltins(o), o) {
			if o = r.object(o); !seen[o.Key()] {
				seen[o.Key()] = true
				mapped.Objects = append(mapped.Objects, o)
			}
		}
	}
	return mapped
}

type renamer struct {
	Mapping

	source *Topology
}

// replacedBuiltins returns the built-in exchanges that a binding joins and that
// get a new name: they have to be created under that name.
func (r renamer) replacedBuiltins(o Object) []Object {
	if o.Kind != KindBinding {
		return nil
	}
	var exchanges []Object
	for _, end := range []Key{o.Binding().From(), o.Binding().To()} {
		if end.Kind != KindExchange || !Reserved(end.Name) || r.Exchange(end.Name) == end.Name {
			continue
		}
		if x, ok := r.source.Find(end); ok {
			exchanges = append(exchanges, x)
		}
	}
	return exchanges
}

func (r renamer) object(o Object) Object {
	f, vhost := o.Fields.Clone(), o.Vhost()
	if schemas[o.Kind].scoped {
		f["vhost"] = r.Vhost(vhost)
	}
	switch o.Kind {
	case KindVhost:
		f["name"] = r.Vhost(vhost)
	case KindQueue:
		f["name"] = r.Queue(vhost, o.Name())
		f["arguments"] = r.references(vhost, f.Table("arguments"), "x-")
	case KindExchange:
		f["name"] = r.Exchange(o.Name())
		f["arguments"] = r.references(vhost, f.Table("arguments"), "")
	case KindBinding:
		f["source"], f["destination"] = r.Exchange(o.Name()), r.Key(o.Binding().To()).Name
	case KindPolicy, KindOperatorPolicy:
		f["definition"] = r.references(vhost, f.Table("definition"), "")
	case KindPermission:
		for _, right := range []string{"configure", "write", "read"} {
			f[right] = r.permissionPattern(vhost, f.Text(right))
		}
	case KindTopicPermission:
		rename(f, "exchange", r.Exchange)
	case KindParameter, KindGlobalParameter:
		f["value"] = r.parameter(o)
	}
	return Object{o.Kind, f}
}

func rename(t Table, key string, to func(string) string) {
	if name, ok := t[key].(string); ok {
		t[key] = to(name)
	}
}

// references renames what arguments or a policy's definition point at.
func (r renamer) references(vhost string, settings Table, prefix string) Table {
	mapped := settings.Clone()
	rename(mapped, prefix+alternateExchange, r.Exchange)
	rename(mapped, prefix+deadLetterExchange, r.Exchange)
	// On the default exchange, the routing key is a queue's name.
	if settings[prefix+deadLetterExchange] == "" {
		rename(mapped, prefix+deadLetterRoutingKey, func(queue string) string { return r.Queue(vhost, queue) })
	}
	return mapped
}

// permissionPattern rewrites a pattern that spells out one name, like ^orders$.
// Only the user can say what any other pattern should become.
func (r renamer) permissionPattern(vhost, pattern string) string {
	name := strings.ReplaceAll(strings.TrimSuffix(strings.TrimPrefix(pattern, "^"), "$"), `\`, "")
	if pattern != "^"+regexp.QuoteMeta(name)+"$" {
		return pattern
	}
	var names []string
	for _, key := range []Key{QueueKey(vhost, name), ExchangeKey(vhost, name)} {
		if r.source.Has(key) {
			names = append(names, regexp.QuoteMeta(r.Key(key).Name))
		}
	}
	switch {
	case len(names) == 0:
		return pattern
	case len(names) == 1 || names[0] == names[1]:
		return "^" + names[0] + "$"
	}
	return "^(" + strings.Join(names, "|") + ")$"
}

func (r renamer) parameter(o Object) any {
	value := o.Fields.Table("value").Clone()
	switch {
	case len(value) == 0:
		return o.Fields["value"]
	case o.Component() == ComponentShovel:
		r.shovelEnd(value, "src-")
		r.shovelEnd(value, "dest-")
	case o.Kind == KindGlobalParameter && (o.Name() == "mqtt_port_to_vhost_mapping" || o.Name() == "mqtt_default_vhosts"):
		for key := range value {
			rename(value, key, r.Vhost)
		}
	}
	return value
}

// shovelEnd renames one end of a shovel if it is on the shovel's own broker,
// which a URI without a host means. Names on other brokers stay.
func (r renamer) shovelEnd(shovel Table, end string) {
	uris, isList := shovel[end+"uri"].([]any)
	if !isList {
		uris = []any{shovel[end+"uri"]}
	}
	if len(uris) != 1 {
		return
	}
	text, _ := uris[0].(string)
	uri, err := url.Parse(text)
	if err != nil || uri.Scheme == "" || uri.Host != "" {
		return
	}
	vhost := cmp.Or(strings.TrimPrefix(uri.Path, "/"), "/")
	rename(shovel, end+"queue", func(queue string) string { return r.Queue(vhost, queue) })
	rename(shovel, end+"exchange", r.Exchange)
	if mapped := r.Vhost(vhost); mapped != vhost {
		uri.Path, uri.RawPath = "/"+mapped, "/"+url.PathEscape(mapped)
		shovel[end+"uri"] = uri.String()
	}
}
