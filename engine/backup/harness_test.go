package backup_test

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) {
	if os.Getenv(killedJobVariable) != "" {
		runKilledJob()
	}
	if os.Getenv(killedDrainVariable) != "" {
		runKilledDrain()
	}
	state, err := os.MkdirTemp("", "backup-test-state")
	if err == nil {
		err = os.Setenv("XDG_STATE_HOME", state)
	}
	if err != nil {
		panic(err)
	}
	code := m.Run()
	if err := errors.Join(testbed.StopShared(), os.RemoveAll(state)); err != nil {
		panic(err)
	}
	os.Exit(code)
}

// fixture backs up one vhost, with default settings until a test changes them.
type fixture struct {
	*testbed.VHost

	job     config.Job
	store   storage.Store
	onEvent func(event.Event)
	log     testbed.Output
	// outageTimeout is for outages that a test does not mean to end.
	outageTimeout time.Duration
	pace          follow.Pace
}

func newFixture(t *testing.T, b *testbed.Broker) *fixture {
	t.Helper()
	v := b.VHost(t)
	job := config.Default()
	job.Mode = config.ModeBackup
	// Definitions cover the whole shared broker, and have tests of their own.
	job.Backup.IncludeDefinitions = false
	job.Source = &config.Source{Broker: streamtest.Settings(v), Queues: config.Selection{Vhosts: []string{v.Name}}}
	return &fixture{VHost: v, job: job, store: memory.New()}
}

func (f *fixture) loginAs(user testbed.User) {
	f.job.Source.AMQPURL = config.Secret(f.URLFor(user))
	f.job.Source.ManagementUsername, f.job.Source.ManagementPassword = user.Name, config.Secret(user.Password)
}

// try runs the job, under a new id unless the test has set one.
func (f *fixture) try(ctx context.Context) (*backup.Result, error) {
	job := f.job
	if job.BackupID == "" {
		job.BackupID = testbed.UniqueName("backup")
	}
	observer := event.Observer{Logger: slog.New(slog.NewTextHandler(&f.log, nil)), OnEvent: f.onEvent}
	return backup.Run(ctx, job, f.store, observer, backup.Options{ToolVersion: "test", OutageTimeout: f.outageTimeout, Pace: f.pace})
}

func (f *fixture) backUp(t *testing.T) *manifest.Manifest {
	t.Helper()
	result, err := f.try(t.Context())
	if err != nil {
		t.Fatalf("backup failed: %v\n%s", err, f.log.String())
	}
	return result.Manifest
}

// start runs the job in the background, and returns what waits for its manifest.
func (f *fixture) start(ctx context.Context, t *testing.T) (finish func() *manifest.Manifest) {
	t.Helper()
	var result *backup.Result
	outcome := make(chan error, 1)
	go func() {
		var err error
		result, err = f.try(ctx)
		outcome <- err
	}()
	wait := sync.OnceValue(func() error {
		select {
		case err := <-outcome:
			return err
		case <-time.After(testbed.Patience):
			return errors.New("it did not end")
		}
	})
	t.Cleanup(func() { _ = wait() }) // A test that failed early must not delete the vhost under the job.
	return func() *manifest.Manifest {
		t.Helper()
		if err := wait(); err != nil {
			t.Fatalf("backup failed: %v\n%s", err, f.log.String())
		}
		return result.Manifest
	}
}

// failAt runs the job into a store that refuses the keys with name in them, and wants an
// error with all the words.
func (f *fixture) failAt(t *testing.T, name string, words ...string) {
	t.Helper()
	healthy := f.store
	f.store = hookedStore{Store: healthy, beforeCreate: func(_ context.Context, key string) error {
		if strings.Contains(key, name) {
			return storage.ErrDenied
		}
		return nil
	}}
	_, err := f.try(t.Context())
	f.store = healthy
	if !errors.Is(err, storage.ErrDenied) {
		t.Fatalf("got %v, want the store's failure", err)
	}
	wantWords(t, err.Error(), words...)
	f.wantNoManifest(t)
}

func (f *fixture) awaitLog(t *testing.T, words string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if log := f.log.String(); !strings.Contains(log, words) {
			return errors.New(words + " is not in the log: " + log)
		}
		return nil
	})
}

func (f *fixture) plan(t *testing.T) *backup.Plan {
	t.Helper()
	plan, err := backup.NewPlan(t.Context(), f.job, f.store, event.Observer{}, backup.Options{})
	must(t, err)
	return plan
}

// whileHeld runs act once, when the first message has been taken. The read waits for it.
func (f *fixture) whileHeld(act func()) {
	once := sync.OnceFunc(act)
	f.onEvent = func(e event.Event) {
		if e.Kind == event.Read {
			once()
		}
	}
}

func (f *fixture) archive(t *testing.T) *archive.Archive {
	t.Helper()
	backups, err := archive.New(f.store, f.job.Encryption)
	must(t, err)
	return backups
}

func (f *fixture) open(t *testing.T, id string) *archive.Backup {
	t.Helper()
	opened, err := catalog.Open(t.Context(), f.archive(t), archive.Ref{ID: id})
	must(t, err)
	return opened
}

// eachQueueType runs the test on a classic and a quorum queue of each version.
func eachQueueType(t *testing.T, test func(t *testing.T, f *fixture, queueType string)) {
	t.Helper()
	testbed.EachVersion(t, onQueueTypes(test))
}

// everyQueueType is eachQueueType on the older releases too.
func everyQueueType(t *testing.T, test func(t *testing.T, f *fixture, queueType string)) {
	t.Helper()
	testbed.EveryVersion(t, onQueueTypes(test))
}

func onQueueTypes(test func(t *testing.T, f *fixture, queueType string)) func(*testing.T, *testbed.Broker) {
	return func(t *testing.T, b *testbed.Broker) {
		for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
			t.Run(queueType, func(t *testing.T) {
				t.Parallel()
				test(t, newFixture(t, b), queueType)
			})
		}
	}
}

// hookedStore calls a function before each object is created.
type hookedStore struct {
	storage.Store

	beforeCreate func(ctx context.Context, key string) error
}

func (s hookedStore) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if err := s.beforeCreate(ctx, key); err != nil {
		return err
	}
	return s.Store.Create(ctx, key, data, size)
}

func next[T any](t *testing.T, values <-chan T) T {
	t.Helper()
	select {
	case value, open := <-values:
		if open {
			return value
		}
		t.Fatal("the channel closed")
	case <-time.After(testbed.Patience):
		t.Fatal("nothing came")
	}
	panic("unreachable")
}

// awaitClock is for a test whose subject is the difference between two timestamps.
func awaitClock(t *testing.T, until time.Time) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if time.Now().Before(until) {
			return errors.New("the clock has not reached " + until.String())
		}
		return nil
	})
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// readOnlyStore refuses every write.
type readOnlyStore struct{ storage.Store }

func (readOnlyStore) Create(context.Context, string, io.ReaderAt, int64) error {
	return storage.ErrDenied
}

func (readOnlyStore) Put(context.Context, string, io.ReaderAt, int64) error { return storage.ErrDenied }
