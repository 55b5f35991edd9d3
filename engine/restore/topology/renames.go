package topology

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func mappingPath(kind definitions.Kind) string { return "restore." + string(kind) + "_mapping" }

func (p *Prepared) checkMappings(source, chosen *definitions.Document, recorded []manifest.Queue, settings config.Restore) {
	known, used := source.Names(definitions.KindExchange), chosen.Names(definitions.KindExchange)
	// A message may name an exchange that was deleted before the backup.
	inChosen := chosen.Topology()
	for _, q := range recorded {
		for _, segment := range q.Segments {
			known = append(known, segment.Exchanges...)
			if inChosen.Has(definitions.QueueKey(q.Vhost, q.Name)) {
				used = append(used, segment.Exchanges...)
			}
		}
	}
	p.checkKeys(definitions.KindVhost, settings.VhostMapping, source.Vhosts(), chosen.Vhosts())
	p.checkKeys(definitions.KindQueue, settings.QueueMapping, source.Names(definitions.KindQueue), chosen.Names(definitions.KindQueue))
	p.checkKeys(definitions.KindExchange, settings.ExchangeMapping, known, used)
	p.checkCollisions(chosen)
}

func (p *Prepared) checkKeys(kind definitions.Kind, mapping map[string]string, known, used []string) {
	const unreserved = `choose a name that does not start with "amq."`
	slices.Sort(known)
	slices.Sort(used)
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		_, isKnown := slices.BinarySearch(known, name)
		_, isUsed := slices.BinarySearch(used, name)
		switch {
		case kind == definitions.KindExchange && name == "":
			p.refuse(mappingPath(kind), "the default exchange cannot be renamed", "remove the empty key; queue_mapping redirects its messages")
		case !isKnown:
			p.refuse(mappingPath(kind), fmt.Sprintf("the backup has no %s %q", kind, name),
				config.Suggest(name, known, "a key is the name in the backup, and its value the name on the target"))
		case kind == definitions.KindQueue && definitions.Reserved(mapping[name]):
			p.refuse(mappingPath(kind), fmt.Sprintf("only the broker may name a queue %q", mapping[name]), unreserved)
		case kind == definitions.KindExchange && definitions.Reserved(mapping[name]) && !definitions.Builtin(mapping[name]):
			p.refuse(mappingPath(kind), fmt.Sprintf("only the broker may name an exchange %q", mapping[name]), unreserved)
		case kind != definitions.KindVhost && strings.ContainsAny(mapping[name], "\r\n"):
			// An import keeps them, while AMQP strips them and so finds another object.
			p.refuse(mappingPath(kind), fmt.Sprintf("no client can use the name %q", mapping[name]), "take the line break out")
		case !isUsed:
			p.warn("%s: %s %q is in the backup but not selected", mappingPath(kind), kind, name)
		}
	}
}

// checkCollisions refuses to merge two things, whether both are mapped or one is
// mapped onto the other.
func (p *Prepared) checkCollisions(chosen *definitions.Document) {
	keys := vhostKeys(chosen)
	for _, o := range chosen.Objects {
		switch o.Kind {
		case definitions.KindQueue, definitions.KindExchange:
			keys = append(keys, o.Key())
		case definitions.KindBinding:
			keys = append(keys, o.Binding().From())
		}
	}

	seen, origins := map[definitions.Key]bool{}, map[definitions.Key]definitions.Key{}
	for _, key := range keys {
		if seen[key] {
			continue
		}
		seen[key] = true
		mapped := p.Mapping.Key(key)
		// Merged vhosts are refused once, not again for all that is in them.
		if other, taken := origins[mapped]; taken && other.Vhost == key.Vhost {
			p.refuse(mappingPath(key.Kind), fmt.Sprintf("%s and %s would both become %q", other, key, mapped.Name),
				"give each a name of its own, or select only one of them")
		}
		origins[mapped] = key
	}
}

func (p *Prepared) noteRenames(chosen *definitions.Document) {
	for _, key := range append(vhostKeys(chosen), endpointKeys(chosen)...) {
		if mapped := p.Mapping.Key(key); mapped.Name != key.Name {
			p.renamed[mapped] = true
			p.note(Changed, mapped, "it is %q in the backup", key.Name)
		}
	}
}

func vhostKeys(doc *definitions.Document) []definitions.Key {
	var keys []definitions.Key
	for _, vhost := range doc.Vhosts() {
		keys = append(keys, definitions.VhostKey(vhost))
	}
	return keys
}

func endpointKeys(doc *definitions.Document) []definitions.Key {
	var keys []definitions.Key
	for _, o := range doc.Objects {
		if o.IsEndpoint() {
			keys = append(keys, o.Key())
		}
	}
	return keys
}
