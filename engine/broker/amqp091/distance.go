package amqp091

import (
	"net"
	"sync"
	"sync/atomic"
	"time"
)

// distance is the shortest time in which the broker has answered. Load only ever adds to a time.
type distance struct {
	mu       sync.Mutex
	shortest time.Duration
}

func (d *distance) note(took time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.shortest == 0 || took < d.shortest {
		d.shortest = took
	}
}

// RoundTrip returns the time to the broker and back, or 0 before the first dial.
func (e *Client) RoundTrip() time.Duration {
	e.distance.mu.Lock()
	defer e.distance.mu.Unlock()
	return e.distance.shortest
}

// handshakeTimer times a handshake, in which all that the broker sends answers the last write.
// The time to connect would not do: a tunnel or a load balancer accepts on the broker's behalf.
type handshakeTimer struct {
	net.Conn

	distance *distance
	asked    atomic.Pointer[time.Time]
	stopped  atomic.Bool
}

func (t *handshakeTimer) Write(p []byte) (int, error) {
	if !t.stopped.Load() {
		t.asked.Store(new(time.Now()))
	}
	return t.Conn.Write(p)
}

func (t *handshakeTimer) Read(p []byte) (int, error) {
	n, err := t.Conn.Read(p)
	if asked := t.asked.Swap(nil); asked != nil && n > 0 {
		t.distance.note(time.Since(*asked))
	}
	return n, err
}
