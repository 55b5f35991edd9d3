package restore_test

import (
	"encoding/json"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestExpiringQueueOutlivesALongRestore(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.RateLimitMessagesPerSec = 10
	s.save(stored{name: "q", count: 120, arguments: map[string]json.RawMessage{"x-expires": []byte("8000")}})
	want(t, "found", *s.run().Queues[0].Found, 120)
}

// A full quorum queue that refuses publishes holds one message more than its limit.
func TestFullQuorumQueueComesBack(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := sceneOn(t, b.VHost(t))
		for _, name := range []string{"full", "too-full"} {
			s.target.Declare(t, name, testbed.Quorum, amqp.Table{"x-max-length-bytes": 290, "x-overflow": "reject-publish"})
		}
		s.save(
			stored{name: "full", queueType: config.Quorum, count: 3, edit: sized(100)},
			stored{name: "too-full", queueType: config.Quorum, count: 4, edit: sized(100)})
		want(t, "problems", len(s.fail(`"too-full"`, "max-length-bytes").Plan.Problems), 1)
		s.job.Restore.Queues.Include = []string{"full"}
		s.run()
		s.target.DrainInOrder(t, "full", 3)
	})
}

func TestAQuorumQueuesByteLimitNeverDropsRestoredMessagesForTheirProperties(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Quorum, amqp.Table{"x-max-length-bytes": 1500})
	s.save(stored{name: "q", queueType: config.Quorum, count: 10, edit: func(i int, record *message.Message, properties *content.Properties) {
		sized(100)(i, record, properties)
		withText(content.MessageID, strings.Repeat("i", 200))(i, record, properties)
	}})
	if s.target.Broker.AtLeast(4, 3) {
		s.fail("max-length-bytes of 1500")
		s.target.WaitDepth(t, "q", 0)
		return
	}
	s.run()
	s.target.DrainInOrder(t, "q", 10)
}
