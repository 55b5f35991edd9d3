package restore_test

import (
	"testing"

	"github.com/Azure/go-amqp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestStreamsRoundTripOnEveryVersion(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		source, s := streamtest.New(t, b.VHost(t), "events", nil), sceneOn(t, b.VHost(t))
		streamtest.New(t, source.VHost, "empty", nil)
		streamtest.New(t, source.VHost, "only-an-offset", nil).StoreOffset(t, "app", 0)
		entries := int64(len(source.AppendOddities(t)) + 1)
		// Brokers before 3.13 take no filter value beside an entry.
		source.Append(t, streamtest.Encode(t, &amqp.Message{Annotations: amqp.Annotations{"x-stream-filter-value": "emea"}, Data: [][]byte{{1}}}))
		source.StoreOffset(t, "app", 7)

		job := s.backupJob(source.VHost)
		plan, err := backup.NewPlan(t.Context(), job, s.store, s.observer, backup.Options{})
		must(t, err)
		for _, planned := range plan.Queues {
			want(t, "planned status of "+planned.Name, planned.Status, manifest.Captured)
		}
		s.take(job)
		want(t, "status", s.manifest.Status, manifest.Complete)

		want(t, "problems in the dry run", len(s.plan().Problems), 0)
		want(t, "restored", s.run().RestoredMessages, entries)
		s.stream("events").MustHold(t, bytesOf(source.Read(t)))
		want(t, "stored offset", s.stream("events").Status(t, "app").Consumers["app"], 7)
	})
}
