// Package capture has what a backup and its sources share: the task that a source
// is given, the record that it returns, and what its errors mean for the backup.
package capture

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Draft is the unfinished backup to which a source writes messages.
type Draft interface {
	NewQueueWriter(ctx context.Context, vhost, name string, options segment.WriterOptions) *segment.Writer
	Discard(ctx context.Context, segments []manifest.Segment) error
}

// Task is one queue for a source to capture.
type Task struct {
	Queue discover.Queue
	Draft Draft
	// Earlier has the segments that are stored already. A source that can, continues after them.
	Earlier manifest.Queue
	// OnProgress is called after each stored segment, by a source that can continue from that entry.
	OnProgress func(ctx context.Context, entry manifest.Queue) error
	// FreeSlot lets the next queue be read, while this one only uploads or waits. FreeVhost says
	// that this queue's messages will not be held again. A source may call each any number of times.
	FreeSlot, FreeVhost func()
}

// Record is a captured queue. A checkpoint stores it as JSON.
type Record struct {
	manifest.Queue

	// Account is set while the queue's totals have yet to be reconciled.
	Account *Account `json:"account,omitempty"`
}

// Counts are what a dry run learns of a queue. A count that the broker does not give is nil.
type Counts struct{ Messages, Unacknowledged *int64 }

// Settings are the parts of a job that say how to read.
type Settings struct {
	config.Backup

	MinMessages int64
	// OutageTimeout is how long a broker or a queue may take to come back.
	OutageTimeout time.Duration
}

// ReportStored tells the front end of a stored segment.
func ReportStored(q discover.Queue, stored manifest.Segment) {
	q.Events.Emit(event.Event{Kind: event.SegmentStored, Messages: stored.RecordCount, Bytes: stored.SizeBytes})
}

// ReportFinished tells the front end that the queue's entry is in the backup.
func ReportFinished(q discover.Queue, entry manifest.Queue) {
	finished := event.Event{Kind: event.QueueFinished}
	if entry.Status.FallsShort() {
		finished.Text = entry.Reason
		q.Events.Log().Info("the queue was not captured completely", "reason", entry.Reason)
	}
	q.Events.Emit(finished)
}

// Warnings are what the user should know about a backup. They are safe for concurrent use.
type Warnings struct {
	Log   *slog.Logger
	texts sync.Map
}

// Add keeps a warning for the manifest, and logs it the first time.
func (w *Warnings) Add(text string) {
	if _, known := w.texts.LoadOrStore(text, true); !known {
		w.Log.Warn(text)
	}
}

// AddAbout adds a warning about one queue.
func (w *Warnings) AddAbout(q discover.Queue, text string) {
	w.Add(fmt.Sprintf("queue %q in vhost %q: %s", q.Name, q.Vhost, text))
}

// Keep adds the warnings that an earlier run has logged.
func (w *Warnings) Keep(texts []string) {
	for _, text := range texts {
		w.texts.Store(text, true)
	}
}

// Sorted returns every warning.
func (w *Warnings) Sorted() (texts []string) {
	for text := range w.texts.Range {
		texts = append(texts, text.(string)) // Nothing else is stored.
	}
	slices.Sort(texts)
	return texts
}

// QueueMessage returns a message that AMQP 0-9-1 delivered, as a backup stores it.
func QueueMessage(m *message.Message, capturedAt int64) *message.Message {
	return &message.Message{
		Kind: message.FromQueue, CapturedAt: capturedAt,
		Exchange: m.Exchange, RoutingKey: m.RoutingKey, Properties: m.Properties, Body: m.Body,
	}
}
