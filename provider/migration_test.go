package provider_test

import (
	"fmt"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestRunbookMigration(t *testing.T) {
	t.Parallel()
	s := newSiteOn(t, openTofu, testbed.Legacy(t).VHost(t))
	old := s.source
	s.set("SOURCE_STREAM_PORT", fmt.Sprint(old.Broker.StreamPort))
	s.set("TARGET_STREAM_PORT", fmt.Sprint(s.target.Broker.StreamPort))
	old.Exchange(t, "dlx", "fanout")
	old.Policy(t, "mirrored", "^(orders|dead)$", map[string]any{"ha-mode": "all", "ha-sync-mode": "automatic"})
	old.Policy(t, "work", "^mail$", map[string]any{"ha-mode": "all", "queue-mode": "lazy", "dead-letter-exchange": "dlx"})
	old.Declare(t, "orders", testbed.Classic, amqp.Table{"x-dead-letter-exchange": "dlx", "x-queue-mode": "lazy"})
	old.Declare(t, "urgent", testbed.Classic, amqp.Table{"x-max-priority": 5})
	old.Fill(t, "orders", 30)
	old.Fill(t, "urgent", 10)
	s.fill("mail", testbed.Classic, 20)
	s.fill("dead", testbed.Classic, 0)
	s.fill("log", testbed.Stream, 4)
	old.Bind(t, "dead", "dlx", "")
	s.useRunbook("migration")
	s.must(s.Write("terraform.tfvars", fmt.Sprintf("vhosts = [%q]\n", old.Name)))

	s.apply("-var=passes=1").fails(`{"urgent": {"x-max-priority": null}}`)
	old.WaitDepth(t, "orders", 30)
	s.must(s.Write("accepted.auto.tfvars", "queue_arguments = { urgent = { x-max-priority = null } }\n"))

	consumer := old.Channel(t)
	s.must(consumer.Qos(5, 0, false))
	_, err := consumer.Consume("orders", "", false, false, false, false, nil)
	s.must(err)
	s.plan("-var=passes=1").fails("not quiet", `"orders"`, "1 consumer")
	s.must(consumer.Close())
	old.WaitDepth(t, "orders", 30)

	// A publisher wakes when its queue has been drained.
	published := make(chan error, 1)
	go func() {
		published <- old.Broker.WithChannel(old.Name, func(ch *amqp.Channel) error {
			for t.Context().Err() == nil && old.Broker.AwaitDepth(t.Context(), old.Name, "mail", 0) != nil {
				t.Log("the drain has not begun yet")
			}
			return testbed.Publish(t.Context(), ch, "", "mail", 2, testbed.Numbered(20, 0))
		})
	}()
	s.apply("-var=passes=1").fails("not quiet", `"mail"`, "is in backup", "migration-1")
	s.must(<-published)
	s.targetHolds("orders", 0)
	s.apply("-var=passes=1").succeeds()
	s.outputs("moved_messages", "[62]")
	wantParts(t, s.MustRun(t, "output", "-raw", "report"), "Restore report: restored", "made a quorum queue")

	old.Publish(t, "", "orders", 3, testbed.Numbered(30, 0))
	old.Publish(t, "", "log", 2, testbed.Numbered(4, 0))
	s.apply("-var=passes=2").fails("streams have entries that the new cluster lacks", "stream_passes = [2]")
	s.must(s.Write("streams.auto.tfvars", "stream_passes = [2]\n"))
	s.apply("-var=passes=2").succeeds()
	s.outputs("copied_stream_entries", "6")
	s.outputs("moved_messages", "[62, 3]")
	s.plan("-var=passes=1").fails("prevent_destroy")

	var queues []struct{ Name, Type string }
	s.target.Broker.API(t, "GET", testbed.Path("queues", s.target.Name)+"?disable_stats=true", nil, &queues)
	if got := fmt.Sprint(queues); got != "[{dead quorum} {log stream} {mail quorum} {orders quorum} {urgent quorum}]" {
		t.Errorf("the new cluster has %s", got)
	}
	if got := testbed.Numbers(s.target.ReadStream(t, "log", 6)); !slices.Equal(got, []int{0, 1, 2, 3, 4, 5}) {
		t.Errorf("the stream has %v", got)
	}
	s.target.DrainInOrder(t, "urgent", 10)
	for queue, count := range map[string]int{"orders": 33, "mail": 22} {
		old.WaitDepth(t, queue, 0)
		s.targetHolds(queue, count)
		held := s.target.Hold(t, queue, count)
		if numbers := testbed.Numbers(held); !slices.IsSorted(numbers) || len(slices.Compact(numbers)) != count {
			t.Errorf("%s holds %v", queue, numbers)
		}
		s.must(held[0].Reject(false))
		if from, _ := s.target.Drain(t, "dead", 1)[0].Headers["x-first-death-queue"].(string); from != queue {
			t.Errorf("the dead letter is from %q, want %q", from, queue)
		}
	}
}
