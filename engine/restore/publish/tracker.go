package publish

import (
	"context"
	"sync"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
)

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
