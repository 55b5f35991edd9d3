package journal

import (
	"strconv"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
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
	// These are reused for redelivered messages.
	headers    content.Table
	properties []byte
}

func (a *appender) locked(change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
}

// deliver journals a companion's message, unless the journal has it already.
func (a *appender) deliver(q *queue, s *session, d *amqp091.Delivery) {
	properties, err := content.Parse(d.Properties)
	digest := digestOf(&d.Message, &properties)

	a.mu.Lock()
	defer a.mu.Unlock()
	if q.session != s || a.writer == nil {
		return // The message goes back to the companion.
	}
	isNew := s.admit(&q.state.Tail, d.Redelivered, digest)
	if s.unacknowledged() == s.window/2+1 {
		s.pressed = true
		a.due.Send()
	}
	if !isNew {
		return
	}
	record := d.Message
	// On a first delivery, a counter in the headers comes from the publisher.
	if d.Redelivered && err == nil {
		a.headers = properties.RemoveCounters(a.headers)
		a.properties = properties.Append(a.properties[:0])
		record.Properties = a.properties
	}
	record.Earliest, record.CapturedAt = q.state.ReadTo, a.clock.now()
	a.append(q, &record)

	q.entry.MessageCount++
	q.state.LastArrival = record.CapturedAt
	q.state.Tail.add(digest)
	q.state.Tally.Read++
	q.state.Backlog.add(int64(len(d.Body)))
	s.bytes += int64(len(d.Body))
	if text, expires := properties.Text(content.Expiration); expires {
		ttl, _ := strconv.ParseInt(string(text), 10, 64) // The broker takes nothing but a number.
		q.state.Backlog.addTTL(ttl)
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
