// Package drain moves the messages of classic and quorum queues into a backup.
//
// A message is acknowledged only after its segment, and a running manifest that lists the segment,
// are stored. So at every moment it is in its queue, or in a backup that can be restored, or in both.
// That manifest is also all that a later run needs to resume.
package drain

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Inspector is the part of [queue.Source] that gathers facts.
type Inspector interface {
	InspectForRemoval(ctx context.Context, conn *amqp091.Conn, q discover.Queue, dryRun bool) (queue.Inspection, error)
	FreeMemory(ctx context.Context) (int64, error)
}

// Source drains the queues of one broker. It is safe for concurrent use.
type Source struct {
	broker    *discover.Broker
	inspector Inspector
	settings  capture.Settings
	backup    *Backup
	// planned has the keys of the queues that backup.drain named when the job began.
	planned map[string]bool
	// active counts the queues that are being drained, which share the broker's memory.
	active atomic.Int64
}

// NewSource refuses a job whose backup.drain does not fit the selected queues. It makes no request.
func NewSource(b *discover.Broker, inspector Inspector, settings capture.Settings, backup *Backup, finder *discover.Finder, selected []discover.Queue) (*Source, error) {
	s := &Source{broker: b, inspector: inspector, settings: settings, backup: backup, planned: map[string]bool{}}
	if err := backup.checkCluster(b.Cluster); err != nil {
		return nil, err
	}
	for _, q := range selected {
		if s.planned[q.Key()] = s.names(q); s.planned[q.Key()] && q.IsStream() {
			return nil, &config.FieldError{Path: "backup.drain", Problem: fmt.Sprintf("matches stream %q in vhost %q, and no client can remove messages from a stream. "+
				"Narrow the pattern, or leave streams out with source.queues.types", q.Name, q.Vhost)}
		}
	}
	for _, pattern := range settings.Drain {
		if !backup.HasBegun() && !finder.HasFound(pattern) {
			return nil, &config.FieldError{Path: "backup.drain", Problem: fmt.Sprintf("%q matches no selected queue, so nothing was drained. "+
				"Correct the pattern, or add the queue to source.queues", pattern)}
		}
	}
	return s, nil
}

func (s *Source) names(q discover.Queue) bool { return config.MatchAny(s.settings.Drain, q.Name) }

// Takes reports whether the queue is one to drain. A queue that appears during the job is only read, because no plan has named it.
func (s *Source) Takes(q discover.Queue) bool {
	entry, _ := s.backup.entry(q)
	return (s.planned[q.Key()] || entry.Drained) && !q.IsStream()
}

// WarnOfUnplanned takes queues that have appeared during the job.
func (s *Source) WarnOfUnplanned(queues []discover.Queue, warnings *capture.Warnings) {
	for _, q := range queues {
		if s.names(q) && !s.Takes(q) {
			warnings.AddAbout(q, "backup.drain matches the queue, but it appeared after the job began, so it keeps its messages. "+
				"To drain it, run the job under a new backup_id")
		}
	}
}

// Preview counts the messages that would be removed.
func (s *Source) Preview(ctx context.Context, q discover.Queue) (counts capture.Counts, err error) {
	entry, begun := s.backup.entry(q)
	if begun && s.hasEnded(entry) {
		return capture.Counts{Messages: new(int64)}, nil
	}
	err = s.broker.Pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) error {
		facts, err := s.inspector.InspectForRemoval(ctx, conn, q, true)
		if err != nil {
			return err
		}
		counts = capture.Counts{Messages: new(facts.State.Ready), Unacknowledged: facts.Unacknowledged}
		if begun {
			entry = s.withStragglers(entry, facts.Facts)
			*counts.Messages = min(facts.State.Ready, max(0, remaining(entry)))
		}
		method, err := s.decide(ctx, conn, &facts, entry)
		counts.Protocol = manifest.QueueProtocol(method.AMQP10)
		return err
	})
	return counts, err
}

// remaining is how many messages the drain has yet to store.
func remaining(entry manifest.Queue) int64 {
	return entry.Drain.Depth - entry.RecordCount() + entry.MaybeTwice
}

// decide is the one decision of a run and a dry run. entry is zero for a drain that has not begun.
// It adds the drain's own returns to the facts.
func (s *Source) decide(ctx context.Context, conn *amqp091.Conn, facts *queue.Inspection, entry manifest.Queue) (safety.Method, error) {
	var attempts int64
	held := facts.State.Ready
	if facts.Unacknowledged != nil {
		held += *facts.Unacknowledged
	}
	switch {
	case entry.Drain != nil:
		attempts, facts.Usage.Returns = entry.Drain.Attempts, max(facts.Usage.Returns, entry.Drain.Returns)
	case held < s.settings.MinMessages:
		return safety.Method{}, capture.ErrTooFewMessages
	}
	// Stored messages are recognised again only in the form in which they were stored.
	if entry.Drain != nil {
		facts.AMQP10 = entry.Drain.Protocol == manifest.OverAMQP10 || facts.AMQP10 && facts.Queue.AutoDelete
	}
	verdict := safety.DecideDrain(facts.Facts, attempts)
	switch {
	case facts.State.Ready == 0:
		return verdict.Method, nil
	case verdict.Refusal != nil:
		return verdict.Method, verdict.Refusal.Reason()
	default:
		return verdict.Method, s.backup.keyOf(facts.Listed).check(ctx, conn)
	}
}

// Capture drains the queue, through as many outages as it takes.
func (s *Source) Capture(ctx context.Context, task capture.Task) (record capture.Record, err error) {
	q := task.Queue
	if entry, begun := s.backup.entry(q); begun && s.hasEnded(entry) {
		record.Queue = entry
		if entry.QueueType == config.Quorum {
			record.Account = capture.ResumeAccount(q, s.broker.Version, nil)
		}
		return record, nil
	}
	s.active.Add(1)
	defer s.active.Add(-1)
	var answered bool
	err = capture.Retry(ctx, q.Events.Log(), s.settings.OutageTimeout, isOutage, func() (gained bool, err error) {
		before, _ := s.backup.entry(q)
		// This ends, because a drain that has switched to AMQP 1.0 stays with it.
		for err = errOtherProtocol; errors.Is(err, errOtherProtocol); {
			answered = false
			err = s.broker.Pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) (err error) {
				answered = true
				record, err = s.attempt(ctx, conn, task)
				return err
			})
		}
		if !answered {
			answered, err = amqp091.IsVhostRefusal(err), capture.AsOutage(err)
		}
		after, _ := s.backup.entry(q)
		return len(after.Segments) > len(before.Segments), err
	})
	if err == nil || ctx.Err() != nil {
		return record, err
	}
	if queueIsDown := answered && errors.Is(err, broker.ErrUnavailable); capture.IsTransient(err) && !queueIsDown {
		err = capture.BrokerLost(err)
	}
	return s.giveUp(ctx, q, err)
}

// isOutage includes the consumer timeout, which only a wait for storage can run into.
func isOutage(err error) bool {
	return capture.IsTransient(err) || errors.Is(err, broker.ErrHeldTooLong)
}

// giveUp ends a drain that no later run could continue. Any other that has begun fails the job, so that it can be resumed.
func (s *Source) giveUp(ctx context.Context, q discover.Queue, cause error) (capture.Record, error) {
	entry, begun := s.backup.entry(q)
	switch unread, short := capture.Shortfall(q, cause); {
	case !begun && short:
		return capture.Record{Queue: unread}, nil
	case begun && entry.Drain == nil && errors.Is(cause, broker.ErrNotFound): // The queue was deleted after its drain had ended.
		return capture.Record{Queue: entry}, nil
	case entry.Drain == nil:
		return capture.Record{}, cause
	case len(entry.Segments) == 0 && (errors.Is(cause, broker.ErrDenied) || errors.Is(cause, broker.ErrExclusive)):
		entry = unread // Only asking for a message shows these.
	case errors.Is(cause, broker.ErrNotFound):
		entry = asDeleted(entry)
	case unread.ReasonCode == reason.QueueConverted:
		entry = conclude(entry, unread.Why())
	case errors.Is(cause, broker.ErrAborted):
		entry = conclude(entry, reason.Aborted.Because("the broker aborted the drain after %d of %d messages, of which the last may still be in the queue too: %v. "+
			"Look for the cause in the broker's log", entry.RecordCount(), entry.Drain.Depth, cause))
	default:
		return capture.Record{}, cause
	}
	return capture.Record{Queue: entry}, s.backup.commit(ctx, entry)
}

// conclude returns the entry of a drain that has ended, short of its end if there is a reason.
func conclude(entry manifest.Queue, short reason.Reason) manifest.Queue {
	entry.Drain, entry.MessageCount = nil, entry.RecordCount()
	if entry.Conclude(manifest.Captured, short); short.Code != "" {
		entry.Status = manifest.Truncated
	}
	return entry
}

func asDeleted(entry manifest.Queue) manifest.Queue {
	return conclude(entry, reason.Deleted.Because("the queue was deleted when %d of its %d messages had been drained. "+
		"If the rest are needed, restore them from an earlier backup", entry.RecordCount(), entry.Drain.Depth))
}

// Begin lets queues be drained into the draft. newManifest is called concurrently.
func (s *Source) Begin(draft *archive.Draft, claim *archive.Claim, newManifest func([]manifest.Queue) *manifest.Manifest) {
	s.backup.draft, s.backup.claim, s.backup.newManifest = draft, claim, newManifest
}
