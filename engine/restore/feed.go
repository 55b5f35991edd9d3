package restore

import (
	"context"
	"errors"
	"fmt"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

// feed yields a transfer's selected records. It fetches and verifies the next
// segment while the one before is read.
type feed struct {
	window  archive.Window
	fetched <-chan fetched
	cancel  context.CancelFunc

	current fetched
	// skip is how many selected records come before the first one wanted.
	skip int64
}

type fetched struct {
	reader    *archive.SegmentReader
	straddles bool
	err       error
}

// newFeed starts fetching at the transfer's record number from.
func (r *restore) newFeed(ctx context.Context, t *transfer, from int64) *feed {
	parts := t.parts
	for len(parts) > 0 && from >= parts[0].messages {
		from -= parts[0].messages
		parts = parts[1:]
	}
	ctx, cancel := context.WithCancel(ctx)
	ready := make(chan fetched)
	go func() {
		defer close(ready)
		for _, p := range parts {
			reader, err := r.backup.OpenSegment(ctx, p.Segment, r.settings.SpoolDir)
			ready <- fetched{reader: reader, straddles: p.straddles, err: err}
			if err != nil {
				return
			}
		}
	}()
	return &feed{window: r.window, fetched: ready, cancel: cancel, skip: from}
}

// next returns a record that is valid until the next call. Before it waits for
// storage, it calls idle.
func (f *feed) next(idle func() error) (*archive.Record, error) {
	for {
		if f.current.reader == nil {
			if err := idle(); err != nil {
				return nil, err
			}
			if err := f.advance(); err != nil {
				return nil, err
			}
		}
		record, err := f.current.reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			f.current.close()
		case err != nil:
			return nil, err
		case f.current.straddles && !f.window.Contains(record):
		case f.skip > 0:
			f.skip--
		default:
			return record, nil
		}
	}
}

func (f *feed) advance() error {
	next, more := <-f.fetched
	switch {
	case !more:
		return fmt.Errorf("the segments hold fewer messages than the manifest says: %w", io.ErrUnexpectedEOF)
	case next.err != nil:
		return next.err
	}
	f.current = next
	return nil
}

func (f *feed) close() {
	f.cancel()
	f.current.close()
	for unread := range f.fetched {
		unread.close()
	}
}

func (f *fetched) close() {
	if f.reader != nil {
		_ = f.reader.Close() // It was only read.
		f.reader = nil
	}
}
