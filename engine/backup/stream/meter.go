package stream

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const meterInterval = 200 * time.Millisecond

// meter reports a stream's progress by the clock, so that the last
// messages before a pause are reported too.
type meter struct {
	events               event.Queue
	began                sync.Once
	messages, bytes, lag atomic.Int64
	stop                 func()
}

func startMeter(events event.Queue) *meter {
	m := &meter{events: events}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	m.stop = func() {
		cancel()
		running.Wait()
	}
	running.Go(func() { m.report(ctx) })
	return m
}

// begin announces the stream the first time, with about how much there is to read.
func (m *meter) begin(expected int64) {
	m.began.Do(func() { m.events.Emit(event.Event{Kind: event.QueueStarted, Messages: max(0, expected)}) })
}

func (m *meter) add(messages int64, bytes int, lag int64) {
	m.bytes.Add(int64(bytes))
	m.messages.Add(messages)
	m.lag.Store(lag)
}

func (m *meter) report(ctx context.Context) {
	for reported, last := int64(-1), false; !last; {
		last = wait.For(ctx, meterInterval) != nil
		if messages := m.messages.Swap(0); messages > 0 {
			m.events.Emit(event.Event{Kind: event.Read, Messages: messages, Bytes: m.bytes.Swap(0)})
		}
		if lag := m.lag.Load(); lag != reported {
			m.events.Emit(event.Event{Kind: event.StreamLag, Messages: lag})
			reported = lag
		}
	}
}
