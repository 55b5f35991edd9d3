package restore_test

import (
	"encoding/json"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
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
			s.target.Declare(t, name, testbed.Quorum, amqp.Table{"x-max-length-bytes": 250, "x-overflow": "reject-publish"})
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
