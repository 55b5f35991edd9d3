package restore_test

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// allocations counts those of the whole process, so its callers cannot run in parallel.
func allocations(work func()) float64 {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	work()
	runtime.ReadMemStats(&after)
	return float64(after.Mallocs - before.Mallocs)
}

func TestPublishingDoesNotAllocatePerMessage(t *testing.T) {
	const count = 20_000
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Bind(t, "q", "amq.topic", "order.#")
	counter := content.Table(nil).With(content.DeliveryCountHeader, content.Value{Kind: content.Uint8, Data: []byte{1}})
	s.save(stored{name: "q", count: count, edit: func(i int, record *message.Message, properties *content.Properties) {
		via("amq.topic", fmt.Sprint("order.", i))(i, record, properties)
		properties.SetHeaders(counter)
	}})
	// What is left is the plan, the cache of routes as it fills, and work per batch.
	if each := allocations(func() { want(t, "restored", s.run().RestoredMessages, count) }) / count; each >= 1 {
		t.Errorf("%.2f allocations a message", each)
	}
}

func TestPlanGrowsLinearly(t *testing.T) {
	cost := func(queues int) float64 {
		s := newScene(t)
		s.store = memory.New()
		s.save(shallowQueues(queues, 1)...)
		return allocations(func() {
			plan := s.plan()
			must(t, plan.Err())
			want(t, "planned", plan.Contents.TotalMessages, int64(queues))
		})
	}
	if small, large := cost(1000), cost(10_000); large > 11*small {
		t.Errorf("ten times the queues took %.1f times the allocations", large/small)
	}
}

func TestManyQueuesShareFewConnections(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	link := s.throughProxy()
	s.store = memory.New()
	s.save(shallowQueues(150, 10)...)
	queues := s.run().Queues
	want(t, "queues", len(queues), 150)
	for _, q := range queues {
		want(t, q.Target.Name+"'s depth", *q.Found, 10)
	}
	if opened := link.Accepted(); opened > 15 {
		t.Errorf("150 queues took %d connections", opened)
	}
}

func TestADistantRestoreFillsManySmallQueuesAtOnceUnlessANumberIsSet(t *testing.T) {
	t.Parallel()
	const queues, depth = 40, 3
	for _, c := range []struct{ setting, least, most int }{{0, queues / 2, 3 * queues}, {2, 1, queues/2 - 1}} {
		s := newScene(t)
		s.store, s.job.Restore.MaxConcurrentQueues = memory.New(), c.setting
		link, other := s.throughProxy(), s.target.Broker.VHost(t)
		link.Delay(20 * time.Millisecond)
		s.save(append(shallowQueues(queues, depth), stored{vhost: other.Name, name: "q", count: depth})...)
		want(t, "restored", s.run().RestoredMessages, (queues+1)*depth)
		s.target.DrainInOrder(t, "q00039", depth)
		other.DrainInOrder(t, "q", depth)
		if opened := link.Accepted(); opened < c.least || opened > c.most {
			t.Errorf("%+v: took %d connections", c, opened)
		}
	}
}

func TestRateLimitCoversAllQueues(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.RateLimitMessagesPerSec = 100
	s.save(stored{name: "a", count: 55}, stored{name: "b", count: 55})
	report := s.run()
	if took := report.FinishedAt.Sub(report.StartedAt); took.Seconds() < 1 {
		t.Errorf("110 messages at 100 a second took %v", took)
	}
}
