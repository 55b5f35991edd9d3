package restore_test

import (
	"context"
	"encoding/json"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A scene is a restore job with a store and a target vhost of its own.
type scene struct {
	t        *testing.T
	target   *testbed.VHost
	store    storage.Store
	job      config.Job
	options  restore.Options
	observer event.Observer
	manifest *archive.Manifest
}

func newScene(t *testing.T) *scene {
	t.Helper()
	return sceneOn(t, testbed.Target(t).VHost(t))
}

func sceneOn(t *testing.T, target *testbed.VHost) *scene {
	t.Helper()
	s := &scene{t: t, target: target, job: config.Default()}
	s.job.Mode, s.job.BackupID = config.ModeRestore, "b"
	s.job.Storage = config.Storage{Backend: "filesystem", Path: t.TempDir()}
	s.job.Target = new(accessTo(target))
	s.job.Restore.RestoreDefinitions, s.job.Restore.CreateMissingQueues = false, true
	var err error
	s.store, err = filesystem.New(s.job.Storage.Path)
	must(t, err)
	return s
}

func accessTo(v *testbed.VHost) config.Broker {
	return config.Broker{
		AMQPURL: config.Secret(v.URL()), ManagementURL: v.Broker.ManagementURL(), StreamPort: v.Broker.StreamPort,
		ManagementUsername: testbed.Username, ManagementPassword: testbed.Password,
	}
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// withoutManagement leaves the job with AMQP alone.
func (s *scene) withoutManagement() {
	s.job.Target.ManagementURL, s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = "", "", ""
	s.job.Restore.CreateMissingQueues = false
}

// stored is a queue to put in a backup.
type stored struct {
	name      string
	queueType config.QueueType
	status    archive.QueueStatus
	arguments map[string]json.RawMessage
	transient bool
	count     int
	// edit changes a numbered, persistent message that came by the default exchange.
	edit func(i int, record *archive.Record, properties *content.Properties)
}

func via(exchange, key string) func(int, *archive.Record, *content.Properties) {
	return func(_ int, record *archive.Record, _ *content.Properties) {
		record.Exchange, record.RoutingKey = []byte(exchange), []byte(key)
	}
}

// capturedAt is when a stored queue's first message was read; each next one, a millisecond later.
const capturedAt = 1_800_000_000_000

// save writes a backup with no definitions, whose vhost has the target's name.
func (s *scene) save(queues ...stored) {
	s.t.Helper()
	backups, err := archive.New(s.store, s.job.Encryption)
	must(s.t, err)
	draft := backups.NewDraft(s.job.BackupID, archive.WriteOptions{Compression: config.Zstd, Level: 1, MaxBytes: 64 << 10, MaxInterval: time.Hour})
	manifest := &archive.Manifest{SourceCluster: "rabbit@source", RabbitMQVersion: "4.2.5", CreatedAt: capturedAt}
	for _, q := range queues {
		queue := archive.Queue{
			Vhost: s.target.Name, Name: q.name, QueueType: config.Classic, Status: archive.Captured,
			Durable: !q.transient, Arguments: q.arguments, Protocol: archive.OverAMQP, Segments: s.write(draft, q),
		}
		if q.queueType != "" {
			queue.QueueType = q.queueType
		}
		if q.status != "" {
			queue.Status, queue.Reason = q.status, "the broker had no memory to spare"
		}
		manifest.Queues = append(manifest.Queues, queue)
	}
	backup, err := draft.Commit(s.t.Context(), manifest)
	must(s.t, err)
	s.manifest = backup.Manifest
}

func (s *scene) write(draft *archive.Draft, q stored) []archive.Segment {
	s.t.Helper()
	writer := draft.NewQueueWriter(s.t.Context(), s.target.Name, q.name, archive.QueueOptions{})
	for i := range q.count {
		record := archive.Record{Kind: archive.QueueRecord, CapturedAt: capturedAt + int64(i), RoutingKey: []byte(q.name), Body: testbed.Body(i, 0)}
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

func (s *scene) plan() *restore.Plan {
	s.t.Helper()
	plan, err := restore.NewPlan(s.t.Context(), s.job, s.store, s.observer, s.options)
	must(s.t, err)
	return plan
}

func (s *scene) try(ctx context.Context) (*restore.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*testbed.Patience)
	defer cancel()
	return restore.Run(ctx, s.job, s.store, s.observer, s.options)
}

func (s *scene) run() *restore.Report {
	s.t.Helper()
	report, err := s.try(s.t.Context())
	must(s.t, err)
	return report
}

// fail runs the job, and wants an error with all these words.
func (s *scene) fail(words ...string) *restore.Report {
	s.t.Helper()
	report, err := s.try(s.t.Context())
	if err == nil {
		s.t.Fatalf("the restore succeeded, want an error with %q", words)
	}
	wantWords(s.t, err.Error(), words...)
	return report
}

// after calls act once, in the job's own goroutine, when n messages have been
// published. The job is paced, so that it is still publishing then.
func (s *scene) after(n int64, act func()) { s.afterEvents(event.Published, n, act) }

func (s *scene) afterEvents(kind event.Kind, n int64, act func()) {
	s.job.Restore.RateLimitMessagesPerSec = 4000
	var counted atomic.Int64
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind != kind {
			return
		}
		if total := counted.Add(e.Messages); total >= n && total-e.Messages < n {
			act()
		}
	}
}

func (s *scene) unhook() { s.job.Restore.RateLimitMessagesPerSec, s.observer.OnEvent = 0, nil }

// interrupt runs the job until a few hundred messages are published.
func (s *scene) interrupt() {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	s.after(200, cancel)
	defer s.unhook()
	report, err := s.try(ctx)
	if !errors.Is(err, context.Canceled) || report.Status != restore.Interrupted || report.RestoredMessages == report.ExpectedMessages {
		s.t.Fatalf("the run ended as %s with %d messages and error %v, want it interrupted", report.Status, report.RestoredMessages, err)
	}
}

// leftovers names what a restore made for itself and is still on the target.
func (s *scene) leftovers() (names []string) {
	s.t.Helper()
	var exchanges []struct{ Name string }
	s.target.Broker.API(s.t, "GET", testbed.Path("exchanges", s.target.Name), nil, &exchanges)
	for _, exchange := range exchanges {
		if strings.HasPrefix(exchange.Name, "rabbitmq-backup.") {
			names = append(names, exchange.Name)
		}
	}
	return names
}

func wantWords(tb testing.TB, text string, words ...string) {
	tb.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			tb.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func want[T comparable](tb testing.TB, what string, got, wanted T) {
	tb.Helper()
	if got != wanted {
		tb.Errorf("%s = %+v, want %+v", what, got, wanted)
	}
}
