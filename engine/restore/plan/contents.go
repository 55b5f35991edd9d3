package plan

import (
	"cmp"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// planContents makes the part of the plan that needs no broker.
func (b *builder) planContents() {
	if b.storage.Caveat != "" {
		b.warn("%s", b.storage.Caveat)
	}
	if b.storage.Unrestorable != nil {
		b.refuse("", b.storage.Unrestorable.Error(), "")
	}
	b.planDefinitions()
	b.selectQueues()
	b.checkUnrecorded()
	b.checkUnreadVhosts()
	b.checkLacks()
	b.warnOfUnseen()
	for _, damage := range b.storage.Damages {
		b.refuse("backup_id", damage.Error(), "")
	}
	b.total()
	if b.storage.Readable() {
		b.checkWindow()
	}
}

func (b *builder) planDefinitions() {
	wanted := b.settings.RestoreDefinitions
	if fault := b.storage.DefinitionsFault; fault != nil && wanted {
		b.refuse("restore.restore_definitions", "the backup's definitions cannot be read: "+fault.Error(),
			"use another backup, or set restore_definitions: false and create_missing_queues: true")
	} else if fault != nil {
		b.warn("the backup's definitions cannot be read: %v", fault)
	}
	b.work.LacksDefinitions = wanted && !b.storage.HasDefinitions && b.manifest.Definitions != nil
	if !b.work.LacksDefinitions {
		b.adopt(b.storage.Prepared.Diff)
	}
	if wanted && b.storage.HasDefinitions {
		b.plan.Contents.Definitions = &b.storage.Prepared.Summary
	}
}

func (b *builder) newQueue(recorded *manifest.Queue) *Queue {
	mapping, window := b.work.Mapping, TimeWindow(b.settings.Restore)
	q := &Queue{
		Transfer: Transfer{
			Source: QueueName{Vhost: recorded.Vhost, Name: recorded.Name},
			Target: QueueName{Vhost: mapping.Vhost(recorded.Vhost), Name: mapping.Queue(recorded.Vhost, recorded.Name)},
			Type:   recorded.QueueType, UnseenMessages: recorded.Unseen(),
		},
		Recorded: recorded, Rules: definitions.Rules{Queue: topology.RecordedQueue(recorded)},
		Replayed: b.settings.PublishMode == config.PublishReplay,
	}
	for _, segment := range recorded.Segments {
		place := window.Classify(segment)
		selected, measured := b.storage.InWindow[segment.Key]
		if !measured {
			selected = Extent{Messages: segment.RecordCount, Bytes: segment.BodyBytes, Largest: segment.LargestMessage}
		}
		if place != manifest.Outside && selected.Messages > 0 {
			q.Parts = append(q.Parts, Part{Segment: segment, Selected: selected, Straddles: place == manifest.Straddles})
			q.Messages += selected.Messages
		}
	}
	q.OutsideWindow = recorded.MessageCount - q.Messages
	return q
}

func (b *builder) selectQueues() {
	var skipped []QueueName
	for i := range b.manifest.Queues {
		queue := &b.manifest.Queues[i]
		if !b.storage.Prepared.Selects(queue.Vhost, queue.Name) {
			continue
		}
		q := b.newQueue(queue)
		// Only the broker can create such a queue, and its client has gone.
		unnamed := definitions.Reserved(q.Target.Name) && queue.MessageCount == 0
		if queue.Status == manifest.Skipped || unnamed {
			skipped = append(skipped, q.Source)
			continue
		}
		b.checkCaptured(q)
		b.warnOfStreamCaveats(q)
		b.work.Queues = append(b.work.Queues, q)
	}
	slices.SortFunc(b.work.Queues, func(x, y *Queue) int {
		return cmp.Or(cmp.Compare(x.Source.Vhost, y.Source.Vhost), cmp.Compare(x.Source.Name, y.Source.Name))
	})
	b.warnOf(skipped, "these queues are left out, as they belonged to a client's connection")
}

// checkUnrecorded keeps a queue that the backup never read from passing for an
// empty one: definitions cover more than the queues that a backup selects.
func (b *builder) checkUnrecorded() {
	var unread []QueueName
	for _, key := range slices.SortedFunc(slices.Values(b.storage.Prepared.Unrecorded), definitions.Key.Compare) {
		queue := QueueName{Vhost: key.Vhost, Name: key.Name}
		if !b.settings.AllowPartial && slices.Contains(b.settings.Queues.Include, queue.Name) && !b.hasTransferFrom(queue.Name) {
			b.refuse("restore.allow_partial", fmt.Sprintf("the backup did not select queue %s, and has only its definition", queue),
				"use a backup that has its messages, or set allow_partial: true")
		} else {
			unread = append(unread, queue)
		}
	}
	b.warnOf(unread, "these queues get no messages, as the backup did not select them")
}

// checkUnreadVhosts keeps a restore of everything from passing without them.
func (b *builder) checkUnreadVhosts() {
	for _, vhost := range b.manifest.UnreadVhosts {
		omits := func(vhosts []string) bool { return len(vhosts) > 0 && !slices.Contains(vhosts, vhost.Name) }
		cause := fmt.Sprintf("the backup did not capture vhost %q", vhost.Name)
		switch {
		case omits(b.settings.Queues.Vhosts), omits(b.settings.DefinitionsSelection.Vhosts):
		case b.settings.AllowPartial:
			b.warn("%s", withRecordedReason(cause, vhost.Reason))
		default:
			b.refuse("restore.allow_partial", cause,
				withRecordedReason("set allow_partial: true to restore what it has, or name the others in restore.queues.vhosts", vhost.Reason))
		}
	}
}

func (b *builder) hasTransferFrom(name string) bool {
	return slices.ContainsFunc(b.work.Queues, func(q *Queue) bool { return q.Source.Name == name })
}

func (b *builder) checkCaptured(q *Queue) {
	if q.Recorded.Status == manifest.Captured {
		return
	}
	cause := fmt.Sprintf("the backup did not capture queue %s whole", q.Source)
	if !b.settings.AllowPartial {
		b.refuse("restore.allow_partial", cause,
			withRecordedReason("set allow_partial: true to restore what it has, or leave the queue out with restore.queues.exclude", q.Recorded.Reason))
		return
	}
	b.warn("%s", withRecordedReason(cause, q.Recorded.Reason))
	q.note("the backup did not capture it whole")
}

// withRecordedReason puts a backup's reason last and unquoted, since it may end in a command to paste.
func withRecordedReason(text, recorded string) string {
	return text + ". The backup recorded this about its source: " + terminal.Escape(recorded)
}

// warnOfStreamCaveats repeats what the backup knew it lacked.
func (b *builder) warnOfStreamCaveats(q *Queue) {
	if q.Recorded.Stream != nil {
		for _, caveat := range q.Recorded.Stream.Caveats() {
			b.warn("stream %s: %s", q.Source, caveat)
		}
	}
}

func (b *builder) total() {
	contents := &b.plan.Contents
	contents.Queues = make([]Transfer, len(b.work.Queues))
	for i, q := range b.work.Queues {
		contents.Queues[i] = q.Transfer
		contents.TotalMessages += q.Messages
	}
}
