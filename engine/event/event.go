// Package event is how a running job tells a front end what it is doing.
package event

import (
	"log/slog"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Kind says what happened, and so which fields of an [Event] are set.
type Kind string

// The kinds of event. Counts are increments unless the comment says otherwise.
const (
	// QueueStarted has the expected total in Messages, or 0 if it is unknown.
	QueueStarted Kind = "queue_started"
	// Read has Messages and Bytes taken from the source.
	Read Kind = "read"
	// SegmentStored has the segment's Messages and stored Bytes.
	SegmentStored Kind = "segment_stored"
	// Released has how long the queue's messages were hidden in Duration.
	Released Kind = "released"
	// StreamLag has how far a followed stream's end is ahead in Messages.
	StreamLag Kind = "stream_lag"
	// Journaled has the Messages that a commit stored, and in Time up to when the queue's journal is whole but for its gaps.
	Journaled Kind = "journaled"
	// JournalLag has how many Messages wait in a queue's companion.
	JournalLag Kind = "journal_lag"
	// JournalGap has a new gap's reason code in Text.
	JournalGap Kind = "journal_gap"
	// JournalEnded takes the place of Journaled once the queue is deleted.
	JournalEnded Kind = "journal_ended"
	// Published has Messages and Bytes sent to the target.
	Published Kind = "published"
	// Confirmed has the Messages that the target has confirmed.
	Confirmed Kind = "confirmed"
	// Rejected has the Messages that the target returned or refused.
	Rejected Kind = "rejected"
	// QueueFinished ends a queue; Text has the cause if the queue is incomplete.
	QueueFinished Kind = "queue_finished"
	// DefinitionsWritten has the Definitions that the target has accepted. It names no queue.
	DefinitionsWritten Kind = "definitions_written"
)

// Event is one step of progress.
type Event struct {
	Kind        Kind             `json:"kind"`
	Vhost       string           `json:"vhost"`
	Queue       string           `json:"queue"`
	QueueType   config.QueueType `json:"queue_type"`
	Messages    int64            `json:"messages,omitempty"`
	Bytes       int64            `json:"bytes,omitempty"`
	Definitions int              `json:"definitions,omitempty"`
	Duration    time.Duration    `json:"duration,omitempty"`
	Text        string           `json:"text,omitempty"`
	// Time is in milliseconds since the epoch.
	Time int64 `json:"time,omitempty"`
}

// Observer receives a job's logs and events, from many goroutines. The zero
// value discards both.
type Observer struct {
	Logger *slog.Logger
	// OnEvent must not block: the job may be holding messages.
	OnEvent func(Event)
}

// Log returns the logger to write to.
func (o Observer) Log() *slog.Logger {
	if o.Logger == nil {
		return slog.New(slog.DiscardHandler)
	}
	return o.Logger
}

// Emit sends an event.
func (o Observer) Emit(e Event) {
	if o.OnEvent != nil {
		o.OnEvent(e)
	}
}

// Queue returns a reporter of one queue's events.
func (o Observer) Queue(vhost, name string, queueType config.QueueType) Queue {
	return Queue{observer: o, vhost: vhost, name: name, queueType: queueType}
}

// Queue reports on one queue.
type Queue struct {
	observer    Observer
	vhost, name string
	queueType   config.QueueType
}

// Emit sends e under the queue's name.
func (q Queue) Emit(e Event) {
	e.Vhost, e.Queue, e.QueueType = q.vhost, q.name, q.queueType
	q.observer.Emit(e)
}

// Log returns a logger that names the queue.
func (q Queue) Log() *slog.Logger {
	return q.observer.Log().With("vhost", q.vhost, "queue", q.name)
}

const (
	meterInterval = 100 * time.Millisecond
	// Reading the clock for every small message would show in a profile.
	meterClockEvery = 64
	meterLargeBytes = 16 << 10
)

// Meter turns a count per message into a few events a second. It is for one
// goroutine.
type Meter struct {
	queue   Queue
	pending Event
	sent    time.Time
}

// Meter returns a meter that emits events of the given kind.
func (q Queue) Meter(kind Kind) *Meter {
	return &Meter{queue: q, pending: Event{Kind: kind}}
}

// Add counts one message of the given size.
func (m *Meter) Add(size int) {
	m.pending.Messages++
	m.pending.Bytes += int64(size)
	checkClock := m.pending.Messages%meterClockEvery == 1 || size >= meterLargeBytes
	if checkClock && time.Since(m.sent) >= meterInterval {
		m.Flush()
	}
}

// Flush emits what has been counted.
func (m *Meter) Flush() {
	if m.pending.Messages > 0 {
		m.queue.Emit(m.pending)
		m.pending, m.sent = Event{Kind: m.pending.Kind}, time.Now()
	}
}
