package drain

import (
	"cmp"
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/backup/redelivery"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// attempt drains the queue on one connection, from where the last manifest left off.
func (s *Source) attempt(ctx context.Context, conn *amqp091.Conn, task capture.Task) (record capture.Record, _ error) {
	entry, begun := s.backup.entry(task.Queue)
	if begun && entry.QueueType != task.Queue.Type {
		return record, discover.ErrTypeChanged
	}
	facts, err := s.inspectAfterReturn(ctx, conn, task.Queue, entry.Drain)
	if err != nil {
		return record, err
	}
	if begun {
		entry = s.withStragglers(entry, facts.Facts)
	}
	method, err := s.decide(ctx, conn, &facts, entry)
	if err != nil {
		return record, err
	}
	if !begun {
		entry = facts.Listed.NewEntry(manifest.Truncated, draining)
		entry.Protocol, entry.Drained = manifest.OverAMQP, true
		entry.Drain = &manifest.Drain{Depth: facts.State.Ready, Consumers: facts.State.Consumers, Bytes: bytesToCome(facts), Protocol: firstProtocol(facts.Facts)}
	}
	var short reason.Reason
	if facts.State.Ready > 0 {
		if entry, short, err = s.move(ctx, conn, task, facts, method, entry); err != nil {
			return record, err
		}
	}
	record.Queue = conclude(entry, cmp.Or(short, checkBytes(entry)))
	if err := s.account(ctx, conn, facts, &record); err != nil {
		return record, err
	}
	if err := s.backup.commit(ctx, record.Queue); err != nil {
		return record, err
	}
	if begun || facts.State.Ready > 0 {
		if err := s.backup.keyOf(task.Queue).remove(ctx, conn); err != nil {
			task.Queue.Events.Log().Warn("the drain's own exchange could not be deleted. It is deleted with the queue", "cause", err)
		}
	}
	return record, nil
}

var draining = reason.Draining.Because("the drain has not ended. The backup has every message that was removed, and the rest are in the queue. " +
	"Run the same job again to resume it")

// inspectAfterReturn waits until the broker has noticed that an earlier attempt is gone, and has
// its messages back. Otherwise later messages would be stored before them.
func (s *Source) inspectAfterReturn(ctx context.Context, conn *amqp091.Conn, q discover.Queue, earlier *manifest.Drain) (facts queue.Inspection, _ error) {
	_, err := wait.Backoff(ctx, s.settings.OutageTimeout, pollInterval, capture.OutagePoll, func() (_ bool, err error) {
		if facts, err = s.inspector.InspectForRemoval(ctx, conn, q, false); err != nil || earlier == nil {
			return true, err
		}
		heldByNoConsumer := facts.State.Consumers == 0 && *cmp.Or(facts.Unacknowledged, new(int64)) > 0
		return facts.State.Consumers <= earlier.Consumers && !heldByNoConsumer, nil
	})
	return facts, err
}

// move returns the entry with the new segments, and why the drain fell short if it did.
func (s *Source) move(ctx context.Context, conn *amqp091.Conn, task capture.Task, facts queue.Inspection, method safety.Method, entry manifest.Queue,
) (_ manifest.Queue, short reason.Reason, _ error) {
	key, err := s.backup.keyOf(task.Queue).load(ctx, conn)
	if err != nil {
		return entry, short, err
	}
	free, err := s.inspector.FreeMemory(ctx)
	if err != nil {
		return entry, short, err
	}
	counted := redelivery.Queue{Quorum: facts.Queue.Type == config.Quorum}
	if facts.State.Consumers == 0 {
		counted.Depth = facts.State.Ready
	}
	tracker := redelivery.NewTracker(key, counted, entry.Drain.InFlight)

	// This write also shows that storage works, before any delivery is used.
	progress := *entry.Drain
	progress.InFlight, progress.Attempts, progress.Returns = tracker.InFlight(0, false), progress.Attempts+1, facts.Usage.Returns+1
	windows := newSizer(facts.Facts, s.settings.Backup, free, s.active.Load)
	if progress.Protocol == undecided && mayLook(facts.Facts, windows) {
		progress.Returns++
	} else {
		progress.Protocol = cmp.Or(progress.Protocol, manifest.QueueProtocol(facts.Usage.AMQP10))
	}
	entry.Drain = &progress
	if err := s.backup.commit(ctx, entry); err != nil {
		return entry, short, err
	}

	events := task.Queue.Events
	events.Emit(event.Event{Kind: event.QueueStarted, Messages: min(facts.State.Ready, remaining(entry))})
	began := time.Now()
	transfer := &transfer{
		queue: task.Queue, facts: facts.Facts, method: method, protocol: progress.Protocol, outageTimeout: s.settings.OutageTimeout,
		backup: s.backup, tracker: tracker, entry: entry, sizer: windows,
	}
	short, err = transfer.run(ctx, conn, task.Draft)
	if transfer.entry.HoldMillis += time.Since(began).Milliseconds(); errors.Is(err, errOtherProtocol) {
		transfer.switchProtocol()
	}
	return transfer.entry, short, err
}

// account looks, by a second route, for messages that the queue has and did not deliver.
func (s *Source) account(ctx context.Context, conn *amqp091.Conn, before queue.Inspection, record *capture.Record) error {
	now, err := conn.Depth(ctx, record.Name)
	if err != nil {
		return err
	}
	attached := before.State.Consumers > 0 || now.Consumers > 0
	if record.QueueType == config.Quorum {
		// A quorum queue's totals lag, so the final reconciliation compares them.
		record.Account = &capture.Account{
			Attached: attached, Released: time.Now(), Facts: before.Facts, Stats: before.Stats,
			Unproven: before.State == broker.QueueState{} && len(record.Segments) == 0,
		}
		return nil
	}
	// A classic queue answers for its totals ahead of acknowledgements that it has yet to apply.
	var unacknowledged int64
	_, err = wait.Backoff(ctx, removalTimeout, time.Millisecond, capture.OutagePoll, func() (bool, error) {
		totals, err := s.broker.Catalog.TotalsOf(ctx, record.Vhost, record.Name)
		unacknowledged = totals.Unacknowledged
		return unacknowledged == 0 || attached, err
	})
	cause := reason.Unaccounted
	if attached {
		cause = reason.WithConsumers
	}
	capture.RecordUnseen(&record.Queue, map[reason.Code]int64{cause: unacknowledged})
	return err
}
