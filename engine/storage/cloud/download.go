package cloud

import (
	"context"
	"errors"
	"io"
	"io/fs"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

var errChanged = errors.New("the object changed while it was being read. Try again")

// Open implements [storage.Store]. A broken download resumes where it stopped.
func (s *Store) Open(ctx context.Context, key string) (io.ReadCloser, error) {
	d := &download{ctx: ctx, store: s, key: key}
	var err error
	if d.object, err = d.connect(); err != nil {
		return nil, storage.Failure(s, "read", key, err)
	}
	return storage.ReadUntil(ctx, d), nil
}

type download struct {
	ctx    context.Context // Read takes none.
	store  *Store
	key    string
	object Info
	offset int64
	err    error

	body io.ReadCloser
	// broken returns why the present connection failed, and cancel ends it.
	broken func() error
	cancel context.CancelCauseFunc
}

func (d *download) connect() (info Info, err error) {
	err = d.store.onObject(d.ctx, d.key, func(name string) (err error) {
		ctx, cancel := withCancelOnBreak(d.ctx)
		body, opened, err := d.store.driver.Download(ctx, name, d.offset)
		if err != nil {
			cancel(err)
			return err
		}
		info, d.body, d.cancel, d.broken = opened, body, cancel, func() error { return context.Cause(ctx) }
		return nil
	})
	return info, err
}

func (d *download) Read(p []byte) (int, error) {
	// Each call has attempts of its own, so any progress resets their count.
	attempts := backoff{store: d.store}
	for d.err == nil {
		n, err := d.body.Read(p)
		d.offset += int64(n)
		switch {
		case err == nil:
			return n, nil
		case errors.Is(err, io.EOF) && d.offset >= d.object.Size:
			d.err = io.EOF
		case d.offset == d.object.Size && d.broken() == nil: // The SDK found a wrong checksum.
			d.err = storage.Failure(d.store, "read", d.key, withoutURL(err))
		default:
			d.err = storage.Failure(d.store, "read", d.key, d.resume(&attempts, err))
		}
		if n > 0 {
			return n, nil
		}
	}
	return 0, d.err
}

func (d *download) resume(attempts *backoff, failure error) error {
	if cause := d.broken(); cause != nil {
		failure = cause
	}
	if errors.Is(failure, io.EOF) {
		failure = io.ErrUnexpectedEOF
	}
	d.disconnect()
	if err := attempts.wait(d.ctx, failure); err != nil {
		return err
	}
	rest, err := d.connect()
	if err == nil && (rest.Version != d.object.Version || rest.Size != d.object.Size-d.offset) {
		return errChanged
	}
	return err
}

func (d *download) disconnect() {
	if d.body != nil {
		_ = d.body.Close() // Nothing that was read depends on it.
		d.cancel(nil)
		d.body = nil
	}
}

func (d *download) Close() error {
	d.disconnect()
	d.err = fs.ErrClosed
	return nil
}
