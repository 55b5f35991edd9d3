package event

import (
	"context"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// Progress adds up a job's events. It keeps only the queues in progress, so it
// stays small on a broker with thousands of queues. The zero value is ready.
type Progress struct {
	mu     sync.Mutex
	totals Totals
	active []QueueProgress
}

// Totals says how far a job is.
type Totals struct {
	// Started is when the first queue started. It is zero until then.
	Started                      time.Time
	ActiveQueues, FinishedQueues int
	Messages                     int64
	Definitions                  int
	// Journaled counts the arrivals that are stored, since JournalStarted. That is zero without a journal.
	Journaled      int64
	JournalStarted time.Time
}

// QueueProgress says how far one queue is.
type QueueProgress struct {
	Vhost, Name string
	Done, Total int64
	Started     time.Time
	Released    bool
}

// Observe counts an event.
func (p *Progress) Observe(e Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	sameQueue := func(q QueueProgress) bool { return q.Name == e.Queue && q.Vhost == e.Vhost }
	queue := new(QueueProgress)
	if i := slices.IndexFunc(p.active, sameQueue); i >= 0 {
		queue = &p.active[i]
	}
	switch e.Kind {
	case QueueStarted:
		if p.totals.Started.IsZero() {
			p.totals.Started = time.Now()
		}
		p.active = append(slices.DeleteFunc(p.active, sameQueue), QueueProgress{Vhost: e.Vhost, Name: e.Queue, Total: e.Messages, Started: time.Now()})
	case QueueFinished:
		p.active = slices.DeleteFunc(p.active, sameQueue)
		p.totals.FinishedQueues++
	case DefinitionsWritten:
		p.totals.Definitions += e.Definitions
	case Read, Confirmed:
		queue.Done += e.Messages
		p.totals.Messages += e.Messages
	case Journaled:
		if p.totals.JournalStarted.IsZero() {
			p.totals.JournalStarted = time.Now()
		}
		p.totals.Journaled += e.Messages
	case Released:
		queue.Released = true
	}
	p.totals.ActiveQueues = len(p.active)
}

// Totals returns the totals so far.
func (p *Progress) Totals() Totals {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.totals
}

// Active returns the queues in progress, oldest first.
func (p *Progress) Active() []QueueProgress {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.active)
}

// Report calls show after each interval, until ctx ends.
func (p *Progress) Report(ctx context.Context, interval time.Duration, show func(Totals)) {
	for wait.For(ctx, interval) == nil {
		show(p.Totals())
	}
}
