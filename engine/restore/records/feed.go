package records

import (
	"context"
	"errors"
	"fmt"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Feed yields a queue's selected records. It fetches and verifies the next
// segment while the one before is read.
type Feed struct {
	selects func(*message.Message) bool
	fetched <-chan fetched
	cancel  context.CancelFunc

	current fetched
	// skip is how many selected records come before the first one wanted.
	skip int64
}

type fetched struct {
	reader   *segment.Reader
	filtered bool
	err      error
}

// NewFeed starts fetching at the queue's record number from.
func (s Source) NewFeed(ctx context.Context, q *plan.Queue, from int64) *Feed {
	parts := q.Parts
	for len(parts) > 0 && from >= parts[0].Selected.Messages {
		from -= parts[0].Selected.Messages
		parts = parts[1:]
	}
	ctx, cancel := context.WithCancel(ctx)
	ready := make(chan fetched)
	go func() {
		defer close(ready)
		for _, p := range parts {
			reader, err := s.backup.OpenSegment(ctx, p.Segment, s.spoolDir)
			ready <- fetched{reader: reader, filtered: p.Filtered, err: err}
			if err != nil {
				return
			}
		}
	}()
	return &Feed{selects: s.selector(q), fetched: ready, cancel: cancel, skip: from}
}

// Next returns a record that is valid until the next call. Before it waits for
// storage, it calls idle, unless that is nil.
func (f *Feed) Next(idle func() error) (*message.Message, error) {
	for {
		if f.current.reader == nil {
			if err := f.advance(idle); err != nil {
				return nil, err
			}
		}
		record, err := f.current.reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			f.current.close()
		case err != nil:
			return nil, err
		case f.current.filtered && !f.selects(record):
		case f.skip > 0:
			f.skip--
		default:
			return record, nil
		}
	}
}

func (f *Feed) advance(idle func() error) error {
	if idle != nil {
		if err := idle(); err != nil {
			return err
		}
	}
	next, more := <-f.fetched
	switch {
	case !more:
		return fmt.Errorf("the backup's segments hold fewer messages than its manifest says (%w). Validate the backup, and restore another if it is damaged", io.ErrUnexpectedEOF)
	case next.err != nil:
		return next.err
	}
	f.current = next
	return nil
}

// Close stops fetching.
func (f *Feed) Close() {
	f.cancel()
	f.current.close()
	for unread := range f.fetched {
		unread.close()
	}
}

func (f *fetched) close() {
	if f.reader != nil {
		_ = f.reader.Close() // The segment was only read.
		f.reader = nil
	}
}
