package journal

import (
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// commitBytes is how much may be appended before a commit is due, whatever the time.
const commitBytes = 64 << 20

// appender puts the records of all queues into one writer. Its lock guards the queues too,
// so that a commit describes exactly what its segments hold.
type appender struct {
	clock clock
	// due asks for a commit before its time.
	due wait.Signal

	mu     sync.Mutex
	queues []*queue
	// writer is nil after the last commit.
	writer *segment.Writer
	// records and their bodies' bytes are counted since the last commit.
	records, bytes int64
}

func (a *appender) locked(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// deliver journals a companion's message, unless the journal has it already.
func (a *appender) deliver(q *queue, s *session, d *delivery) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if q.session != s || a.writer == nil {
		return // The message goes back to the companion.
	}
	isNew := s.admit(&q.state.Tail, d.redelivered, d.digest)
	if s.unacknowledged() == s.window/2+1 {
		s.pressed = true
		a.due.Send()
	}
	if !isNew {
		return
	}
	record := &d.record
	record.Earliest, record.CapturedAt = q.state.ReadTo, a.clock.now()
	a.append(q, record)

	q.entry.MessageCount++
	q.state.LastArrival = record.CapturedAt
	q.state.Tail.add(d.digest)
	q.state.Tally.add(d.isDeadLetter)
	q.state.Backlog.add(d.size)
	s.bytes += d.size
	if d.expires {
		q.state.Backlog.addTTL(d.ttl)
	}
}

// append needs the lock.
func (a *appender) append(q *queue, record *message.Message) {
	if a.writer == nil {
		return
	}
	record.Queue = q.number
	a.records, a.bytes = a.records+1, a.bytes+int64(len(record.Body))
	// A writer keeps its error for the commit, which then acknowledges nothing.
	if err := a.writer.Append(record); err != nil || a.bytes >= commitBytes {
		a.due.Send()
	}
}
