package topology

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Prepared is what a restore wants on its target, whichever that is. Its diff
// has only what is left out or changed on the way.
type Prepared struct {
	Diff

	Summary Summary
	Mapping definitions.Mapping
	// Unrecorded are the selected queues that the definitions have and the
	// manifest does not, by their keys in the backup.
	Unrecorded []definitions.Key
	// Uncertain are the bindings to restore whose argument types are unknown, but
	// for those to queues that the backup left out.
	Uncertain []reason.Reason

	// selected has the queues to bring back, by their keys in the backup.
	selected map[definitions.Key]bool
	// wanted is in the target's names, as is all below.
	wanted *definitions.Document
	// intended has the selected objects with nothing changed but their names, so it
	// says which policies they had. It is nil if the backup has no definitions.
	intended *definitions.Topology
	// vhosts are all that the restore touches; receiving, those with queues to fill.
	vhosts    []string
	receiving map[string]bool
	// renamed has the queues and exchanges that get another name.
	renamed map[definitions.Key]bool
	rings   []*ring
	// whole is false if only missing queues are created, and nothing is compared.
	whole bool
}

// Prepare applies a restore's selections and mappings to a backup's definitions,
// which may be nil, and its manifest's queues. It needs no broker.
func Prepare(doc *definitions.Document, recorded []manifest.Queue, settings config.Restore) *Prepared {
	p := &Prepared{whole: settings.RestoreDefinitions && doc != nil, renamed: map[definitions.Key]bool{}}
	hasDefinitions := doc != nil
	if !hasDefinitions {
		doc = &definitions.Document{}
		if settings.RestoreDefinitions {
			p.warn("the backup holds no definitions, so its queues must exist on the target, or create_missing_queues must be set")
		}
	}
	source, inManifest := withRecorded(doc, recorded)
	chosen := p.choose(source, inManifest, settings)
	p.Mapping = definitions.NewMapping(source, settings)
	p.checkMappings(source, chosen, recorded, settings)
	p.findDestinations(chosen, inManifest)
	if hasDefinitions {
		p.intended = chosen.Map(p.Mapping).Topology()
	}

	chosen = chosen.Filter(func(o definitions.Object) bool {
		q, isRecorded := inManifest[o.Key()]
		if isRecorded && q.Status == manifest.Skipped {
			// An exclusive queue ended with its connection, and is not in the export.
			return p.whole && !q.absent
		}
		return p.whole || isRecorded && settings.CreateMissingQueues
	})
	p.noteRenames(chosen)
	p.wanted = p.adjust(chosen.Map(p.Mapping), settings)
	if p.whole {
		p.wanted = withVhosts(p.wanted)
		p.vhosts = p.wanted.Vhosts()
		p.warnOfShifts(source, chosen)
		p.findRings(source, inManifest)
		p.Uncertain = chosen.UncertainBindingsTo(func(to definitions.Key) bool {
			q, isRecorded := inManifest[to]
			return to.Kind == definitions.KindExchange || isRecorded && q.Status != manifest.Skipped
		})
	}
	p.summarise()
	return p
}

// Selects reports whether a queue, named as in the backup, is to be restored.
func (p *Prepared) Selects(vhost, queue string) bool {
	return p.selected[definitions.QueueKey(vhost, queue)]
}

// choose applies definitions_selection, and then restore.queues.
func (p *Prepared) choose(source *definitions.Document, inManifest map[definitions.Key]recordedQueue, settings config.Restore) *definitions.Document {
	const path = "restore.queues"
	chosen, err := source.Select(settings.DefinitionsSelection)
	p.refuseFields(err)

	rule := settings.Queues
	var all []config.QueueRef
	matching := map[definitions.Key]bool{}
	for _, o := range source.All(definitions.KindQueue) {
		q := o.Queue()
		all = append(all, config.QueueRef{Vhost: q.Vhost, Name: q.Name, Type: q.Type})
		var messages int64
		if recorded, ok := inManifest[q.Key()]; ok {
			messages = recorded.MessageCount
		}
		matching[q.Key()] = rule.Matches(q.Vhost, q.Name, q.Type) && messages >= rule.MinMessages
	}
	p.refuseFields(rule.Check(path, source.Vhosts(), all))
	p.refuseFields(rule.CheckExclude(path, all))

	if len(rule.Vhosts) > 0 {
		chosen = chosen.OnlyVhosts(rule.Vhosts)
	}
	chosen = chosen.WithoutQueues(func(key definitions.Key) bool {
		// A file may bind a queue that only the target has.
		matches, isDefined := matching[key]
		return isDefined && !matches
	})
	if len(rule.Include) > 0 && !slices.Contains(rule.Include, "*") {
		chosen = chosen.Around(func(key definitions.Key) bool {
			return matching[key] || key.Kind == definitions.KindExchange && slices.Contains(settings.DefinitionsSelection.Exchanges, key.Name)
		})
		if len(p.Problems) == 0 && len(chosen.All(definitions.KindQueue)) == 0 {
			p.refuse(path, "no queue is in both this selection and definitions_selection, with enough messages", "widen one of them")
		}
	}
	return chosen
}

func (p *Prepared) findDestinations(chosen *definitions.Document, inManifest map[definitions.Key]recordedQueue) {
	p.selected, p.receiving = map[definitions.Key]bool{}, map[string]bool{}
	for _, o := range chosen.All(definitions.KindQueue) {
		p.selected[o.Key()] = true
		vhost := p.Mapping.Vhost(o.Vhost())
		if _, ok := inManifest[o.Key()]; !ok {
			p.Unrecorded = append(p.Unrecorded, o.Key())
		} else if !p.receiving[vhost] {
			p.receiving[vhost] = true
			p.vhosts = append(p.vhosts, vhost)
		}
	}
}

// withVhosts defines the vhosts that objects are in but the document omits.
func withVhosts(doc *definitions.Document) *definitions.Document {
	defined := doc.Names(definitions.KindVhost)
	var implied []definitions.Object
	for _, name := range doc.Vhosts() {
		if _, found := slices.BinarySearch(defined, name); !found {
			implied = append(implied, definitions.NewVhost(name))
		}
	}
	return doc.With(implied...)
}
