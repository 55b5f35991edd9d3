package backup_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/journal"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// recording is a job that journals every queue of its vhost, with publishers that note what was confirmed and when.
type recording struct {
	*fixture

	mu sync.Mutex
	// sent has, for each routing key, the span in which each numbered message was published and confirmed.
	sent map[string][]manifest.Range
}

const recordedExchange = "in"

// newRecording declares a queue of each given type, named and bound by its type.
func newRecording(t *testing.T, b *testbed.Broker, queueTypes ...string) *recording {
	t.Helper()
	r := &recording{fixture: newFixture(t, b), sent: map[string][]manifest.Range{}}
	r.job.BackupID, r.job.Backup.StopAtCurrentDepth, r.job.Backup.Journal.Queues = "live", false, []string{"*"}
	const often = 150 * time.Millisecond
	r.pace.ManifestEvery, r.pace.Journal = often, journal.Pace{CommitEvery: often, BindEvery: 3 * often, SettleWithin: time.Millisecond}
	r.Exchange(t, recordedExchange, "topic")
	for _, queueType := range queueTypes {
		r.Declare(t, queueType, queueType, nil)
		r.Bind(t, queueType, recordedExchange, queueType)
	}
	return r
}

// record starts the job, and returns when it is following. Its result stops the job.
func (r *recording) record(t *testing.T) (stop func() *manifest.Manifest) {
	t.Helper()
	awaitFollowing := r.expectFollowing()
	ctx, cancel := context.WithCancel(t.Context())
	finish := r.start(ctx, t)
	t.Cleanup(cancel)
	awaitFollowing(t)
	return func() *manifest.Manifest {
		t.Helper()
		cancel()
		return finish()
	}
}

// expectFollowing returns a wait for the next time that a cycle has captured its queues. A stop before then leaves it running.
func (r *recording) expectFollowing() (await func(*testing.T)) {
	const following = "following streams until stopped"
	before := strings.Count(r.log.String(), following)
	return func(t *testing.T) {
		t.Helper()
		testbed.Eventually(t, func() error {
			if log := r.log.String(); strings.Count(log, following) == before {
				return errors.New("the job is not following: " + log)
			}
			return nil
		})
	}
}

// slowDown is for a test that waits for the broker's statistics, which come every five seconds however often they are asked for.
func (r *recording) slowDown() {
	r.pace.Journal = journal.Pace{CommitEvery: time.Second, ProbeEvery: 300 * time.Millisecond, SettleWithin: time.Millisecond}
}

// send publishes the next numbered messages with a routing key, and waits for their confirms.
func (r *recording) send(t *testing.T, exchange, key string, count int, edit func(*amqp.Publishing)) {
	t.Helper()
	must(t, r.sendOn(t.Context(), r.Channel(t), exchange, key, count, edit))
}

func (r *recording) sendOn(ctx context.Context, ch *amqp.Channel, exchange, key string, count int, edit func(*amqp.Publishing)) error {
	r.mu.Lock()
	first := len(r.sent[key])
	r.mu.Unlock()
	span := manifest.Range{First: time.Now().UnixMilli()}
	err := testbed.Publish(ctx, ch, exchange, key, count, func(i int) amqp.Publishing {
		m := testbed.Numbered(first, 100)(i)
		if edit != nil {
			edit(&m)
		}
		return m
	})
	if span.Last = time.Now().UnixMilli(); err == nil {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.sent[key] = append(r.sent[key], slices.Repeat([]manifest.Range{span}, count)...)
	}
	return err
}

// keepSending publishes with each key until its result is called. Its pauses leave some commits with no message.
func (r *recording) keepSending(t *testing.T, keys ...string) (stop func()) {
	t.Helper()
	ch, stopped := r.Channel(t), make(chan struct{})
	var sending sync.WaitGroup
	sending.Go(func() {
		for {
			for _, key := range keys {
				if err := r.sendOn(context.WithoutCancel(t.Context()), ch, recordedExchange, key, 5, nil); err != nil {
					t.Error(err)
					return
				}
			}
			select {
			case <-stopped:
				return
			case <-time.After(300 * time.Millisecond):
			}
		}
	})
	stop = sync.OnceFunc(func() {
		close(stopped)
		sending.Wait()
	})
	t.Cleanup(stop)
	return stop
}

// cycles returns the job's backups that have a manifest, oldest first.
func (r *recording) cycles(t *testing.T) (cycles []*archive.Backup) {
	t.Helper()
	for id := r.job.BackupID; ; id = catalog.NextCycle(id) {
		stored, err := r.archive(t).Find(t.Context(), id)
		if errors.Is(err, archive.ErrNotFound) {
			return cycles
		}
		must(t, err)
		cycles = append(cycles, stored)
	}
}

// await waits until the queue's entry in the last cycle is as wanted.
func (r *recording) await(t *testing.T, queue string, wanted func(manifest.JournaledQueue) bool) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var entry manifest.JournaledQueue
		if cycles := r.cycles(t); len(cycles) > 0 {
			if entry, _ = journalEntry(cycles[len(cycles)-1].Manifest, queue); entry.Name != "" && wanted(entry) {
				return nil
			}
		}
		return fmt.Errorf("the journal has %+v, resuming from %s\n%s", entry.Gaps, entry.Resume, r.log.String())
	})
}

func (r *recording) awaitCovered(t *testing.T, queues ...string) {
	t.Helper()
	now := time.Now().UnixMilli()
	for _, queue := range queues {
		r.await(t, queue, func(q manifest.JournaledQueue) bool { return q.Covered.Last >= now })
	}
}

func (r *recording) awaitGap(t *testing.T, queue string) {
	t.Helper()
	r.await(t, queue, func(q manifest.JournaledQueue) bool { return len(q.Gaps) > 0 })
}

func (r *recording) awaitCounted(t *testing.T, queues ...string) {
	t.Helper()
	now := time.Now().UnixMilli()
	for _, queue := range queues {
		r.await(t, queue, func(q manifest.JournaledQueue) bool { return q.CountedUntil >= now })
	}
}

func journalEntry(m *manifest.Manifest, queue string) (_ manifest.JournaledQueue, number uint32) {
	for i, q := range m.Journal.Queues {
		if q.Name == queue {
			return q, uint32(i + 1)
		}
	}
	return manifest.JournaledQueue{}, 0
}

// journaled is one queue's journal, over all cycles.
type journaled struct {
	numbers []int
	// arrivals has an element for each number.
	arrivals []manifest.Range
	depths   []message.Message
	covered  *manifest.Range
	gaps     []manifest.Gap
}

// journalOf also checks what holds for every journal.
func (r *recording) journalOf(t *testing.T, queue string) (j journaled) {
	t.Helper()
	for _, cycle := range r.cycles(t) {
		entry, number := journalEntry(cycle.Manifest, queue)
		if number == 0 {
			continue
		}
		if j.covered != nil && entry.Covered.First != j.covered.Last {
			t.Errorf("%s covers %q from %d, and the cycle before it until %d", cycle.ID, queue, entry.Covered.First, j.covered.Last)
		}
		j.covered, j.gaps = j.covered.Extend(entry.Covered.First).Extend(entry.Covered.Last), append(j.gaps, entry.Gaps...)
		before := len(j.numbers)
		for _, stored := range cycle.Manifest.Journal.Segments {
			j.read(t, cycle, stored, number)
		}
		if added := int64(len(j.numbers) - before); added != entry.MessageCount {
			t.Errorf("%s counts %d messages of %q, and has %d", cycle.ID, entry.MessageCount, queue, added)
		}
	}
	for i, arrival := range j.arrivals {
		if previous := j.arrivals[max(0, i-1)]; arrival.First > arrival.Last || arrival.First < previous.First || arrival.Last < previous.Last {
			t.Fatalf("a message of %q arrived in %v, after one in %v", queue, arrival, previous)
		}
	}
	return j
}

func (j *journaled) read(t *testing.T, cycle *archive.Backup, stored manifest.Segment, number uint32) {
	t.Helper()
	records, err := cycle.OpenSegment(t.Context(), stored, "")
	must(t, err)
	defer func() { must(t, records.Close()) }()
	for {
		m, err := records.Next()
		if errors.Is(err, io.EOF) {
			return
		}
		switch must(t, err); {
		case m.Queue != number:
		case m.Kind == message.Depth:
			j.depths = append(j.depths, *m)
		case m.Kind == message.FromAMQP10:
			var decoded amqp10.Message
			must(t, decoded.UnmarshalBinary(m.Body))
			j.add(decoded.GetData(), m)
		default:
			j.add(m.Body, m)
			properties, err := content.Parse(m.Properties)
			must(t, err)
			if _, has := properties.Counter(content.DeliveryCountHeader); has {
				t.Errorf("message %d has the companion's delivery count", testbed.Number(m.Body))
			}
		}
	}
}

func (j *journaled) add(body []byte, m *message.Message) {
	j.numbers, j.arrivals = append(j.numbers, testbed.Number(body)), append(j.arrivals, manifest.Range{First: m.Earliest, Last: m.CapturedAt})
}

// wantAccounted wants each message that was sent with the queue's name as its key to be journaled once, in order and
// at its time, or else to lie outside the coverage or in a gap. The gaps must have just these codes. It returns how many are in gaps.
func (r *recording) wantAccounted(t *testing.T, queue string, codes ...reason.Code) (inGaps int) {
	t.Helper()
	j, sent := r.journalOf(t, queue), r.sent[queue]
	overlap := func(a, b manifest.Range) bool { return a.First <= b.Last && b.First <= a.Last }
	for i, number := range j.numbers {
		if i > 0 && number <= j.numbers[i-1] {
			t.Fatalf("%q has message %d after %d\n%s", queue, number, j.numbers[i-1], r.log.String())
		}
		if !overlap(j.arrivals[i], sent[number]) {
			t.Fatalf("message %d of %q was sent in %v, and is said to have arrived in %v", number, queue, sent[number], j.arrivals[i])
		}
	}
	for number, span := range sent {
		switch _, found := slices.BinarySearch(j.numbers, number); {
		case found, span.First <= j.covered.First, span.Last > j.covered.Last:
		case slices.ContainsFunc(j.gaps, func(gap manifest.Gap) bool { return overlap(gap.Range, span) }):
			inGaps++
		default:
			t.Fatalf("message %d of %q, sent in %v, is neither journaled nor in one of the gaps %v", number, queue, span, j.gaps)
		}
	}
	var got []reason.Code
	for _, gap := range j.gaps {
		got = append(got, gap.Code)
	}
	if got = slices.Compact(slices.Sorted(slices.Values(got))); !slices.Equal(got, slices.Sorted(slices.Values(codes))) {
		t.Errorf("%q has the gaps %v, want those of %v", queue, j.gaps, codes)
	}
	return inGaps
}

// companions returns the names of the vhost's companion queues.
func (r *recording) companions(t *testing.T) (names []string) {
	t.Helper()
	var queues []struct{ Name string }
	r.Broker.API(t, "GET", testbed.Path("queues", r.Name)+"?disable_stats=true", nil, &queues)
	for _, q := range queues {
		if strings.HasPrefix(q.Name, "rabbitmq-backup.journal.") {
			names = append(names, q.Name)
		}
	}
	return names
}

// troubledStore lets a test come between the job and the writes to its cycles.
type troubledStore struct {
	storage.Store

	// trouble, if set, is given each write to make, or not.
	trouble atomic.Pointer[func(ctx context.Context, key string, write func() error) error]
}

func (s *troubledStore) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.write(ctx, key, func() error { return s.Store.Create(ctx, key, data, size) })
}

func (s *troubledStore) Put(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	return s.write(ctx, key, func() error { return s.Store.Put(ctx, key, data, size) })
}

func (s *troubledStore) write(ctx context.Context, key string, write func() error) error {
	if trouble := s.trouble.Load(); trouble != nil && strings.HasPrefix(key, "live") {
		return (*trouble)(ctx, key, write)
	}
	return write()
}
