package history

import (
	"cmp"
	"context"
	"maps"
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// queue is one selected queue, and where its messages are.
type queue struct {
	name timeline.Name
	// declared has the queue's type and arguments.
	declared manifest.Queue
	// search is set for a journaled queue at a moment.
	search *timeline.Search
	choice timeline.Choice
	// snapshotIn is the cycle that has the choice's snapshot.
	snapshotIn *archive.Backup
	// limit is how many messages a pinned run may have.
	limit int64
}

func (q *queue) compareName(name timeline.Name) int { return q.name.Compare(name) }

// journaled reports whether the queue has arrivals to restore.
func (q *queue) journaled() bool {
	return q.choice.Basis != timeline.NoJournal && q.choice.Basis != timeline.FromStream && q.choice.Basis != timeline.Deleted
}

// chooser gives each selected queue its choice.
type chooser struct {
	req    Request
	cycles *cycles
	end    int64
	// toTheEnd means that the request is for all that is stored, whether or not it spells out the time.
	toTheEnd bool

	// base is the last cycle that had begun by end, or else the first.
	base *archive.Backup
	// queues are sorted by name. unselected are the others, without their messages.
	queues     []*queue
	unselected []manifest.Queue
}

func (c *chooser) choose(ctx context.Context) error {
	for i := 0; c.base == nil || c.base.Manifest.CreatedAt > c.end || hasReadNothing(c.base.Manifest); i++ {
		cycle, err := c.cycles.at(ctx, i)
		if err != nil {
			return err
		} else if cycle == nil {
			break
		}
		c.base = cycle
		// Weeks of later cycles may be read for their gaps, and their lists would fill the memory.
		journal := journalOf(cycle.Manifest)
		journal.Segments = slices.Clone(slices.DeleteFunc(journal.Segments, func(s manifest.Segment) bool { return s.ArrivedAt.First > c.end }))
	}
	if err := c.cycles.use(ctx, c.base); err != nil {
		return err
	}
	if c.req.AsOf {
		return c.chooseMoment(ctx)
	}
	return c.chooseWindow(ctx)
}

// hasReadNothing is true of a cycle that has a journal, and has yet to list the broker's other queues.
func hasReadNothing(m *manifest.Manifest) bool {
	return m.Status == manifest.Running && len(m.Queues) == 0
}

func (c *chooser) chooseWindow(ctx context.Context) error {
	start := int64(*cmp.Or(c.req.Start, new(config.Instant)))
	oldest := slices.Index(c.cycles.read, c.base)
	for ; ; oldest++ {
		m := c.cycles.read[oldest].Manifest
		if !mayPrecede(m, nil, start) && !slices.ContainsFunc(journalOf(m).Queues, func(q manifest.JournaledQueue) bool { return mayPrecede(m, &q, start) }) {
			break
		}
		if older, err := c.cycles.at(ctx, oldest+1); err != nil {
			return err
		} else if older == nil {
			break
		}
	}
	c.listQueues(start)
	for _, q := range c.queues {
		q.choice = timeline.Choice{Basis: timeline.NoJournal}
		if coverage := c.cycles.coverages[q.name]; coverage != nil {
			q.choice = timeline.Choice{Basis: timeline.InWindow, From: start, To: c.end}
			if c.req.Start == nil {
				q.choice.From = min(coverage.Span().First, c.end)
			}
		}
	}
	return nil
}

// listQueues finds the queues of the base cycle, and those that were journaled from a time to the end.
func (c *chooser) listQueues(from int64) {
	declared := map[timeline.Name]manifest.Queue{}
	for _, cycle := range c.cycles.oldestFirst() {
		if cycle == c.base {
			for _, q := range cycle.Manifest.Queues {
				declared[timeline.Name{Vhost: q.Vhost, Name: q.Name}] = declarationOf(q)
			}
		}
		for _, q := range journalOf(cycle.Manifest).Queues {
			// The base cycle lists a queue in its journal before it has read the queue.
			if timeline.Touches(q.Covered, manifest.Range{First: from, Last: c.end}) || cycle == c.base && q.Covered.First <= max(c.end, cycle.Manifest.CreatedAt+maxLag) {
				declared[timeline.Name{Vhost: q.Vhost, Name: q.Name}] = manifest.Queue{
					Name: q.Name, Vhost: q.Vhost, QueueType: q.QueueType, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments,
				}
			}
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(declared), timeline.Name.Compare) {
		q := &queue{name: name, declared: declared[name], limit: math.MaxInt64}
		selected := q.declared.Status != manifest.Skipped && c.req.Queues.Matches(name.Vhost, name.Name, q.declared.QueueType)
		if pin := c.req.Pin; pin != nil && selected {
			if q.limit, selected = pin.Messages[name.String()]; !selected {
				continue
			}
		}
		if selected {
			c.queues = append(c.queues, q)
		} else {
			c.unselected = append(c.unselected, q.declared)
		}
	}
}

func declarationOf(q manifest.Queue) manifest.Queue {
	declared := manifest.Queue{Name: q.Name, Vhost: q.Vhost, QueueType: q.QueueType, Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments}
	if q.Status == manifest.Skipped {
		declared.Conclude(q.Status, q.Why())
	}
	return declared
}

func (c *chooser) chooseMoment(ctx context.Context) error {
	previous, err := c.cycles.at(ctx, slices.Index(c.cycles.read, c.base)+1)
	if err != nil {
		return err
	}
	c.listQueues(c.end)
	inBase, inPrevious := snapshotsOf(c.base), snapshotsOf(previous)
	var searched []*queue
	for _, q := range c.queues {
		switch coverage := c.cycles.coverages[q.name]; {
		case q.declared.QueueType == config.Stream:
			// Each cycle reads a stream from its start, so the earlier one may have got further.
			q.choice, q.snapshotIn = timeline.Choice{Basis: timeline.FromStream, To: c.end, Snapshot: inBase[q.name]}, c.base
			if older := inPrevious[q.name]; older != nil && (q.choice.Snapshot == nil || timeline.LastStoredAt(older) > timeline.LastStoredAt(q.choice.Snapshot)) {
				q.choice.Snapshot, q.snapshotIn = older, previous
			}
		case coverage == nil, coverage.Remains && coverage.Span().Last < c.end:
			q.choice = timeline.Choice{Basis: timeline.NoJournal}
			c.offerUnjournaled(q, previous, inPrevious[q.name])
			c.offerUnjournaled(q, c.base, inBase[q.name])
		case coverage.Deleted && coverage.Span().Last < c.end:
			q.choice = timeline.Choice{Basis: timeline.Deleted, From: coverage.Span().Last}
		default:
			q.search, searched = timeline.NewSearch(c.end, (*int64)(c.req.Start)), append(searched, q)
		}
	}
	if err := c.search(ctx, searched); err != nil {
		return err
	}
	return c.removeOverlaps(ctx, slices.DeleteFunc(searched, func(q *queue) bool { return q.choice.Snapshot == nil }))
}

func (c *chooser) offerUnjournaled(q *queue, cycle *archive.Backup, snapshot *manifest.Queue) {
	if snapshot != nil && snapshot.Status != manifest.Unread && snapshot.ReadAt != nil && snapshot.ReadAt.Last <= c.end {
		q.choice.Snapshot, q.choice.From, q.snapshotIn = snapshot, snapshot.ReadAt.First, cycle
	}
}

func snapshotsOf(cycle *archive.Backup) map[timeline.Name]*manifest.Queue {
	snapshots := map[timeline.Name]*manifest.Queue{}
	if cycle != nil {
		for i, q := range cycle.Manifest.Queues {
			snapshots[timeline.Name{Vhost: q.Vhost, Name: q.Name}] = &cycle.Manifest.Queues[i]
		}
	}
	return snapshots
}

// search goes back through the cycles until no older one can change a queue's choice.
func (c *chooser) search(ctx context.Context, queues []*queue) error {
	owners := map[*manifest.Queue]*archive.Backup{}
	for i, goOn := 0, len(queues) > 0; goOn; i++ {
		cycle, err := c.cycles.at(ctx, i)
		if err != nil {
			return err
		} else if cycle == nil {
			break
		}
		journal, snapshots := journalOf(cycle.Manifest), snapshotsOf(cycle)
		numbers := numberIn(cycle.Manifest, queues)
		for number, q := range numbers {
			q.search.SeeCycle(journal.Queues[number-1].Covered.First, snapshots[q.name])
			owners[snapshots[q.name]] = cycle
		}
		if err := c.searchJournal(ctx, cycle, numbers); err != nil {
			return err
		}
		for _, q := range numbers {
			q.search.EndCycle()
		}
		goOn = slices.ContainsFunc(queues, func(q *queue) bool {
			return q.search.From() < cycle.Manifest.CreatedAt && c.cycles.coverages[q.name].Span().First < cycle.Manifest.CreatedAt
		})
		for number, q := range numbers {
			goOn = goOn || mayPrecede(cycle.Manifest, &journal.Queues[number-1], q.search.From())
		}
	}
	for _, q := range queues {
		if q.choice = q.search.Choice(); q.choice.Snapshot != nil {
			q.snapshotIn = owners[q.choice.Snapshot]
		}
	}
	return nil
}

func (c *chooser) searchJournal(ctx context.Context, cycle *archive.Backup, numbers numbered) error {
	type event struct {
		timeline.Event

		search *timeline.Search
	}
	var events []event
	needed := numbers.within(func(q *queue) manifest.Range { return manifest.Range{First: q.search.From(), Last: c.end} })
	segments := where(slices.Backward(journalOf(cycle.Manifest).Segments), needed)
	return c.cycles.visit(ctx, cycle, segments, func(s *manifest.Segment, records func(func(*message.Message) error) error) error {
		if !needed(s) { // It was opened ahead, and the result must not depend on how far.
			return nil
		}
		events = events[:0]
		err := records(func(m *message.Message) error {
			if q := numbers[m.Queue]; q != nil {
				events = append(events, event{timeline.EventOf(m), q.search})
			}
			return nil
		})
		for _, e := range slices.Backward(events) {
			e.search.See(e.Event)
		}
		return err
	})
}

// removeOverlaps keeps a message that is in both a snapshot and the journal from coming twice.
func (c *chooser) removeOverlaps(ctx context.Context, queues []*queue) error {
	overlaps := map[*queue]*timeline.Overlap{}
	for _, q := range queues {
		overlaps[q] = q.choice.NewOverlap()
	}
	around := func(q *queue) manifest.Range { return overlaps[q].Span() }
	err := c.cycles.forward(ctx, queues, around, func(q *queue, _ *manifest.Segment, m *message.Message) error {
		overlaps[q].SeeRecord(m)
		return nil
	})
	if err != nil {
		return err
	}
	for _, q := range queues {
		overlap := overlaps[q]
		if !overlap.Possible() {
			continue
		}
		segments := where(slices.All(q.choice.Snapshot.Segments), func(*manifest.Segment) bool { return true })
		err := c.cycles.visit(ctx, q.snapshotIn, segments, func(_ *manifest.Segment, records func(func(*message.Message) error) error) error {
			return records(func(m *message.Message) error {
				overlap.SeeSnapshot(m)
				return nil
			})
		})
		if err != nil {
			return err
		}
		overlap.Remove()
	}
	return nil
}
