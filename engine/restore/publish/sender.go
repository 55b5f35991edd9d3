package publish

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"golang.org/x/time/rate"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	// After each flushBytes, a sender waits for the confirms of the flushBytes
	// before them, so that an interrupt does not wait long for large messages.
	flushBytes = 16 << 20
	// batchesPerSecond keeps a rate limit smooth.
	batchesPerSecond = 10
)

// rateLimit is shared by all workers.
type rateLimit struct {
	// limiter is nil if there is no limit.
	limiter   *rate.Limiter
	batchSize int64
}

func newRateLimit(settings config.Restore) rateLimit {
	perSecond := settings.RateLimitMessagesPerSec
	if perSecond <= 0 {
		return rateLimit{batchSize: int64(settings.ProduceBatchSize)}
	}
	batchSize := min(settings.ProduceBatchSize, max(1, perSecond/batchesPerSecond))
	return rateLimit{limiter: rate.NewLimiter(rate.Limit(perSecond), batchSize), batchSize: int64(batchSize)}
}

func (l rateLimit) wait(ctx context.Context, n int64) error {
	if l.limiter == nil || l.limiter.WaitN(ctx, int(n)) == nil {
		return nil
	}
	// The limiter gives up early on a wait that would pass the deadline.
	<-ctx.Done()
	return context.Cause(ctx)
}

// sender moves one queue's messages from a feed to a sink. After send, the caller must
// call awaitConfirms, so that stopping causes no duplicates, and then finish.
type sender struct {
	queue   *Result
	sink    sink
	tracker *tracker
	limit   rateLimit
	events  event.Queue
	meter   *event.Meter

	// brokerCtx is the watchdog's context for calls to the broker.
	brokerCtx    context.Context
	stopWatchdog func()
	// err is why the queue will not be complete.
	err error
	// publishFailed means that one message which is not counted as sent may have reached the broker.
	publishFailed bool
	// sentAtFlush messages had been sent bytesSinceFlush bytes ago.
	sentAtFlush, bytesSinceFlush int64
}

// send publishes until all is sent or stop ends.
func (s *sender) send(stop context.Context, feed *records.Feed) error {
	flush := func() error { return s.sink.Flush(s.brokerCtx) }
	window, batchFactor := s.sink.Limits()
	if s.limit.limiter != nil {
		batchFactor = 1
	}
	// With a quarter of the window, the broker stays busy while the checkpoint is written.
	batchSize := min(s.limit.batchSize*batchFactor, window/4)
	for left := s.queue.Remaining(); left > 0; left -= batchSize {
		batchSize = min(batchSize, left)
		if err := s.limit.wait(stop, batchSize); err != nil {
			return err
		}
		if err := s.tracker.makeRoom(s.brokerCtx, batchSize, window); err != nil {
			return err
		}
		for range batchSize {
			if err := s.sendNext(stop, feed, flush); err != nil {
				return err
			}
		}
		if err := flush(); err != nil {
			return err
		}
	}
	return nil
}

func (s *sender) sendNext(stop context.Context, feed *records.Feed, flush func() error) error {
	m, err := feed.Next(flush)
	if err != nil {
		return err
	}
	if stop.Err() != nil {
		return context.Cause(stop)
	}
	sent := s.tracker.sent.Add(1)
	if err := s.sink.Publish(s.brokerCtx, m); err != nil {
		s.tracker.sent.Add(-1)
		s.publishFailed = true
		return err
	}
	s.meter.Add(len(m.Body))
	if s.bytesSinceFlush += int64(len(m.Body)); s.bytesSinceFlush < flushBytes {
		return nil
	}
	if err := flush(); err != nil {
		return err
	}
	due := s.sentAtFlush
	s.sentAtFlush, s.bytesSinceFlush = sent, 0
	return s.sink.Wait(s.brokerCtx, due)
}

func (s *sender) awaitConfirms(stop context.Context) {
	s.meter.Flush()
	err := s.sink.Flush(s.brokerCtx)
	if err == nil {
		err = s.sink.Wait(s.brokerCtx, s.tracker.sent.Load())
	}
	if err != nil && (s.err == nil || wait.EndedBy(stop, s.err)) {
		s.err = err
	}
}

// finish closes the sink, records where the queue ended, and returns its outcome.
func (s *sender) finish() error {
	closeErr := s.sink.Close(s.brokerCtx)
	s.stopWatchdog()
	if s.err != nil && closeErr != nil {
		s.queue.Report.Note(closeErr.Error())
	}
	err := cmp.Or(s.err, closeErr)
	if errors.Is(err, broker.ErrUnroutable) || errors.Is(err, broker.ErrRejected) {
		s.events.Emit(event.Event{Kind: event.Rejected, Messages: 1})
	}
	unconfirmed := s.tracker.sent.Load() - s.sink.Confirmed()
	if unconfirmed > 0 {
		s.queue.Report.Note(terminal.Count(unconfirmed, "message") + " sent but not confirmed, which a resumed run looks for in the queue")
	}
	s.queue.Progress.Done, s.queue.Progress.AllRecorded = err == nil, unconfirmed == 0 && !s.publishFailed
	return errors.Join(err, s.tracker.save(s.brokerCtx))
}

// tracker keeps one queue's checkpoint within the sink's window of what has been sent.
// The sender and the watchdog both use it.
type tracker struct {
	checkpoint *progress.Checkpoint
	queue      *Result
	sink       sink
	events     event.Queue

	// sent and saved count the messages of this run.
	sent, saved atomic.Int64
	saving      sync.Mutex
}

// makeRoom waits until n more messages fit the window.
func (t *tracker) makeRoom(ctx context.Context, n, window int64) error {
	sent := t.sent.Load()
	if sent+n-t.saved.Load() <= window {
		return nil
	}
	if err := t.sink.Wait(ctx, sent-window*3/4); err != nil {
		return err
	}
	return t.saveIfAdvanced(ctx)
}

func (t *tracker) saveIfAdvanced(ctx context.Context) error {
	t.saving.Lock()
	defer t.saving.Unlock()
	if t.sink.Confirmed() == t.saved.Load() {
		return nil
	}
	return t.save(ctx)
}

// save needs the lock while the watchdog runs.
func (t *tracker) save(ctx context.Context) error {
	confirmed := t.sink.Confirmed()
	t.queue.Progress.Confirmed = t.queue.Start.Confirmed + confirmed
	t.queue.Report.Confirmed = t.queue.Progress.Confirmed
	if err := t.checkpoint.SaveQueue(ctx, t.queue.Key(), t.queue.Progress); err != nil {
		return err
	}
	if added := confirmed - t.saved.Swap(confirmed); added > 0 {
		t.events.Emit(event.Event{Kind: event.Confirmed, Messages: added})
	}
	return nil
}
