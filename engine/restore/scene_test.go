package restore_test

import (
	"context"
	"errors"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// A scene is a restore job with a store and a target vhost of its own.
type scene struct {
	t        *testing.T
	target   *testbed.VHost
	store    storage.Store
	job      config.Job
	options  restore.Options
	observer event.Observer
	manifest *manifest.Manifest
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
	s.job.Target = new(streamtest.Settings(target))
	s.job.Restore.RestoreDefinitions, s.job.Restore.CreateMissingQueues = false, true
	var err error
	s.store, err = filesystem.New(s.job.Storage.Path)
	must(t, err)
	return s
}

// connectAs changes the job's AMQP login, and not its management login.
func (s *scene) connectAs(user testbed.User) {
	s.job.Target.AMQPURL = config.Secret(s.target.URLFor(user))
}

// throughProxy puts a proxy between the job and the target's AMQP port.
func (s *scene) throughProxy() *proxy.Proxy {
	s.t.Helper()
	link := proxy.New(s.t, s.target.Broker.AMQPPort)
	s.job.Target.AMQPURL = config.Secret(s.target.URLVia(link.Port()))
	return link
}

const syncedKey = ".state/offsets.db"

// syncEvery has the job keep a copy of its checkpoint in storage.
func (s *scene) syncEvery(seconds int) {
	s.job.OffsetStorage = &config.OffsetStorage{Backend: config.CheckpointSQLite}
	s.job.OffsetStorage.S3Key, s.job.OffsetStorage.SyncIntervalSecs = syncedKey, seconds
}

// withoutManagement leaves the job with AMQP alone.
func (s *scene) withoutManagement() {
	s.job.Target.ManagementURL, s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = "", "", ""
	s.job.Restore.CreateMissingQueues = false
}

func (s *scene) plan() *plan.Plan {
	s.t.Helper()
	preview, err := restore.NewPlan(s.t.Context(), s.job, s.store, s.observer, s.options)
	must(s.t, err)
	return preview
}

func (s *scene) try(ctx context.Context) (*restorereport.Report, error) {
	ctx, cancel := context.WithTimeout(ctx, 2*testbed.Patience)
	defer cancel()
	return restore.Run(ctx, s.job, s.store, s.observer, s.options)
}

func (s *scene) run() *restorereport.Report {
	s.t.Helper()
	report, err := s.try(s.t.Context())
	must(s.t, err)
	return report
}

// fail runs the job, and wants an error with all these words.
func (s *scene) fail(words ...string) *restorereport.Report {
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

// unhook undoes [scene.after], and lifts any rate limit.
func (s *scene) unhook() { s.job.Restore.RateLimitMessagesPerSec, s.observer.OnEvent = 0, nil }

// interrupt runs the job until a few hundred messages are published.
func (s *scene) interrupt() {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	defer cancel()
	s.after(200, cancel)
	defer s.unhook()
	report, err := s.try(ctx)
	if !errors.Is(err, context.Canceled) || report.Status != restorereport.Interrupted || report.RestoredMessages == report.ExpectedMessages {
		s.t.Fatalf("the run ended as %s with %d messages and error %v, want it interrupted", report.Status, report.RestoredMessages, err)
	}
}

func (s *scene) deleteQueue(name string) {
	s.t.Helper()
	s.target.Broker.API(s.t, "DELETE", testbed.Path("queues", s.target.Name, name), nil, nil)
}

// purge empties the queue "q".
func (s *scene) purge() {
	s.t.Helper()
	_, err := s.target.Channel(s.t).QueuePurge("q", false)
	must(s.t, err)
}

// logWatch tells when a line with some words is logged.
type logWatch struct {
	words string
	seen  chan struct{}
	once  sync.Once
}

func (s *scene) watchLog(words string) <-chan struct{} {
	w := &logWatch{words: words, seen: make(chan struct{})}
	s.observer.Logger = slog.New(slog.NewTextHandler(w, nil))
	return w.seen
}

func (w *logWatch) Write(line []byte) (int, error) {
	if strings.Contains(string(line), w.words) {
		w.once.Do(func() { close(w.seen) })
	}
	return len(line), nil
}
