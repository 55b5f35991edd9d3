package restore_test

import (
	"testing"

	"github.com/Azure/go-amqp"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func (s *scene) backUpOverAMQP10(source *testbed.VHost) {
	s.t.Helper()
	job := s.backupJob(source)
	job.Backup.AMQP10Queues = []string{"*"}
	s.take(job)
}

func TestEverySectionAndTypeComesBackOverAMQP10(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion4(t, func(t *testing.T, b *testbed.Broker) {
		source, s := b.VHost(t), sceneOn(t, b.VHost(t))
		queues := []string{testbed.Classic, testbed.Quorum}
		for _, v := range []*testbed.VHost{source, s.target} {
			v.Exchange(t, "events", "topic")
			for _, queue := range queues {
				v.Declare(t, queue, queue, nil)
				v.Bind(t, queue, "events", "both.#")
				v.Bind(t, queue, "events", queue+".#")
			}
		}
		amqp10test.Send(t, source, "/exchanges/events/both.a%2Fb", amqp10test.Samples()...)
		// Its x-cc would take a copy to the other queue, if the restore used the default exchange.
		copied := amqp10test.Numbered(0, 1)[0]
		copied.Annotations = amqp.Annotations{"x-cc": []any{testbed.Quorum}}
		amqp10test.Send(t, source, "/queues/classic", copied)
		for _, queue := range queues {
			amqp10test.Send(t, source, "/exchanges/events/"+queue+".only", amqp10test.Numbered(1, 300)...)
			amqp10test.Send(t, source, "/queues/"+queue, amqp10test.Numbered(301, 2)...)
		}
		const shared, own = 6, 302
		wanted := map[string][]*amqp.Message{}
		for _, queue := range queues {
			wanted[queue] = amqp10test.Peek(t, source, queue, shared+own)
		}
		// No setting is needed, because the first message ends a read over AMQP 0-9-1. A quorum
		// queue then takes that message back behind the others, and the backup must undo that.
		s.backUp(source)
		wantSame(t, "effects", s.manifest.Effects(), nil)
		s.job.Restore.Verify = config.VerifyContent

		for _, q := range s.run().Queues {
			amqp10test.WantSame(t, amqp10test.Take(t, source, q.Source.Name, shared+own), wanted[q.Source.Name])
			want(t, "verified", q.Verified, config.VerifyContent)
			got, wanted := amqp10test.Take(t, s.target, q.Target.Name, shared+own), wanted[q.Target.Name]
			amqp10test.WantSame(t, got[:shared], wanted[:shared], "x-exchange")
			amqp10test.WantSame(t, got[shared:], wanted[shared:])
		}
		s.wantNoLeftovers()
	})
}

func TestThePlanChecksAMQP10Messages(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	// The queue is exactly full, by the broker's count of bytes.
	sample := amqp10test.Samples()[0]
	bare := *sample
	bare.Header, bare.Annotations = nil, nil
	source.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length-bytes": len(streamtest.Encode(t, &bare))})
	amqp10test.Send(t, source, "/queues/q", sample)
	wanted := amqp10test.Peek(t, source, "q", 1)
	s.backUpOverAMQP10(source)

	old := sceneOn(t, testbed.Legacy(t).VHost(t))
	old.store = s.store
	for _, each := range []*scene{old, s} {
		each.job.Restore.VhostMapping = map[string]string{source.Name: each.target.Name}
	}
	old.fail("cannot store AMQP 1.0 messages", "Restore to RabbitMQ 4")

	s.job.Restore.QueueMapping = map[string]string{"q": "new name"}
	s.connectAs(s.target.User(t, testbed.FullAccess))
	s.fail("user_id of another user")
	s.job.Restore.UserID = config.UserIDDrop
	want(t, "user ids dropped", s.run().Queues[0].Delivery.UserIDsDropped, 1)
	wanted[0].Properties.UserID, wanted[0].Annotations["x-routing-key"] = nil, "new name"
	amqp10test.WantSame(t, amqp10test.Take(t, s.target, "new name", 1), wanted)
}

func TestAQueueOfBothProtocolsResumesInOrder(t *testing.T) {
	t.Parallel()
	const count = 1500
	s := newScene(t)
	s.save(stored{name: "q", queueType: testbed.Quorum, count: count, edit: func(i int, record *message.Message, _ *content.Properties) {
		if i%200 >= 10 {
			m := amqp10test.Numbered(i, 1)[0]
			m.Annotations = amqp.Annotations{"x-exchange": "", "x-routing-key": "q"}
			record.Kind, record.Body = message.FromAMQP10, streamtest.Encode(t, m)
		}
	}})
	s.interrupt()
	s.run()
	s.target.DrainInOrder(t, "q", count)
}
