package restore_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// killMidway kills a restore of all the backup's queues at once, between two saves of its checkpoint.
func (s *scene) killMidway(moment time.Duration) {
	s.t.Helper()
	queues := len(s.manifest.Queues)
	s.job.Restore.MaxConcurrentQueues, s.job.Restore.ProduceBatchSize, s.job.Restore.RateLimitMessagesPerSec = queues, 2, 100*queues
	s.signalChild(int64(60*queues), moment, os.Kill)
	s.unhook()
}

// killAfter kills a run of the job once so many bytes have passed the link, and the queue "q"
// has so many messages. A broker discards what it has not read when its connection is reset.
func (s *scene) killAfter(link *proxy.Proxy, direction proxy.Direction, size int64, depth int) {
	s.t.Helper()
	link.StallAfter(direction, size)
	child, _, stderr := s.startChild()
	ctx, cancel := context.WithTimeout(s.t.Context(), testbed.Patience)
	defer cancel()
	err := testbed.Poll(ctx, func(context.Context) error {
		if !link.Stalled() {
			return errors.New("the link has not stalled")
		}
		if ready := s.target.Depth(s.t, "q"); ready < depth {
			return fmt.Errorf("the queue has %d messages", ready)
		}
		return nil
	})
	_, _ = child.Process.Kill(), child.Wait() // A child that has ended by itself has not stalled the link.
	if err != nil {
		s.t.Fatalf("%v: %s", err, stderr)
	}
	link.DropAll()
	link.Heal()
}

func linesByQueue(report *restorereport.Report) map[string]restorereport.Queue {
	lines := map[string]restorereport.Queue{}
	for _, q := range report.Queues {
		lines[q.Target.Name] = q
	}
	return lines
}

func upTo(count int) (numbers []int) {
	for n := range count {
		numbers = append(numbers, n)
	}
	return numbers
}

func (s *scene) drainNumbers(queue string) []int {
	s.t.Helper()
	return testbed.Numbers(s.target.Drain(s.t, queue, s.target.Depth(s.t, queue)))
}

func prioritized(i int, _ *message.Message, properties *content.Properties) {
	properties.SetOctet(content.Priority, uint8(i%3*4))
}

func TestAKilledRestoreRepeatsNothing(t *testing.T) {
	t.Parallel()
	const count = 800
	s := newScene(t)
	overAMQP10 := func(queue string) editFunc {
		return func(i int, record *message.Message, _ *content.Properties) {
			m := amqp10test.Numbered(i, 1)[0]
			m.Annotations = amqp10.Annotations{"x-exchange": "", "x-routing-key": queue}
			record.Kind, record.Body = message.FromAMQP10, streamtest.Encode(t, m)
		}
	}
	s.job.Restore.OnNonemptyQueue, s.job.Restore.Verify = config.NonemptyAppend, config.VerifyContent
	s.target.Declare(t, "appended", testbed.Classic, nil)
	s.target.Fill(t, "appended", count)
	s.save(
		stored{name: "appended", count: count},
		stored{name: "classic", count: count, edit: via("gone", "key")},
		stored{name: "classic-1.0", count: count, protocol: manifest.OverAMQP10, edit: overAMQP10("classic-1.0")},
		stored{name: "full", count: count, arguments: map[string]json.RawMessage{"x-max-length": []byte("800")}},
		stored{name: "keyed", count: count, edit: func(i int, record *message.Message, _ *content.Properties) {
			record.Exchange, record.RoutingKey, record.Body = []byte("gone"), fmt.Append(nil, i), nil
		}},
		stored{name: "quorum", queueType: config.Quorum, count: count},
		stored{name: "quorum-1.0", queueType: config.Quorum, count: count, protocol: manifest.OverAMQP10, edit: overAMQP10("quorum-1.0")},
		stored{name: "stream", queueType: config.Stream, count: count},
	)
	// Some of the killed process's messages are still on their way.
	s.throughProxy().Delay(5 * time.Millisecond)
	s.killMidway(100 * time.Millisecond)
	s.killMidway(250 * time.Millisecond)

	preview := s.plan()
	wantWords(t, textOf(t, preview), "At most", "The restore reads these queues")
	report := s.run()
	var recognized int64
	for _, q := range report.Queues {
		want(t, q.Target.Name+"'s messages in doubt", q.MaybeTwice, 0)
		recognized += q.Recognized
	}
	if recognized == 0 {
		t.Error("the kill left no message for the resume to find")
	}
	want(t, "published", report.PublishedMessages, report.ExpectedMessages-preview.ResumedMessages-recognized)
	s.wantNoLeftovers()
	wantSame(t, "appended", s.drainNumbers("appended"), append(upTo(count), upTo(count)...))
	for _, queue := range []string{"classic", "classic-1.0", "full", "quorum", "quorum-1.0"} {
		s.target.DrainInOrder(t, queue, count)
	}
	want(t, "messages that differ only in their keys", s.target.Depth(t, "keyed"), count)
	wantSame(t, "stream", testbed.Numbers(s.target.ReadStream(t, "stream", count)), upTo(count))
	want(t, "the stream's length", *linesByQueue(report)["stream"].Found, count)
}

func TestAResumeLeavesNothingOutOfADisturbedQueue(t *testing.T) {
	t.Parallel()
	const count, foreign = 500, 30
	s := newScene(t)
	s.save(
		stored{name: "consumed", count: count},
		stored{name: "identical", count: count, edit: func(_ int, record *message.Message, _ *content.Properties) { record.Body = testbed.Body(0, 0) }},
		stored{name: "priorities", count: count, edit: prioritized, arguments: map[string]json.RawMessage{"x-max-priority": []byte("9")}},
		stored{name: "priorities-quorum", queueType: config.Quorum, count: count, edit: prioritized},
		stored{name: "shared", count: count},
		stored{name: "swapped", count: count},
		stored{name: "worn", queueType: config.Quorum, count: count, arguments: map[string]json.RawMessage{"x-delivery-limit": []byte("1")}},
	)
	s.killMidway(250 * time.Millisecond)

	// A plan reads no queue, so these messages are not marked as redelivered.
	wantWords(t, textOf(t, s.plan()), "may be sent twice, because the queue's delivery limit is 1")
	taken := s.target.Hold(t, "swapped", s.target.Depth(t, "swapped"))
	last := taken[len(taken)-1]
	want(t, "redelivered after a plan", last.Redelivered, false)
	must(t, last.Ack(true))
	must(t, last.Acknowledger.(*amqp.Channel).Close())
	// The depth now suggests that all has arrived.
	s.target.Publish(t, "", "swapped", count, testbed.Numbered(count, 0))
	s.target.Publish(t, "", "shared", foreign, testbed.Numbered(count, 0))
	s.target.Publish(t, "", "identical", foreign, func(int) amqp.Publishing { return testbed.Numbered(0, 0)(0) })
	identical := s.target.Depth(t, "identical")
	held := s.target.Hold(t, "consumed", 1)

	report := s.run()
	lines := linesByQueue(report)
	wantWords(t, strings.Join(report.Warnings, "\n"), "may have some messages twice")
	for queue, why := range map[string]string{"consumed": "consumers", "identical": "identical to others", "swapped": "have left the queue"} {
		wantWords(t, strings.Join(lines[queue].Notes, "\n"), "may be sent twice, because", why)
		want(t, queue+"'s recognized messages", lines[queue].Recognized, 0)
	}
	want(t, "identical", int64(s.target.Depth(t, "identical")), int64(identical)+count-lines["identical"].Resumed)
	isForeign := func(n int) bool { return n >= count }
	wantSame(t, "shared", slices.DeleteFunc(s.drainNumbers("shared"), isForeign), upTo(count))
	for _, queue := range []string{"priorities", "priorities-quorum"} {
		wantSame(t, queue, slices.Sorted(slices.Values(s.drainNumbers(queue))), upTo(count))
	}
	for queue, delivered := range map[string][]amqp.Delivery{"consumed": held, "swapped": taken} {
		all := slices.DeleteFunc(append(testbed.Numbers(delivered), s.drainNumbers(queue)...), isForeign)
		wantSame(t, queue, slices.Compact(slices.Sorted(slices.Values(all))), upTo(count))
		if repeats := int64(len(all) - count); repeats > lines[queue].MaybeTwice {
			t.Errorf("%s has %d repeats, and the report admits %d", queue, repeats, lines[queue].MaybeTwice)
		}
	}
	s.wantAllWithRepeats("worn", count, count)
}

func TestAResumeThatIsKilledInItsRead(t *testing.T) {
	t.Parallel()
	const count, size = 600, 1 << 10
	// killed returns a job that was killed with a third of its messages sent, and then in each of some reads.
	killed := func(t *testing.T, queueType config.QueueType, limit string, reads ...int64) *scene {
		t.Parallel()
		s := newScene(t)
		q := stored{name: "q", queueType: queueType, count: count, edit: sized(size)}
		if limit != "" {
			q.arguments = map[string]json.RawMessage{"x-delivery-limit": []byte(limit)}
		}
		s.save(q)
		link := s.throughProxy()
		s.killAfter(link, proxy.ToServer, count*size/3, count/4+10)
		for _, messages := range reads {
			s.killAfter(link, proxy.ToClient, messages*size, 0)
		}
		return s
	}
	for _, queueType := range []config.QueueType{config.Classic, config.Quorum} {
		t.Run(string(queueType)+" repeats nothing", func(t *testing.T) {
			s := killed(t, queueType, "", 20)
			if line := s.run().Queues[0]; line.Recognized == 0 || line.MaybeTwice > 0 {
				t.Errorf("the queue's report is %+v", line)
			}
			s.target.DrainInOrder(t, "q", count)
		})
	}
	t.Run("twice warns of the order", func(t *testing.T) {
		s := killed(t, config.Quorum, "", 150, 20)
		wantWords(t, strings.Join(s.run().Warnings, "\n"), "gone behind later ones")
		wantSame(t, "messages", slices.Sorted(slices.Values(s.drainNumbers("q"))), upTo(count))
	})
	t.Run("uses at most half of a delivery limit", func(t *testing.T) {
		s := killed(t, config.Quorum, "2", 20)
		s.job.Restore.Verify = config.VerifyContent
		wantWords(t, strings.Join(s.run().Queues[0].Notes, "\n"), "may be sent twice", "half of its delivery limit", "not read back")
		deliveries := s.target.Drain(t, "q", s.target.Depth(t, "q"))
		want(t, "the first message's returns", fmt.Sprint(deliveries[0].Headers["x-delivery-count"]), "1")
		wantSame(t, "messages", slices.Compact(slices.Sorted(slices.Values(testbed.Numbers(deliveries)))), upTo(count))
	})
}
