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

func checkMappings(d *Diff, source, chosen *definitions.Document, recorded []manifest.Queue, settings config.Restore) {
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
	checkKeys(d, definitions.KindVhost, settings.VhostMapping, source.Vhosts(), chosen.Vhosts())
	checkKeys(d, definitions.KindQueue, settings.QueueMapping, source.Names(definitions.KindQueue), chosen.Names(definitions.KindQueue))
	checkKeys(d, definitions.KindExchange, settings.ExchangeMapping, known, used)
}

func checkKeys(d *Diff, kind definitions.Kind, mapping map[string]string, known, used []string) {
	const unreserved = `choose a name that does not start with "amq."`
	slices.Sort(known)
	slices.Sort(used)
	for _, name := range slices.Sorted(maps.Keys(mapping)) {
		_, isKnown := slices.BinarySearch(known, name)
		_, isUsed := slices.BinarySearch(used, name)
		switch {
		case kind == definitions.KindExchange && name == "":
			d.Refuse(mappingPath(kind), "the default exchange cannot be renamed", "remove the empty key, and use queue_mapping to redirect its messages")
		case !isKnown:
			d.Refuse(mappingPath(kind), fmt.Sprintf("the backup has no %s %q", kind, name),
				config.Suggest(name, known, "use the name in the backup as the key, and the name on the target as the value"))
		case kind == definitions.KindQueue && definitions.Reserved(mapping[name]):
			d.Refuse(mappingPath(kind), fmt.Sprintf("only the broker may name a queue %q", mapping[name]), unreserved)
		case kind == definitions.KindExchange && definitions.Reserved(mapping[name]) && !definitions.Builtin(mapping[name]):
			d.Refuse(mappingPath(kind), fmt.Sprintf("only the broker may name an exchange %q", mapping[name]), unreserved)
		case kind != definitions.KindVhost && strings.ContainsAny(mapping[name], "\r\n"):
			// An import keeps line breaks, while AMQP strips them and so finds another object.
			d.Refuse(mappingPath(kind), fmt.Sprintf("no client can use the name %q, because it has a line break", mapping[name]), "remove the line break")
		case !isUsed:
			d.Warn("%s: %s %q is in the backup but not selected", mappingPath(kind), kind, name)
		}
	}
}

// checkCollisions refuses to merge two things, whether both are mapped or one is
// mapped onto the other.
func checkCollisions(d *Diff, chosen *definitions.Document, mapping definitions.Mapping) {
	keys := renamableKeys(chosen)
	for _, o := range chosen.All(definitions.KindBinding) {
		keys = append(keys, o.Binding().From())
	}
	seen, origins := map[definitions.Key]bool{}, map[definitions.Key]definitions.Key{}
	for _, key := range keys {
		if seen[key] {
			continue
		}
		seen[key] = true
		mapped := mapping.Key(key)
		// Merged vhosts are refused once, not again for all that is in them.
		if other, taken := origins[mapped]; taken && other.Vhost == key.Vhost {
			d.Refuse(mappingPath(key.Kind), fmt.Sprintf("%s and %s would both become %q", other, key, mapped.Name),
				"map them to different names, or select only one of them")
		}
		origins[mapped] = key
	}
}

func noteRenames(d *Diff, chosen *definitions.Document, mapping definitions.Mapping) map[definitions.Key]bool {
	renamed := map[definitions.Key]bool{}
	for _, key := range renamableKeys(chosen) {
		if mapped := mapping.Key(key); mapped.Name != key.Name {
			renamed[mapped] = true
			d.note(Changed, mapped, "it is %q in the backup", key.Name)
		}
	}
	return renamed
}

func renamableKeys(doc *definitions.Document) (keys []definitions.Key) {
	for _, vhost := range doc.Vhosts() {
		keys = append(keys, definitions.VhostKey(vhost))
	}
	return append(keys, resourceKeys(doc)...)
}

func resourceKeys(doc *definitions.Document) (keys []definitions.Key) {
	for _, o := range doc.Objects {
		if o.IsResource() {
			keys = append(keys, o.Key())
		}
	}
	return keys
}
