package provider_test

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// BenchmarkPlanAfterRestore runs terraform plan with a finished restore in the
// state. It is linear if the time for each queue does not grow with their number.
func BenchmarkPlanAfterRestore(b *testing.B) {
	for _, queues := range []int{2_500, 10_000} {
		s := newBareSite(b, terraform, b.TempDir())
		s.startAsUsersDo()
		s.target = testbed.Target(b).VHost(b)
		s.connect("TARGET", s.target)
		s.storeManyQueues(queues)
		s.recordPlannedRestore()
		for _, change := range []struct{ name, line string }{
			{"no change", ""}, {"update", "max_concurrent_queues = 1"}, {"replace", "triggers = { run = 2 }"},
		} {
			s.configure(restoreBlock(namedFirst, change.line))
			b.Run(fmt.Sprint(queues, " queues/", change.name), func(b *testing.B) {
				for b.Loop() {
					s.MustRun(b, "plan", "-no-color")
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*queues), "µs/queue")
			})
		}
	}
}

// recordPlannedRestore writes the state that restoring backup "first" would leave.
func (s *site) recordPlannedRestore() {
	s.t.Helper()
	s.configure(restoreBlock(namedFirst))
	s.MustRun(s.t, "plan", "-out=saved")
	var saved struct {
		Changes []struct {
			Change struct{ After json.RawMessage }
		} `json:"resource_changes"`
	}
	s.must(json.Unmarshal([]byte(s.MustRun(s.t, "show", "-json", "saved")), &saved))
	s.must(s.Write("terraform.tfstate", fmt.Sprintf(`{"version": 4, "resources": [{
		"mode": "managed", "type": "rabbitmqbackup_restore", "name": "it", "provider": "provider[\"%s\"]",
		"instances": [{"schema_version": 1, "attributes": %s}]}]}`, testbed.ProviderAddress, saved.Changes[0].Change.After)))
}

// storeManyQueues writes backup "first", with one message in each queue. A broker
// would take minutes to declare so many.
func (s *site) storeManyQueues(count int) {
	s.t.Helper()
	ctx, vhost, now := s.t.Context(), s.target.Name, time.Now().UnixMilli()
	store, err := backends.Open(ctx, config.Storage{Backend: config.BackendFilesystem, Path: s.storage})
	s.must(err)
	backups, err := archive.New(store, config.Encryption{})
	s.must(err)
	draft := backups.NewDraft("first", archive.WriteOptions{})

	queues, declared := make([]manifest.Queue, count), make([]map[string]any, count)
	var writers errgroup.Group
	writers.SetLimit(16)
	for i := range queues {
		name := fmt.Sprint("queue-", i)
		declared[i] = map[string]any{"vhost": vhost, "name": name, "durable": true, "arguments": map[string]any{"x-queue-type": "classic"}}
		queues[i] = manifest.Queue{Vhost: vhost, Name: name, QueueType: config.Classic, Status: manifest.Captured, Durable: true}
		writers.Go(func() (err error) {
			w := draft.NewQueueWriter(ctx, vhost, name, segment.WriterOptions{})
			record := message.Message{Kind: message.FromQueue, CapturedAt: now, RoutingKey: []byte(name), Properties: []byte{0, 0}}
			if err = w.Append(&record); err == nil {
				queues[i].Segments, err = w.Close()
			}
			return err
		})
	}
	s.must(writers.Wait())

	document, err := json.Marshal(map[string]any{"vhosts": []any{map[string]any{"name": vhost}}, "queues": declared})
	s.must(err)
	definitions, err := draft.PutDefinitions(ctx, document)
	s.must(err)
	_, err = draft.Commit(ctx, &manifest.Manifest{
		BackupID: "first", Status: manifest.Complete, CreatedAt: now, CompletedAt: now, RabbitMQVersion: "4.2.5", Definitions: definitions, Queues: queues,
	})
	s.must(err)
}
