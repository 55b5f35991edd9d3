package event

import "time"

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
