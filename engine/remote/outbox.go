package remote

import (
	"bytes"
	"encoding/json"
	"io"
	"sync"
)

// outbox writes messages in order without ever blocking a sender, because a
// job that holds a queue's messages must not wait for a slow reader.
type outbox struct {
	mu      sync.Mutex
	changed sync.Cond
	pending []message
	closed  bool
	drained chan error
}

func newOutbox(w io.Writer) *outbox {
	o := &outbox{drained: make(chan error, 1)}
	o.changed.L = &o.mu
	go func() { o.drained <- o.drain(json.NewEncoder(w)) }()
	return o
}

func (o *outbox) send(m message) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.pending = append(o.pending, m)
	o.changed.Signal()
}

// Write sends one log record.
func (o *outbox) Write(record []byte) (int, error) {
	o.send(message{Log: bytes.Clone(record)})
	return len(record), nil
}

// close waits until every message has been written.
func (o *outbox) close() error {
	o.mu.Lock()
	o.closed = true
	o.changed.Signal()
	o.mu.Unlock()
	return <-o.drained
}

// drain goes on taking messages after a failed write, so that none pile up.
func (o *outbox) drain(encoder *json.Encoder) (err error) {
	for batch := o.take(); len(batch) > 0; batch = o.take() {
		for _, m := range batch {
			if err == nil {
				err = encoder.Encode(m)
			}
		}
	}
	return err
}

// take waits for messages, and returns none once the outbox is closed and empty.
func (o *outbox) take() []message {
	o.mu.Lock()
	defer o.mu.Unlock()
	for len(o.pending) == 0 && !o.closed {
		o.changed.Wait()
	}
	batch := o.pending
	o.pending = nil
	return batch
}
