package topology

import (
	"errors"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Prepared is what a restore wants on any target. Its diff has only what is
// left out or changed on the way.
type Prepared struct {
	Diff

	Summary Summary
	Mapping definitions.Mapping
	// Unrecorded are the selected queues that the definitions have and the
	// manifest does not, by their keys in the backup.
	Unrecorded []definitions.Key
	// Uncertain are the bindings to restore whose argument types are unknown,
	// except for bindings to queues that the backup left out.
	Uncertain []reason.Reason
	// selected has the queues to restore, by their keys in the backup.
	selected map[definitions.Key]bool

	// Wanted uses the target's names, as do all fields below.
	Wanted *definitions.Document
	// Vhosts are all that the restore touches.
	Vhosts []string
	// receiving has the vhosts with queues to fill.
	receiving map[string]bool
	// intended has the selected objects with nothing changed but their names, so it
	// says which policies they had. It is nil if the backup has no definitions.
	intended *definitions.Topology
	renamed  map[definitions.Key]bool
	rings    []*ring
	// changes has what queue_types and queue_arguments do, and sourceQueues all the backup's queues if they do anything.
	changes      map[definitions.Key]queueChange
	sourceQueues []definitions.Object
	// onlyMissing means that missing queues are created, and nothing is compared.
	onlyMissing bool
}

// Summary counts the definitions to restore. It depends on the backup and the settings alone.
type Summary struct {
	Vhosts      int      `json:"vhosts"`
	Users       int      `json:"users"`
	Permissions int      `json:"permissions"`
	Exchanges   int      `json:"exchanges"`
	Queues      int      `json:"queues"`
	Bindings    int      `json:"bindings"`
	Policies    int      `json:"policies"`
	Parameters  int      `json:"parameters"`
	LeftOut     []string `json:"left_out"`
	Changed     []string `json:"changed"`
}

// manifestQueues has a manifest's queues by their keys.
type manifestQueues map[definitions.Key]*manifest.Queue

// Prepare applies a restore's selections and mappings to a backup's definitions,
// which may be nil, and to its manifest's queues.
func Prepare(doc *definitions.Document, recorded []manifest.Queue, settings config.Restore) *Prepared {
	hasDefinitions := doc != nil
	p := &Prepared{onlyMissing: !settings.RestoreDefinitions || !hasDefinitions}
	if !hasDefinitions {
		doc = &definitions.Document{}
		if settings.RestoreDefinitions {
			p.Warn("the backup holds no definitions. Create its queues on the target, or set create_missing_queues")
		}
	}
	defined, inManifest := doc.Topology(), manifestQueues{}
	var undefined []definitions.Object
	for i := range recorded {
		q := RecordedQueue(&recorded[i])
		inManifest[q.Key()] = &recorded[i]
		if !defined.Has(q.Key()) {
			undefined = append(undefined, q.Object())
		}
	}
	source := doc.With(undefined...)
	chosen := choose(&p.Diff, source, inManifest, settings)
	p.Mapping = definitions.NewMapping(source, settings)
	checkMappings(&p.Diff, source, chosen, recorded, settings)
	checkCollisions(&p.Diff, chosen, p.Mapping)
	p.setDestinations(chosen, inManifest)
	if hasDefinitions {
		p.intended = chosen.Map(p.Mapping).Topology()
	}

	chosen = chosen.Filter(func(o definitions.Object) bool {
		// A cycle's definitions keep the queues that were deleted during it, for the moments before that.
		if q := inManifest[queueOf(o)]; q != nil && q.ReasonCode == reason.DeletedByThen {
			return false
		}
		q, isRecorded := inManifest[o.Key()]
		if isRecorded && q.Status == manifest.Skipped {
			// An exclusive queue ended with its connection, and is not in the export.
			return !p.onlyMissing && defined.Has(o.Key())
		}
		return !p.onlyMissing || isRecorded && settings.CreateMissingQueues
	})
	p.renamed = noteRenames(&p.Diff, chosen, p.Mapping)
	p.Wanted = adjust(&p.Diff, chosen.Map(p.Mapping), settings.RestoreLinks, !p.onlyMissing)
	p.changeQueues(source, chosen, settings)
	if !p.onlyMissing {
		p.Wanted = withVhosts(p.Wanted)
		p.Vhosts = p.Wanted.Vhosts()
		p.Warnings = append(p.Warnings, mappingEffects(p.Mapping, chosen, source.Topology(), p.intended, p.Wanted.Topology())...)
		p.rings = p.findRings(source, inManifest)
		p.Uncertain = chosen.UncertainBindingsTo(func(to definitions.Key) bool {
			return to.Kind == definitions.KindExchange || inManifest[to] != nil && inManifest[to].Status != manifest.Skipped
		})
	}
	p.Summary = summarise(p.Wanted, &p.Diff)
	return p
}

// RecordedQueue returns the definition of a queue as a manifest records it.
func RecordedQueue(q *manifest.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: q.Vhost, Name: q.Name, Type: q.QueueType,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: definitions.TableOf(q.Arguments),
	}
}

// Selects reports whether a queue, named as in the backup, is to be restored.
func (p *Prepared) Selects(vhost, queue string) bool {
	return p.selected[definitions.QueueKey(vhost, queue)]
}

// choose applies definitions_selection, and then restore.queues.
func choose(d *Diff, source *definitions.Document, inManifest manifestQueues, settings config.Restore) *definitions.Document {
	const path = "restore.queues"
	chosen, err := source.Select(settings.DefinitionsSelection)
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
	for _, field := range config.FieldErrors(errors.Join(err, rule.Check(path, source.Vhosts(), all), rule.CheckExclude(path, all))) {
		d.Refuse(field.Path, field.Problem, "") // The problem's text includes its remedy.
	}

	if len(rule.Vhosts) > 0 {
		chosen = chosen.OnlyVhosts(rule.Vhosts)
	}
	chosen = chosen.Filter(func(o definitions.Object) bool {
		// A file may bind a queue that only the target has.
		matches, isDefinedQueue := matching[queueOf(o)]
		return matches || !isDefinedQueue
	})
	if len(rule.Include) > 0 && !slices.Contains(rule.Include, "*") {
		chosen = chosen.Subset(func(key definitions.Key) bool {
			return matching[key] || key.Kind == definitions.KindExchange && slices.Contains(settings.DefinitionsSelection.Exchanges, key.Name)
		})
		if len(d.Problems) == 0 && len(chosen.All(definitions.KindQueue)) == 0 {
			d.Refuse(path, "no queue is in both this selection and definitions_selection, with enough messages", "widen one of the two selections")
		}
	}
	return chosen
}

// queueOf returns the key of a binding's destination, and of any other object its own.
func queueOf(o definitions.Object) definitions.Key {
	if o.Kind == definitions.KindBinding {
		return o.Binding().To()
	}
	return o.Key()
}

func (p *Prepared) setDestinations(chosen *definitions.Document, inManifest manifestQueues) {
	p.selected, p.receiving = map[definitions.Key]bool{}, map[string]bool{}
	for _, o := range chosen.All(definitions.KindQueue) {
		p.selected[o.Key()] = true
		if vhost := p.Mapping.Vhost(o.Vhost()); inManifest[o.Key()] == nil {
			p.Unrecorded = append(p.Unrecorded, o.Key())
		} else if !p.receiving[vhost] {
			p.receiving[vhost] = true
			p.Vhosts = append(p.Vhosts, vhost)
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

func summarise(wanted *definitions.Document, d *Diff) Summary {
	count := func(kind definitions.Kind) int { return len(wanted.All(kind)) }
	describe := func(action Action) []string {
		lines := []string{}
		for _, c := range d.With(action) {
			lines = append(lines, c.describe())
		}
		return lines
	}
	return Summary{
		Vhosts:      count(definitions.KindVhost),
		Users:       count(definitions.KindUser),
		Permissions: count(definitions.KindPermission) + count(definitions.KindTopicPermission),
		Exchanges:   count(definitions.KindExchange),
		Queues:      count(definitions.KindQueue),
		Bindings:    count(definitions.KindBinding),
		Policies:    count(definitions.KindPolicy) + count(definitions.KindOperatorPolicy),
		Parameters:  count(definitions.KindParameter) + count(definitions.KindGlobalParameter),
		LeftOut:     describe(LeftOut),
		Changed:     describe(Changed),
	}
}
