package backup_test

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) {
	if os.Getenv(doomedJobVariable) != "" {
		runDoomedJob()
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
	log     logBuffer
	// patience is for outages that a test does not mean to end.
	patience time.Duration
	pace     backup.Pace
}

func newFixture(t *testing.T, b *testbed.Broker) *fixture {
	t.Helper()
	v := b.VHost(t)
	job := config.Default()
	job.Mode = config.ModeBackup
	// Definitions cover the whole shared broker, and have tests of their own.
	job.Backup.IncludeDefinitions = false
	job.Source = &config.Source{
		Broker: config.Broker{
			AMQPURL: config.Secret(v.URL()), StreamPort: b.StreamPort,
			ManagementURL: b.ManagementURL(), ManagementUsername: testbed.Username, ManagementPassword: testbed.Password,
		},
		Queues: config.Selection{Vhosts: []string{v.Name}},
	}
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
	return backup.Run(ctx, job, f.store, observer, backup.Options{ToolVersion: "test", OutagePatience: f.patience, Pace: f.pace})
}

func (f *fixture) backUp(t *testing.T) *archive.Manifest {
	t.Helper()
	result, err := f.try(t.Context())
	if err != nil {
		t.Fatalf("backup failed: %v\n%s", err, f.log.String())
	}
	return result.Manifest
}

// backUpMeanwhile starts a backup. The channel closes without a manifest if it fails.
func (f *fixture) backUpMeanwhile(t *testing.T) <-chan *archive.Manifest {
	t.Helper()
	manifests := make(chan *archive.Manifest, 1)
	go func() {
		defer close(manifests)
		if result, err := f.try(t.Context()); err == nil {
			manifests <- result.Manifest
		}
	}()
	return manifests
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
	if err != nil {
		t.Fatal(err)
	}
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
	if err != nil {
		t.Fatal(err)
	}
	return backups
}

// stored returns the numbers in the bodies that a backup holds of a queue.
func (f *fixture) stored(t *testing.T, m *archive.Manifest, queue string) []int {
	t.Helper()
	opened, err := f.archive(t).Open(t.Context(), archive.Ref{ID: m.BackupID})
	if err != nil {
		t.Fatal(err)
	}
	entry := entryOf(t, opened.Manifest, queue)
	var numbers []int
	for _, segment := range entry.Segments {
		reader, err := opened.OpenSegment(t.Context(), segment, "")
		for err == nil {
			var record *archive.Record
			if record, err = reader.Next(); err == nil {
				numbers = append(numbers, testbed.Number(record.Body))
			}
		}
		if !errors.Is(err, io.EOF) {
			t.Fatal(err)
		}
		reader.Close()
	}
	if int64(len(numbers)) != entry.MessageCount {
		t.Errorf("the manifest counts %d messages of %q, and its segments hold %d", entry.MessageCount, queue, len(numbers))
	}
	return numbers
}

// wantCaptured checks that the backup has messages 0 to count-1 of the queue, in order.
func (f *fixture) wantCaptured(t *testing.T, m *archive.Manifest, queue string, count int) {
	t.Helper()
	if entry := entryOf(t, m, queue); entry.Status != archive.Captured {
		t.Fatalf("%q is %s: %s", queue, entry.Status, entry.Reason)
	}
	wantSequence(t, "the backup of "+queue, f.stored(t, m, queue), sequence(count))
}

func (f *fixture) wantNoManifest(t *testing.T) {
	t.Helper()
	_, err := f.archive(t).Open(t.Context(), archive.Ref{ID: f.job.BackupID})
	if !errors.Is(err, archive.ErrNotFound) && !errors.Is(err, archive.ErrUnfinished) {
		t.Fatalf("opening the failed backup gave %v, want no manifest", err)
	}
}

// wantUnread checks that the queue makes the backup partial, for a reason with all the words.
func wantUnread(t *testing.T, m *archive.Manifest, queue string, words ...string) {
	t.Helper()
	entry := entryOf(t, m, queue)
	if m.Status != archive.Partial || entry.Status != archive.Unread || entry.MessageCount != 0 {
		t.Fatalf("the backup is %s and %q is %s with %d messages, want it unread", m.Status, queue, entry.Status, entry.MessageCount)
	}
	wantWords(t, entry.Reason, words...)
}

func wantWords(t *testing.T, text string, words ...string) {
	t.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			t.Errorf("%q is missing from: %s", word, text)
		}
	}
}

func wantSequence(t *testing.T, what string, got, want []int) {
	t.Helper()
	for i := range min(len(got), len(want)) {
		if got[i] != want[i] {
			t.Fatalf("%s has message %d at position %d, want %d", what, got[i], i, want[i])
		}
	}
	if len(got) != len(want) {
		t.Fatalf("%s has %d messages, want %d", what, len(got), len(want))
	}
}

// wantAllOf checks that the queue still has messages 0 to count-1, in any order.
func (f *fixture) wantAllOf(t *testing.T, queue string, count int) {
	t.Helper()
	wantSequence(t, "the source, sorted,", slices.Sorted(slices.Values(testbed.Numbers(f.Drain(t, queue, count)))), sequence(count))
}

func entryOf(t *testing.T, m *archive.Manifest, queue string) archive.Queue {
	t.Helper()
	i := slices.IndexFunc(m.Queues, func(q archive.Queue) bool { return q.Name == queue })
	if i < 0 {
		t.Fatalf("the manifest has no queue %q", queue)
	}
	return m.Queues[i]
}

func sequence(count int) []int {
	numbers := make([]int, count)
	for i := range numbers {
		numbers[i] = i
	}
	return numbers
}

// eachQueueType runs the test on a classic and a quorum queue of each version.
func eachQueueType(t *testing.T, test func(t *testing.T, f *fixture, queueType string)) {
	t.Helper()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
			t.Run(queueType, func(t *testing.T) {
				t.Parallel()
				test(t, newFixture(t, b), queueType)
			})
		}
	})
}

// hookedStore calls a function before each segment or manifest is created.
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

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}
