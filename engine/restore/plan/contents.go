package plan

import (
	"cmp"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// contentsCheck makes the part of the plan that needs no broker.
type contentsCheck struct {
	*Findings

	manifest *manifest.Manifest
	settings config.Restore
	storage  *Storage
}

func (c contentsCheck) run(work *Work) Contents {
	if c.storage.Caveat != "" {
		c.warn("%s", c.storage.Caveat)
	}
	if c.storage.Unrestorable != nil {
		c.refuse("", c.storage.Unrestorable.Error(), "")
	}
	work.LacksDefinitions = c.checkDefinitions()
	work.Queues = c.selectQueues()
	partialCheck(c).run(work.Queues)
	for _, damage := range c.storage.Damages {
		c.refuse("backup_id", damage.Error(), "")
	}
	contents := Contents{Queues: make([]Transfer, len(work.Queues)), Excluded: c.excluded()}
	var inWindow int64
	for i, q := range work.Queues {
		contents.Queues[i] = q.Transfer
		contents.TotalMessages += q.Messages
		inWindow += q.inWindow()
	}
	if c.settings.RestoreDefinitions && c.storage.HasDefinitions {
		contents.Definitions = &c.storage.Prepared.Summary
		if stored := c.manifest.Definitions; stored != nil {
			contents.DefinitionsSavedAt = stored.SavedAt
		}
	}
	if c.storage.Journal != nil {
		journalCheck(c).run(Filter(work.Queues, func(q *Queue) bool { return q.Journal != nil }), inWindow)
	} else if c.storage.Readable() && WindowOf(c.settings) != nil {
		checkWindow(c.Findings, c.settings.TimeField, work.Queues, inWindow)
	}
	// An empty window has its own refusal, which says more.
	if matches := c.storage.Matches; matches != nil && (inWindow > 0 || len(c.Problems) == 0) {
		checkFilter(c.Findings, matches)
	}
	return contents
}

func (c contentsCheck) checkDefinitions() (lacking bool) {
	wanted := c.settings.RestoreDefinitions
	if err := c.storage.DefinitionsErr; err != nil && wanted {
		c.refuse("restore.restore_definitions", "the backup's definitions cannot be read: "+err.Error(),
			"use another backup, or set restore_definitions: false and create_missing_queues: true")
	} else if err != nil {
		c.warn("the backup's definitions cannot be read: %v", err)
	}
	if lacking = wanted && !c.storage.HasDefinitions && c.manifest.Definitions != nil; !lacking {
		c.addDiff(c.storage.Prepared.Diff)
	}
	return lacking
}

func (c contentsCheck) newQueue(recorded *manifest.Queue) *Queue {
	mapping, window := c.storage.Prepared.Mapping, TimeWindow(c.settings).For(recorded)
	q := &Queue{
		Transfer: Transfer{
			Source: QueueName{Vhost: recorded.Vhost, Name: recorded.Name},
			Target: QueueName{Vhost: mapping.Vhost(recorded.Vhost), Name: mapping.Queue(recorded.Vhost, recorded.Name)},
			Type:   recorded.QueueType, UnseenMessages: recorded.Unseen(),
			Journal: c.storage.Journal.account(QueueName{Vhost: recorded.Vhost, Name: recorded.Name}),
		},
		Recorded: recorded, Rules: definitions.Rules{Queue: topology.RecordedQueue(recorded)},
		Replayed: c.settings.PublishMode == config.PublishReplay,
	}
	q.Shortfall = shortfallOf(recorded, q.Journal)
	if changed, found := c.storage.Prepared.Queue(q.Target.Vhost, q.Target.Name); found && changed.Type != q.Type {
		q.NewType = changed.Type
	}
	for _, segment := range recorded.Segments {
		place := window.Classify(segment)
		selected, measured := c.storage.Selected[segment.Key]
		if !measured {
			selected = ExtentOf(segment)
		}
		q.Unmatched += selected.Unmatched
		if place != manifest.Outside && selected.Messages > 0 {
			q.Parts = append(q.Parts, Part{Segment: segment, Selected: selected, Filtered: place == manifest.Straddles || !c.settings.Messages.IsZero()})
			q.Messages += selected.Messages
			q.Bytes, q.LargestMessage = q.Bytes+selected.Bytes, max(q.LargestMessage, selected.Largest)
		}
	}
	q.OutsideWindow = recorded.MessageCount - q.inWindow()
	return q
}

func (c contentsCheck) selectQueues() (queues []*Queue) {
	var skipped, deleted []QueueName
	var short manifest.ShortGroups
	for i := range c.manifest.Queues {
		queue := &c.manifest.Queues[i]
		if !c.storage.Prepared.Selects(queue.Vhost, queue.Name) {
			continue
		}
		q := c.newQueue(queue)
		if queue.ReasonCode == reason.DeletedByThen {
			deleted = append(deleted, q.Source)
			continue
		}
		// Only the broker can create such a queue, and its client has gone.
		unnamed := definitions.Reserved(q.Target.Name) && queue.MessageCount == 0
		if queue.Status == manifest.Skipped || unnamed {
			skipped = append(skipped, q.Source)
			continue
		}
		partialCheck(c).checkCaptured(q, &short)
		if queue.Stream != nil {
			for _, caveat := range queue.Stream.Caveats() {
				c.warn("stream %s: %s", q.Source, caveat)
			}
		}
		queues = append(queues, q)
	}
	partialCheck(c).checkShort(short)
	slices.SortFunc(queues, func(x, y *Queue) int {
		return cmp.Or(cmp.Compare(x.Source.Vhost, y.Source.Vhost), cmp.Compare(x.Source.Name, y.Source.Name))
	})
	c.warnOf(skipped, "these queues are left out, as they belonged to a client's connection")
	c.warnOf(deleted, "these queues had been deleted by then, so they are not created and get no messages. To bring them back, choose an earlier as_of")
	return queues
}

// TimeWindow returns the times from which the settings select records.
func TimeWindow(settings config.Restore) manifest.Window {
	if settings.ReadsJournal() {
		return manifest.Window{} // The backup was composed of the selected times.
	}
	return manifest.Window{Field: settings.TimeField, Start: settings.TimeWindowStart, End: settings.TimeWindowEnd}
}

func checkWindow(found *Findings, field config.TimeField, queues []*Queue, selected int64) {
	var span *manifest.Range
	var undated []QueueName
	for _, q := range queues {
		dated := int64(0)
		for _, segment := range q.Recorded.Segments {
			if times, n := segment.Times(field); times != nil {
				span = span.Extend(times.First).Extend(times.Last)
				dated += n
			}
		}
		if at, again := q.Recorded.BackedUpAgain(field); again {
			span = span.Extend(at)
		}
		if dated < q.Recorded.MessageCount {
			undated = append(undated, q.Source)
		}
	}
	found.warnOf(undated, fmt.Sprintf("messages that have no %s are outside any time window", field))
	if selected > 0 {
		return
	}
	remedy := fmt.Sprintf("no selected message has a %s. Choose another time_field or remove the window", field)
	if span != nil {
		remedy = fmt.Sprintf("the messages' %s runs from %s to %s", field, instant(span.First), instant(span.Last)) +
			". Move the window (numbers are epoch milliseconds) or choose another time_field"
	}
	found.refuse("restore.time_window_start", "the time window selects no message", remedy)
}

func instant(millis int64) string { return timeline.Time(millis) }
