package restore_test

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// stored is a queue to put in a backup.
type stored struct {
	name string
	// vhost is the scene's target unless it is set.
	vhost     string
	queueType config.QueueType
	status    manifest.QueueStatus
	arguments map[string]json.RawMessage
	transient bool
	protocol  manifest.Protocol
	count     int
	edit      editFunc
	// unchangedAt is when the backup found that it need not read the queue again.
	unchangedAt int64
}

// An editFunc changes a numbered, persistent message that came by the default exchange.
type editFunc func(i int, record *message.Message, properties *content.Properties)

func via(exchange, key string) editFunc {
	return func(_ int, record *message.Message, _ *content.Properties) {
		record.Exchange, record.RoutingKey = []byte(exchange), []byte(key)
	}
}

func withText(property content.Property, text string) editFunc {
	return func(_ int, _ *message.Message, properties *content.Properties) {
		properties.SetText(property, []byte(text))
	}
}

func sized(size int) editFunc {
	return func(i int, record *message.Message, _ *content.Properties) { record.Body = testbed.Body(i, size) }
}

func shallowQueues(queues, depth int) []stored {
	all := make([]stored, queues)
	for i := range all {
		all[i] = stored{name: fmt.Sprintf("q%05d", i), count: depth}
	}
	return all
}

// capturedAt is when a stored queue's first message was read; each next one, a millisecond later.
const capturedAt = 1_800_000_000_000

// save writes a backup with no definitions, whose vhost has the target's name.
func (s *scene) save(queues ...stored) {
	s.t.Helper()
	backups, err := archive.New(s.store, s.job.Encryption)
	must(s.t, err)
	draft := backups.NewDraft(s.job.BackupID, archive.WriteOptions{Compression: config.Zstd, Level: 1, MaxBytes: 64 << 10, MaxInterval: time.Hour})
	m := &manifest.Manifest{Status: manifest.Complete, SourceCluster: "rabbit@source", RabbitMQVersion: "4.2.5", CreatedAt: capturedAt}
	for _, q := range queues {
		queue := manifest.Queue{
			Vhost: cmp.Or(q.vhost, s.target.Name), Name: q.name, QueueType: config.Classic, Status: manifest.Captured,
			Durable: !q.transient, Arguments: q.arguments, Protocol: cmp.Or(q.protocol, manifest.OverAMQP), Segments: s.write(draft, q),
		}
		if q.queueType != "" {
			queue.QueueType = q.queueType
		}
		if q.unchangedAt != 0 {
			queue.UnchangedSince, queue.UnchangedAt = "earlier", q.unchangedAt
		}
		if q.status != "" {
			queue.Status, queue.Reason = q.status, "the broker had no memory to spare"
		}
		m.Queues = append(m.Queues, queue)
	}
	committed, err := draft.Commit(s.t.Context(), m)
	must(s.t, err)
	s.manifest = committed.Manifest
}

func (s *scene) write(draft *archive.Draft, q stored) []manifest.Segment {
	s.t.Helper()
	writer := draft.NewQueueWriter(s.t.Context(), cmp.Or(q.vhost, s.target.Name), q.name, segment.WriterOptions{})
	for i := range q.count {
		record := message.Message{Kind: message.FromQueue, CapturedAt: capturedAt + int64(i), RoutingKey: []byte(q.name), Body: testbed.Body(i, 0)}
		var properties content.Properties
		properties.SetOctet(content.DeliveryMode, 2)
		if q.edit != nil {
			q.edit(i, &record, &properties)
		}
		record.Properties = properties.Append(nil)
		must(s.t, writer.Append(&record))
	}
	segments, err := writer.Close()
	must(s.t, err)
	return segments
}

// backupJob returns a job that backs up a vhost's messages into the scene's
// store, and sets the scene to restore them.
func (s *scene) backupJob(source *testbed.VHost) config.Job {
	job := config.Default()
	job.Mode, job.BackupID, job.Storage, job.Encryption = config.ModeBackup, s.job.BackupID, s.job.Storage, s.job.Encryption
	job.Source = &config.Source{Broker: streamtest.Settings(source), Queues: config.Selection{Vhosts: []string{source.Name}}}
	job.Backup.IncludeDefinitions = false
	s.job.Restore.VhostMapping = map[string]string{source.Name: s.target.Name}
	return job
}

func (s *scene) tryBackup(ctx context.Context, job config.Job) (*backup.Result, error) {
	return backup.Run(ctx, job, s.store, s.observer, backup.Options{})
}

// take runs a backup, which must be complete.
func (s *scene) take(job config.Job) {
	s.t.Helper()
	result, err := s.tryBackup(s.t.Context(), job)
	must(s.t, err)
	if s.manifest = result.Manifest; s.manifest.Status != manifest.Complete || s.manifest.Queues[0].Protocol == "" {
		s.t.Fatalf("the backup is %s: %+v", s.manifest.Status, s.manifest.Queues)
	}
}

// backUp takes a real backup of a vhost, and sets the job to restore it, with
// its definitions, into the scene's.
func (s *scene) backUp(source *testbed.VHost, only ...string) {
	s.t.Helper()
	s.job.Restore = config.Default().Restore
	s.job.Restore.Queues.Vhosts = []string{source.Name}
	job := s.backupJob(source)
	job.Backup.IncludeDefinitions, job.Source.Queues.Include = true, only
	s.take(job)
}
