// Package queue captures classic and quorum queues. It holds a queue's messages
// unacknowledged, writes them to the spool, and returns them all. It takes no
// message until [safety.Decide] agrees, there is room, and the attempt is in the ledger.
package queue

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// Each read that is cut off costs a quorum queue's messages a delivery.
	maxReads = 3
	// returnTimeout is how long the broker may hold a dead reader's messages: three
	// missed heartbeats, or from 4.3 a minute after the reader's node was lost.
	returnTimeout = 90 * time.Second
	// A queue whose spool is no larger lets the next queue be read while it uploads.
	smallSpool = 1 << 20
)

// Source captures the queues of one broker. It is safe for concurrent use.
type Source struct {
	broker    *discover.Broker
	settings  capture.Settings
	warnings  *capture.Warnings
	locks     *Locks
	inspector *inspector
	changes   changeDetector
	protocols *discover.Protocols
	memory    *memoryBudget
	// spool is an empty share, which each queue copies.
	spool spoolShare
	// checkStorage is called before a read that costs a delivery.
	checkStorage func() error
	// outageTimedOut means that a queue has stayed down. A lost node may have a
	// thousand more queues, and the job cannot wait for each.
	outageTimedOut atomic.Bool
}

// NewSource makes no request. checkStorage must fail if the backup's storage cannot be written.
func NewSource(b *discover.Broker, locks *Locks, earlier EarlierBackups, protocols *discover.Protocols,
	settings capture.Settings, warnings *capture.Warnings, checkStorage func() error,
) (*Source, error) {
	spoolBytes, err := spool.Room(settings.SpoolDir)
	return &Source{
		broker: b, settings: settings, warnings: warnings, locks: locks, protocols: protocols, checkStorage: checkStorage,
		inspector: &inspector{client: b.Client.Management, catalog: b.Catalog, settings: settings},
		changes:   changeDetector{client: b.Client.Management, earlier: earlier},
		memory:    newMemoryBudget(b.Client.Management, settings.MaxHeldBytes, settings.Shards),
		spool:     spoolShare{total: spoolBytes, budget: semaphore.NewWeighted(spoolBytes)},
	}, err
}

// checkReadable fails for a queue that is never read, whatever its state.
func checkReadable(q discover.Queue) error {
	switch {
	case q.Exclusive:
		return reason.Exclusive.Because("the queue is exclusive: only its own connection can read it, and it ends with that connection")
	case len(q.Name) > content.MaxText || strings.ContainsAny(q.Name, "\r\n"):
		return reason.UnusableName.Because("AMQP 0-9-1 cannot name a queue with a line break or more than %d bytes. "+
			"Move the messages to another queue, or leave this queue out with source.queues.exclude", content.MaxText)
	case q.Type != config.Classic && q.Type != config.Quorum:
		return reason.UnknownType.Because("no safe way is known to read a queue of type %q. Leave that type out with source.queues.types", q.Type)
	default:
		return nil
	}
}

// Preview counts the queue's messages, and returns the error that would keep it from being read.
func (s *Source) Preview(ctx context.Context, q discover.Queue) (counts capture.Counts, err error) {
	if err := checkReadable(q); err != nil {
		return counts, err
	}
	err = s.broker.Pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) error {
		access, err := s.locks.preview(ctx, conn, q.Vhost)
		if err != nil {
			return err
		}
		facts, err := s.inspector.inspect(ctx, conn, q, access)
		if err != nil {
			return err
		}
		choice := protocolChoice{wanted: s.protocols.WantsAMQP10(ctx, q)}
		facts.AMQP10 = choice.useAMQP10()
		counts = capture.Counts{Messages: new(facts.State.Ready), Unacknowledged: facts.unacknowledged(), Protocol: manifest.QueueProtocol(facts.AMQP10)}
		if method := safety.Decide(facts.Facts).Method; !facts.isEmpty() {
			counts.Protocol, counts.Shortfall = manifest.QueueProtocol(method.AMQP10), choice.shortfall(method)
		}
		if stored := s.changes.findUnchanged(ctx, q, facts); stored != nil && stored.CheckReusable(ctx) == nil {
			counts.UnchangedSince = readBy(stored)
			return nil
		}
		return s.previewRead(ctx, q, facts)
	})
	return counts, err
}

// previewRead gives the decision the memory that is free now, where a real run would wait for more.
func (s *Source) previewRead(ctx context.Context, q discover.Queue, facts *queueFacts) error {
	verdict, _, err := facts.decide()
	if err != nil || facts.isEmpty() {
		return err
	}
	if !facts.Forced {
		room, err := s.memory.headroomFor(ctx, verdict.MemoryCost)
		if err != nil {
			return err
		}
		facts.Headroom = &room
	}
	if _, _, err := facts.decide(); err != nil {
		return err
	}
	after := facts.Attempted(facts.turnover())
	if warning, due := facts.UsageWarning(after); due {
		s.warnings.AddForecast(q, warning)
	} else if forecast, applies := facts.UsageForecast(after); applies && facts.isParked() {
		// Only reads can show that the messages stay, but a dry run is where people look for such queues.
		s.warnings.NoteAbout(q, "it has no consumer, so it may be parked, and "+forecast)
	}
	return nil
}

// Capture reads the queue, as often as it takes. Even with an error, the record has the effects of the reads.
func (s *Source) Capture(ctx context.Context, task capture.Task) (record capture.Record, err error) {
	admission := &admission{queue: task.Queue, inspector: s.inspector, changes: s.changes, draft: task.Draft, memory: s.memory, spool: s.spool}
	defer admission.spool.release()
	var past history
	var read *reading
	if err = checkReadable(task.Queue); err == nil {
		admission.protocol.wanted = s.protocols.WantsAMQP10(ctx, task.Queue)
		read, err = s.readWithRetries(ctx, task.Draft, admission, &past)
	}
	task.FreeVhost()

	if err == nil {
		if read.bytes <= smallSpool {
			task.FreeSlot()
		}
		record, err = read.store()
	} else if entry, short := capture.Shortfall(admission.queue, err); short {
		if admission.protocol.wanted {
			entry.Protocol = manifest.OverAMQP10 // The next backup starts with that.
		}
		record.Queue, err = entry, nil
	}
	record.HoldMillis, record.RepublishedMessages, record.Effects = past.held.Milliseconds(), past.republished, past.allEffects()
	return record, err
}

// readWithRetries reads again after an outage, and at once after a read that ran over its estimate or needs the other protocol.
func (s *Source) readWithRetries(ctx context.Context, draft *archive.Draft, a *admission, past *history) (read *reading, _ error) {
	var queueIsDown bool
	retries := func(err error) bool {
		hopeless := queueIsDown && past.reads == 0 && s.outageTimedOut.Load()
		return capture.IsTransient(err) && past.reads < maxReads && !hopeless
	}
	err := capture.Retry(ctx, a.queue.Events.Log(), s.settings.OutageTimeout, retries, func() (_ bool, err error) {
		for readsBefore := past.reads; ; {
			read, queueIsDown, err = s.attempt(ctx, draft, a, past)
			if again := errors.Is(err, errReadAgain) || errors.Is(err, errOverEstimate) && past.reads < maxReads && ctx.Err() == nil; !again {
				return past.reads > readsBefore, err
			}
		}
	})
	switch {
	case errors.Is(err, errOverEstimate):
		return nil, reason.BrokerMemory.Because("%v. Raise vm_memory_high_watermark or backup.max_held_bytes, "+
			"or name the queue in backup.force_queues to accept the risk", err)
	case ctx.Err() != nil, !capture.IsTransient(err):
		return read, err
	case queueIsDown:
		s.outageTimedOut.Store(true)
		return nil, err
	default:
		return nil, capture.BrokerLost(err)
	}
}

// attempt reports queueIsDown if the broker answered, and the queue or its vhost is unavailable.
func (s *Source) attempt(ctx context.Context, draft *archive.Draft, a *admission, past *history) (read *reading, queueIsDown bool, _ error) {
	answered := false
	access, err := s.locks.acquire(ctx, a.queue.Vhost)
	if err == nil {
		err = s.broker.Pool.Use(ctx, a.queue.Vhost, func(conn *amqp091.Conn) error {
			answered = true
			if err := past.awaitReturn(ctx, conn); err != nil {
				return err
			}
			permit, err := a.admit(ctx, conn, access)
			if err != nil {
				return err
			}
			read = &reading{
				permit: permit, queue: a.queue, admission: a, history: past, draft: draft,
				inspector: s.inspector, warnings: s.warnings, checkStorage: s.checkStorage,
			}
			return read.run(ctx, conn)
		})
	}
	if !answered {
		answered, err = amqp091.IsVhostRefusal(err), capture.AsOutage(err)
	}
	return read, answered && errors.Is(err, broker.ErrUnavailable), err
}
