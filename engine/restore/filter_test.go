package restore_test

import (
	"fmt"
	"testing"

	"github.com/Azure/go-amqp"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func customer(pattern string) config.MessageFilter {
	return config.MessageFilter{Headers: map[string]string{"customer": pattern}}
}

func TestOneCustomersMessagesGoBackIntoALiveQueue(t *testing.T) {
	t.Parallel()
	const count, live, customers = 9000, 5, 3
	s := newScene(t)
	s.save(stored{name: "q", count: count, edit: func(i int, _ *message.Message, properties *content.Properties) {
		properties.SetHeaders(content.Table{}.With("customer", content.Value{Kind: content.Uint8, Data: []byte{byte(i % customers)}}))
		properties.SetText(content.MessageID, fmt.Append(nil, "id-", i))
		if i%customers == 0 {
			// The job may not publish these, and must not be refused for what it leaves out.
			properties.SetText(content.UserID, []byte("somebody-else"))
		}
	}})
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Publish(t, "", "q", live, testbed.Numbered(count, 0))
	s.connectAs(s.target.User(t, testbed.Permissions{Configure: ".*", Write: ".*", Read: ".*"}))
	settings := &s.job.Restore

	settings.Messages = config.MessageFilter{Headers: map[string]string{"custmer": "1"}}
	s.fail("the filter matches 0 of 9,000 messages", `Did you mean "customer"?`)
	settings.Messages = customer("1")
	s.fail("is not empty", "Set on_nonempty_queue: append")

	settings.OnNonemptyQueue, settings.Verify = config.NonemptyAppend, config.VerifyContent
	wantWords(t, textOf(t, s.plan()), `header "customer" = "1"`, "3,000", "6,000 more do not match")
	s.interrupt()
	report := s.run()
	want(t, "resumed", report.Checkpoint.Resumed, true)
	want(t, "verified", report.Queues[0].Verified, config.VerifyContent)
	want(t, "unmatched", report.Queues[0].Unmatched, count-count/customers)
	s.fail("already finished")

	// Another filter is another job. It applies within the window.
	settings.Messages = config.MessageFilter{MessageIDs: []string{"id-2", "id-8", "id-8999"}}
	settings.TimeWindowStart = new(config.Instant(capturedAt + 5))
	report = s.run()
	wantWords(t, fmt.Sprint(report.Warnings), `no selected message has these ids: "id-2"`)
	want(t, "outside the window", report.Queues[0].OutsideWindow, 5)

	var wanted []int
	for i := range live {
		wanted = append(wanted, count+i)
	}
	for i := 1; i < count; i += customers {
		wanted = append(wanted, i)
	}
	wanted = append(wanted, 8, 8999)
	wantSame(t, "the queue", testbed.Numbers(s.target.Drain(t, "q", len(wanted))), wanted)
}

func TestAFilterChoosesAmongStreamsAMQP10AndDrainedQueues(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	events := streamtest.New(t, source, "events", nil)
	messages := amqp10test.Numbered(0, 6)
	for i, m := range messages {
		m.ApplicationProperties = map[string]any{"customer": int64(i % 2)}
		events.Append(t, streamtest.Encode(t, m))
	}
	for _, queue := range []string{"modern", "drained"} {
		source.Declare(t, queue, testbed.Classic, nil)
		amqp10test.Send(t, source, amqp10test.Queue(queue), messages...)
	}
	all, entries := amqp10test.Peek(t, source, "modern", len(messages)), events.Read(t)
	job := s.backupJob(source)
	job.Backup.AMQP10Queues, job.Backup.Drain = []string{"modern"}, []string{"drained"}
	s.take(job)

	s.job.Restore.Messages, s.job.Restore.Verify = customer("1"), config.VerifyContent
	report := s.run()
	want(t, "restored", report.RestoredMessages, 9)
	amqp10test.WantSame(t, amqp10test.Take(t, s.target, "modern", 3), []*amqp.Message{all[1], all[3], all[5]})
	wantSame(t, "drained", testbed.Numbers(s.target.Drain(t, "drained", 3)), []int{1, 3, 5})
	chosen := []streamtest.Entry{entries[1], entries[3], entries[5]}
	s.stream("events").MustHold(t, bytesOf(chosen))
	wantTrueOffsets(t, report.Queues[1].Offsets, chosen, s.stream("events").Read(t))
}

func TestAFilterKeepsTheSecondTimeOfAnUnchangedQueue(t *testing.T) {
	t.Parallel()
	const checkedAt = capturedAt + 1000
	s := newScene(t)
	s.save(stored{name: "q", count: 4, unchangedAt: checkedAt, edit: func(i int, record *message.Message, _ *content.Properties) {
		record.RoutingKey = fmt.Append(nil, "key.", i%2)
	}})
	s.job.Restore.TimeWindowStart, s.job.Restore.Messages.RoutingKeys = new(config.Instant(checkedAt)), []string{"*.1"}
	s.run()
	wantSame(t, "restored", testbed.Numbers(s.target.Drain(t, "q", 2)), []int{1, 3})
}
