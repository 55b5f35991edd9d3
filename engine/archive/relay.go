package archive

import (
	"io"
	"sync"
	"time"
)

const (
	// pieceBytes is a huge page, and a multiple of any sector, as direct writes need.
	pieceBytes = 2 << 20
	// relaysAtOnce bounds their memory. A few keep any disk busy.
	relaysAtOnce = 4
)

// relay passes bytes on in whole pieces, from another goroutine, so that
// hashing one piece need not wait for the disk to take the last.
type relay struct {
	out io.Writer
	// onWait hears how long the relay was held up by out.
	onWait          func(time.Duration)
	filling, passed []byte
	// outcome is that of the write under way, and nil if there is none.
	outcome chan error
}

var relays = sync.Pool{New: func() any { return &relay{filling: newPiece(), passed: newPiece()} }}

// startRelay returns a relay to out. The caller ends it.
func startRelay(out io.Writer, onWait func(time.Duration)) *relay {
	r := relays.Get().(*relay)
	r.out, r.onWait, r.filling = out, onWait, r.filling[:0]
	return r
}

// end drops what has not been flushed, and returns when out is no longer in use.
func (r *relay) end() {
	_ = r.await()
	r.out, r.onWait = nil, nil
	relays.Put(r)
}

func (r *relay) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), pieceBytes-len(r.filling))
		if r.filling, rest = append(r.filling, rest[:n]...), rest[n:]; len(r.filling) < pieceBytes {
			break
		}
		if err := r.pass(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// flush returns when out has every byte.
func (r *relay) flush() error {
	if err := r.pass(); err != nil {
		return err
	}
	return r.await()
}

func (r *relay) pass() error {
	began := time.Now()
	if err := r.await(); err != nil {
		return err
	}
	r.onWait(time.Since(began))

	r.filling, r.passed, r.outcome = r.passed[:0], r.filling, make(chan error, 1)
	go func(piece []byte, outcome chan<- error) {
		_, err := r.out.Write(piece)
		outcome <- err
	}(r.passed, r.outcome)
	return nil
}

// await returns when no write is under way.
func (r *relay) await() (err error) {
	if r.outcome != nil {
		err, r.outcome = <-r.outcome, nil
	}
	return err
}
