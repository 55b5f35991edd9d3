package restore

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
)

// strideBytes bounds what is unconfirmed to about twice this, so that an
// interrupt does not wait long for large messages.
const strideBytes = 16 << 20

// streamBatchFactor enlarges a stream's batches, as each is a frame that the
// broker handles as a whole.
const streamBatchFactor = 20

// pump moves one queue's records from a feed to a sink, and keeps the
// checkpoint within the sink's window of what has been sent.
type pump struct {
	*worker

	transfer *transfer
	sink     sink
	events   event.Queue
	meter    *event.Meter

	// supervised is for calls to the broker, until release is called.
	supervised context.Context
	release    func()
	// err is why the queue will not be complete.
	err error

	// The counts are of this run.
	sent   atomic.Int64
	saving sync.Mutex
	saved  atomic.Int64
	// strideStart is what had been sent strideSize bytes ago.
	strideStart, strideSize int64
}

// startPump publishes until all is sent or stop ends. The caller then drains
// the pump, so that stopping causes no duplicates, and finishes it.
func (w *worker) startPump(stop context.Context, t *transfer, feed *records.Feed, events event.Queue) (_ *pump, err error) {
	if err := w.claims.Check(t.Target.Vhost); err != nil {
		return nil, err
	}
	if t.Progress.StartedAt.IsZero() {
		t.Progress.StartedAt = time.Now().UTC()
	}
	if err := w.journal.saved.Save(stop, t.Key(), t.Progress); err != nil {
		return nil, err
	}
	p := &pump{worker: w, transfer: t, events: events, meter: events.Meter(event.Published)}
	if p.sink, err = w.openSink(stop, t); err != nil {
		return nil, err
	}
	p.supervised, p.release = p.supervise(stop)
	p.err = p.send(p.supervised, stop, feed)
	return p, nil
}

func (p *pump) send(ctx, stop context.Context, feed *records.Feed) error {
	flush := func() error { return p.sink.Flush(ctx) }
	// A quarter of the window leaves the broker busy while the checkpoint is written.
	batchSize := min(p.batchSize, p.sink.Window()/4)
	if p.transfer.Progress.ViaStreamProtocol && p.limiter == nil {
		batchSize = min(p.batchSize*streamBatchFactor, p.sink.Window()/4)
	}
	for left := p.transfer.Messages - p.transfer.report.Resumed; left > 0; left -= batchSize {
		batchSize = min(batchSize, left)
		if err := p.admit(ctx, stop, batchSize); err != nil {
			return err
		}
		for range batchSize {
			record, err := feed.Next(flush)
			if err != nil {
				return err
			}
			if stop.Err() != nil {
				return context.Cause(stop)
			}
			p.sent.Add(1)
			if err := p.sink.Publish(ctx, record); err != nil {
				p.sent.Add(-1)
				return err
			}
			if err := p.stride(ctx, len(record.Body)); err != nil {
				return err
			}
		}
		if err := flush(); err != nil {
			return err
		}
	}
	return nil
}

// admit waits until the rate limit and the window allow n more messages.
func (p *pump) admit(ctx, stop context.Context, n int64) error {
	if p.limiter != nil {
		if err := p.limiter.WaitN(stop, int(n)); err != nil {
			// The limiter gives up early on a wait that would pass the deadline.
			<-stop.Done()
			return context.Cause(stop)
		}
	}
	window, sent := p.sink.Window(), p.sent.Load()
	if sent+n-p.saved.Load() <= window {
		return nil
	}
	if err := p.sink.Wait(ctx, sent-window*3/4); err != nil {
		return err
	}
	return p.save(ctx)
}

func (p *pump) stride(ctx context.Context, size int) error {
	p.meter.Add(size)
	if p.strideSize += int64(size); p.strideSize < strideBytes {
		return nil
	}
	if err := p.sink.Flush(ctx); err != nil {
		return err
	}
	due := p.strideStart
	p.strideStart, p.strideSize = p.sent.Load(), 0
	return p.sink.Wait(ctx, due)
}

// drain waits for the confirms still due.
func (p *pump) drain(stop context.Context) {
	p.meter.Flush()
	err := p.sink.Flush(p.supervised)
	if err == nil {
		err = p.sink.Wait(p.supervised, p.sent.Load())
	}
	if err != nil && (p.err == nil || wait.EndedBy(stop, p.err)) {
		p.err = err
	}
}

// finish closes the sink, and records and returns the queue's outcome.
func (p *pump) finish() error {
	closeErr := p.sink.Close(p.supervised)
	p.release()
	if p.err != nil && closeErr != nil {
		p.transfer.note("%v", closeErr)
	}
	err := cmp.Or(p.err, closeErr)
	return errors.Join(err, p.conclude(p.supervised, err))
}

// save records what is confirmed by now, if that is more than before.
func (p *pump) save(ctx context.Context) error {
	p.saving.Lock()
	defer p.saving.Unlock()
	if p.sink.Confirmed() == p.saved.Load() {
		return nil
	}
	return p.write(ctx)
}

func (p *pump) write(ctx context.Context) error {
	t, confirmed := p.transfer, p.sink.Confirmed()
	t.Progress.Confirmed = t.report.Resumed + confirmed
	if err := p.journal.saved.Save(ctx, t.Key(), t.Progress); err != nil {
		return err
	}
	if gain := confirmed - p.saved.Swap(confirmed); gain > 0 {
		p.events.Emit(event.Event{Kind: event.Confirmed, Messages: gain})
	}
	return nil
}

// conclude records where the queue ended, and what is in doubt.
func (p *pump) conclude(ctx context.Context, outcome error) error {
	if errors.Is(outcome, amqp091.ErrUnroutable) || errors.Is(outcome, amqp091.ErrRejected) {
		p.events.Emit(event.Event{Kind: event.Rejected, Messages: 1})
	}
	if doubtful := p.sent.Load() - p.sink.Confirmed(); doubtful > 0 {
		p.transfer.note("%d sent but not confirmed, which a resumed run sends again", doubtful)
	}
	p.transfer.Progress.Done = outcome == nil
	return p.write(ctx)
}
