package stream

import (
	"errors"
	"net"
	"os"
	"time"
)

// backlogPoll is how often a socket that raises no wake-ups is looked at.
const backlogPoll = time.Millisecond

// socket fails a read when the broker has been silent for too long. Time that
// the caller spends between reads does not count.
type socket struct {
	*net.TCPConn

	// lookEvery is the longest that one wait for bytes lasts.
	lookEvery time.Duration
}

func (s *socket) Read(p []byte) (int, error) {
	for began := time.Now(); ; {
		if err := s.SetReadDeadline(time.Now().Add(s.lookEvery)); err != nil {
			return 0, err
		}
		n, err := s.TCPConn.Read(p)
		if !errors.Is(err, os.ErrDeadlineExceeded) || time.Since(began) >= silenceLimit {
			return n, err
		}
	}
}

// expectBacklog stops each packet from waking a thread, and makes room, as far as
// the system allows, for all that a nearby broker has credit to send. Followed
// streams go without: they may be thousands, and are mostly idle.
func (s *socket) expectBacklog() {
	if wakeOnlyAt(s.TCPConn, 2*nearbyBytes) == nil {
		s.lookEvery = backlogPoll
	}
}
