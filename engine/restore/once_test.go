package restore_test

import (
	"encoding/json"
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
)

// killMidway kills a restore of all the backup's queues at once, between two saves of its checkpoint.
func (s *scene) killMidway(moment time.Duration) {
	s.t.Helper()
	queues := len(s.manifest.Queues)
	s.job.Restore.MaxConcurrentQueues, s.job.Restore.ProduceBatchSize, s.job.Restore.RateLimitMessagesPerSec = queues, 2, 100*queues
	s.signalChild(int64(60*queues), moment, os.Kill)
	s.unhook()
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
	s.target.Hold(t, "consumed", 1)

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
	wantSame(t, "priorities", slices.Sorted(slices.Values(s.drainNumbers("priorities"))), upTo(count))
	swapped := slices.DeleteFunc(append(testbed.Numbers(taken), s.drainNumbers("swapped")...), isForeign)
	wantSame(t, "swapped", slices.Compact(slices.Sorted(slices.Values(swapped))), upTo(count))
	s.wantAllWithRepeats("worn", count, count)
}
