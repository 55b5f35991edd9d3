package backup_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp10 "github.com/Azure/go-amqp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

var bothTypes = []string{testbed.Classic, testbed.Quorum}

func TestJournalHasEachMessageOnceThroughCutsStopsAndCycles(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		r := newRecording(t, b, bothTypes...)
		link := proxy.New(t, b.AMQPPort)
		r.job.Source.AMQPURL = config.Secret(r.URLVia(link.Port()))
		r.send(t, recordedExchange, testbed.Classic, 7, nil)
		stop := r.record(t)
		stopSending := r.keepSending(t, bothTypes...)
		for range 2 {
			r.awaitCovered(t, bothTypes...)
			link.DropAll()
		}
		r.awaitCovered(t, bothTypes...)
		first := stop()
		r.wantCaptured(t, first, testbed.Classic, 7)
		if first.Status != manifest.Complete || first.ContinuedAs != catalog.NextCycle("live") || len(first.Queues) != 2 {
			t.Errorf("the stopped cycle is %s with %d queues, and continued as %q", first.Status, len(first.Queues), first.ContinuedAs)
		}

		r.pace.LongestCycle, r.pace.LookEvery = time.Millisecond, 300*time.Millisecond
		stop = r.record(t)
		r.awaitLog(t, "the next begins")
		stopSending()
		stop()

		r.pace.LongestCycle = 0
		stop = r.record(t)
		r.awaitCovered(t, bothTypes...)
		stop()
		for _, queue := range bothTypes {
			r.wantAccounted(t, queue)
			if j := r.journalOf(t, queue); len(j.numbers) == 0 || j.numbers[len(j.numbers)-1] != len(r.sent[queue])-1 {
				t.Errorf("the journal of %q ends before the last of %d messages", queue, len(r.sent[queue]))
			}
		}
		for _, companion := range r.companions(t) {
			r.WaitDepth(t, companion, 0)
		}
	})
}

func TestAJournalThatIsStoppedAsItStartsEndsCleanly(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), testbed.Classic)
	r.job.Backup.IncludeDefinitions = true
	// The first stop comes while the capture waits for the counters.
	brief := r.pace.Journal.SettleWithin
	r.pace.Journal.SettleWithin = testbed.Patience
	ctx, cancel := context.WithCancel(t.Context())
	finish := r.start(ctx, t)
	r.awaitLog(t, "counters have settled")
	cancel()
	m := finish()
	if entry, _ := journalEntry(m, testbed.Classic); m.Status != manifest.Running || len(m.Queues) > 0 || entry.Covered.Last != entry.Covered.First {
		t.Errorf("the stopped job is %s with %d queues, and covers %v", m.Status, len(m.Queues), entry.Covered)
	}
	r.pace.Journal.SettleWithin = brief
	r.record(t)()

	store := &troubledStore{Store: r.store}
	r.store = store
	for _, stopAt := range []string{"definitions", manifest.FileName, "/" + testbed.Classic + "/"} {
		r.send(t, recordedExchange, testbed.Classic, 2, nil)
		ctx, cancel := context.WithCancel(t.Context())
		store.trouble.Store(new(func(ctx context.Context, key string, write func() error) error {
			if !strings.Contains(key, stopAt) || errors.Is(ctx.Err(), context.Canceled) {
				return write()
			}
			cancel()
			if errors.Is(ctx.Err(), context.Canceled) {
				return errors.New("the request was given up") // Not every client wraps the context's error.
			}
			return write()
		}))
		r.start(ctx, t)()
		cancel()
	}
	store.trouble.Store(nil)
	stop := r.record(t)
	r.awaitCovered(t, testbed.Classic)
	r.wantCaptured(t, stop(), testbed.Classic, 6)
	r.wantAccounted(t, testbed.Classic)
	wantSequence(t, "the journal", r.journalOf(t, testbed.Classic).numbers, sequence(6))
}

func TestAJournalDoesNotGoOnInAnotherCluster(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), testbed.Classic)
	stopped := r.record(t)()
	if stopped.SourceClusterID == "" {
		t.Fatal("the manifest lacks the cluster's id")
	}
	for _, change := range []func(*manifest.Manifest){
		func(m *manifest.Manifest) { m.SourceCluster = "lost" },
		func(m *manifest.Manifest) { m.SourceClusterID = "lost" },
	} {
		other := *stopped
		change(&other)
		data, err := other.Encode()
		must(t, err)
		must(t, storage.PutBytes(t.Context(), r.store, other.BackupID+"/"+manifest.FileName, data))
		_, err = backup.NewPlan(t.Context(), r.job, r.store, event.Observer{}, backup.Options{})
		wantWords(t, fmt.Sprint(err), `"lost"`, "another backup_id")
		_, err = r.try(t.Context())
		wantWords(t, fmt.Sprint(err), `"lost"`, "another backup_id")
	}
}

func TestJournalNotesDepthsAndNeverAFalseEmptiness(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), bothTypes...)
	r.slowDown()
	r.pace.Journal.DepthEvery = time.Second
	stop := r.record(t)
	awaitDepth := func(queue string, ready, unacknowledged, since int64) {
		testbed.Eventually(t, func() error {
			if slices.ContainsFunc(r.journalOf(t, queue).depths, func(d message.Message) bool {
				return d.Ready == ready && d.Unacknowledged == unacknowledged && d.Earliest > since
			}) {
				return nil
			}
			return errors.New("the journal lacks a depth of " + queue)
		})
	}
	held := map[string][]amqp.Delivery{}
	for _, queue := range bothTypes {
		r.send(t, recordedExchange, queue, 3, nil)
		held[queue] = r.Hold(t, queue, 3)
	}
	filled := time.Now().UnixMilli()
	for _, queue := range bothTypes {
		awaitDepth(queue, 0, 3, 0)
	}
	emptied := time.Now().UnixMilli()
	for _, queue := range bothTypes {
		must(t, held[queue][2].Ack(true))
	}
	for _, queue := range bothTypes {
		awaitDepth(queue, 0, 0, r.journalOf(t, queue).arrivals[2].Last)
	}
	// An idle job stores no segments, and still covers more.
	r.awaitCovered(t, bothTypes...)
	segments := len(r.cycles(t)[0].Manifest.Journal.Segments)
	r.awaitCovered(t, bothTypes...)
	if m := stop(); len(m.Journal.Segments) != segments {
		t.Errorf("the idle job went from %d segments to %d", segments, len(m.Journal.Segments))
	}
	for _, queue := range bothTypes {
		for _, d := range r.journalOf(t, queue).depths {
			if d.Ready+d.Unacknowledged == 0 && d.Earliest > filled && d.CapturedAt < emptied {
				t.Errorf("%q is said to be empty from %d to %d, while it had messages", queue, d.Earliest, d.CapturedAt)
			}
		}
	}
}

func TestKilledJournalResumesWithNoMessageLostOrDoubled(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), bothTypes...)
	child := r.processToKill(t, "no queue")
	child.Env = append(child.Env, "XDG_STATE_HOME="+t.TempDir())
	must(t, child.Start())
	r.awaitCovered(t, bothTypes...)
	stopSending := r.keepSending(t, bothTypes...)
	r.await(t, testbed.Quorum, func(q manifest.JournaledQueue) bool { return q.MessageCount > 0 })
	must(t, child.Process.Kill())
	_ = child.Wait()

	store := &troubledStore{Store: r.store}
	r.store, r.pace.ClaimLapse = store, time.Second
	stop := r.record(t)
	// The worst moment is when a manifest is stored and nothing is acknowledged.
	r.awaitCovered(t, bothTypes...)
	awaitFollowing := r.expectFollowing()
	store.trouble.Store(new(func(_ context.Context, key string, write func() error) error {
		if !strings.HasSuffix(key, manifest.FileName) {
			return write()
		}
		return errors.Join(write(), storage.ErrThrottled)
	}))
	r.awaitLog(t, "the cycle was interrupted")
	store.trouble.Store(nil)
	awaitFollowing(t)
	stopSending()
	r.awaitCovered(t, bothTypes...)
	if m := stop(); m.BackupID != "live" || m.Status != manifest.Complete {
		t.Errorf("the job ended with %q, which is %s", m.BackupID, m.Status)
	}
	for _, queue := range bothTypes {
		r.wantAccounted(t, queue)
		wantSequence(t, queue, r.journalOf(t, queue).numbers, sequence(len(r.sent[queue])))
	}
}

func TestJournalSaysUpToWhenItIsWholeOnceItsSourceIsGone(t *testing.T) {
	t.Parallel()
	b := testbed.Source(t)
	r := newRecording(t, b, testbed.Quorum)
	link := proxy.New(t, b.AMQPPort)
	r.job.Source.AMQPURL = config.Secret(r.URLVia(link.Port()))
	stop := r.record(t)
	stopSending := r.keepSending(t, testbed.Quorum)
	r.awaitCovered(t, testbed.Quorum)
	link.Refuse()
	link.DropAll()
	lost := time.Now().UnixMilli()
	r.awaitLog(t, "cannot read the queue's companion")
	stopSending()
	entry, _ := journalEntry(stop(), testbed.Quorum)
	if r.wantAccounted(t, testbed.Quorum); entry.Covered.Last > lost {
		t.Errorf("the journal covers until %d, and lost its source at %d", entry.Covered.Last, lost)
	}
}

func TestACycleThatEndsWithoutItsBrokerIsLeftAsAKillLeavesIt(t *testing.T) {
	t.Parallel()
	for name, longestCycle := range map[string]time.Duration{"by a stop": time.Hour, "by its age": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRecording(t, testbed.Source(t), testbed.Classic)
			api := proxy.NewManagement(t, r.Broker.ManagementPort)
			r.job.Source.ManagementURL, r.outageTimeout = api.URL(), time.Second
			r.pace.LongestCycle, r.pace.LookEvery = longestCycle, 200*time.Millisecond
			stop := r.record(t)
			r.send(t, recordedExchange, testbed.Classic, 5, nil)
			r.awaitCovered(t, testbed.Classic)
			api.Close()
			if longestCycle < time.Hour {
				r.awaitLog(t, "the cycle was interrupted")
			}
			stop()

			for _, cycle := range r.cycles(t) {
				if m := cycle.Manifest; m.Status == manifest.Partial || len(m.Lacks) > 0 {
					t.Errorf("%s is %s, and lacks %v", cycle.ID, m.Status, m.Lacks)
				}
			}
			wantSequence(t, "the journal", r.journalOf(t, testbed.Classic).numbers, sequence(5))
		})
	}
}

func TestJournalReportsWhatItsCompanionsDropped(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), testbed.Classic)
	for _, queue := range []string{"stalled", "away", "expiring"} {
		r.Declare(t, queue, testbed.Classic, nil)
		r.Bind(t, queue, recordedExchange, queue)
	}
	store := &troubledStore{Store: r.store}
	r.store, r.job.Backup.Journal.MaxBytes, r.pace.Journal.StallAfter = store, 1<<20, time.Second
	large := func(m *amqp.Publishing) { m.Body = testbed.Body(testbed.Number(m.Body), 32<<10) }
	brief := func(m *amqp.Publishing) { m.Expiration = "1" }
	stop := r.record(t)
	r.send(t, recordedExchange, "expiring", 1, func(m *amqp.Publishing) { m.Expiration = "300" })
	r.awaitCovered(t, "expiring")

	healed := make(chan struct{})
	store.trouble.Store(new(func(ctx context.Context, _ string, write func() error) error {
		select {
		case <-healed:
		case <-ctx.Done():
		}
		return write()
	}))
	r.send(t, recordedExchange, testbed.Classic, 20, nil)
	r.awaitLog(t, "storage does not answer")
	r.awaitNoConsumers(t)
	r.send(t, recordedExchange, "stalled", 50, large)
	r.send(t, recordedExchange, testbed.Classic, 20, nil)
	close(healed)
	r.awaitCovered(t, "stalled", testbed.Classic)
	stop()

	bulky := large
	if r.Broker.ClusterAtLeast(4, 3) { // Properties count towards the limit too.
		bulky = func(m *amqp.Publishing) { m.Headers = amqp.Table{"padding": make([]byte, 32<<10)} }
	}
	r.send(t, recordedExchange, "away", 50, bulky)
	r.send(t, recordedExchange, "expiring", 5, brief)
	r.send(t, recordedExchange, testbed.Classic, 10, large)
	awaitClock(t, time.Now().Add(400*time.Millisecond))
	stop = r.record(t)
	r.awaitCovered(t, "away", "expiring", testbed.Classic)
	m := stop()

	r.wantAccounted(t, testbed.Classic)
	for queue, code := range map[string]reason.Code{"stalled": reason.Overflow, "away": reason.Overflow, "expiring": reason.Expired} {
		if r.wantAccounted(t, queue, code) == 0 {
			t.Errorf("%q lost nothing", queue)
		}
	}
	wantWords(t, strings.Join(m.Journal.GapRemarks(), "\n"), `"away"`, "overflow", "max_bytes")
	if m.Status != manifest.Complete {
		t.Errorf("gaps made the cycle %s", m.Status)
	}
}

func (r *recording) awaitNoConsumers(t *testing.T) {
	t.Helper()
	ch := r.Channel(t)
	for _, name := range r.companions(t) {
		testbed.Eventually(t, func() error {
			if q, err := ch.QueueDeclarePassive(name, true, false, false, false, nil); err != nil || q.Consumers > 0 {
				return errors.Join(err, errors.New("a companion has a consumer"))
			}
			return nil
		})
	}
}

// One job has all the cases, because each reading of the counters takes 12 seconds to settle.
func TestJournalReportsWhatOnlyTheCountersShow(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		r := newRecording(t, b, bothTypes...)
		r.slowDown()
		for _, queue := range []string{"named", "unforeseen", "masked", "linked"} {
			r.Declare(t, queue, testbed.Classic, nil)
			r.Bind(t, queue, recordedExchange, queue)
		}
		r.job.Source.Queues.Exclude = []string{"retry"}
		r.Declare(t, "retry", testbed.Classic, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": recordedExchange, "x-dead-letter-routing-key": "masked"})
		stop := r.record(t)
		r.awaitCounted(t, "named")
		r.send(t, "", "named", 2, nil)
		for _, queue := range []string{"named", testbed.Classic, testbed.Quorum} {
			r.send(t, recordedExchange, queue, 4, nil)
		}
		r.Drain(t, testbed.Quorum, 4)
		stop()

		const deadLetters = 8
		r.Publish(t, "", "retry", deadLetters, testbed.Numbered(0, 0))
		for _, queue := range []string{"unforeseen", "masked"} {
			r.send(t, recordedExchange, queue, 5, func(m *amqp.Publishing) { m.Expiration = "1" })
		}
		r.send(t, recordedExchange, testbed.Classic, 4, nil)
		awaitClock(t, time.Now().Add(time.Second))
		want := map[string]reason.Code{"named": reason.DefaultExchange, "unforeseen": reason.Expired, "masked": reason.Expired}
		if b.AtLeast(4, 0) {
			amqp10test.Send(t, r.VHost, amqp10test.Queue("linked"), amqp10test.Numbered(0, 1)...)
			want["linked"] = reason.Bypassed
		}
		sent := time.Now().UnixMilli()
		stop = r.record(t)
		r.awaitCounted(t, bothTypes...)
		for queue := range want {
			r.awaitGap(t, queue)
		}
		stop()

		for _, queue := range bothTypes {
			r.wantAccounted(t, queue)
		}
		for queue, lost := range map[string]int{"named": 2, "unforeseen": 5} {
			if inGaps := r.wantAccounted(t, queue, want[queue]); inGaps != lost {
				t.Errorf("%q has %d messages in gaps, want %d", queue, inGaps, lost)
			}
			delete(want, queue)
		}
		for queue, code := range want {
			if gaps := r.journalOf(t, queue).gaps; len(gaps) != 1 || gaps[0].Code != code || gaps[0].First > r.sent["masked"][0].First || gaps[0].Last < sent {
				t.Errorf("%q has the gaps %v, want one of %s until %d", queue, gaps, code, sent)
			}
		}
	})
}

func TestJournalReportsTheTimeBeforeItFollowedABinding(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t))
	r.Declare(t, "rebound", testbed.Classic, nil)
	r.Bind(t, "rebound", recordedExchange, "other")
	r.record(t)()

	// The job is away, so these are certain to come before it follows.
	queues := []string{"rebound", "late"}
	r.Declare(t, "late", testbed.Classic, nil)
	for _, queue := range queues {
		r.Bind(t, queue, recordedExchange, queue)
		r.send(t, recordedExchange, queue, 3, nil)
	}
	stop := r.record(t)
	for _, queue := range queues {
		r.send(t, recordedExchange, queue, 4, nil)
	}
	r.awaitCovered(t, queues...)
	stop()
	for _, queue := range queues {
		if inGaps := r.wantAccounted(t, queue, reason.Unbound); inGaps != 3 {
			t.Errorf("%q has %d messages in gaps", queue, inGaps)
		}
	}
}

func TestJournalOutlivesItsCompanionAndItsQueue(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), testbed.Classic)
	r.job.Backup.IncludeDefinitions, r.pace.Journal.RetireAfter = true, time.Millisecond
	stop := r.record(t)
	r.send(t, recordedExchange, testbed.Classic, 3, nil)
	r.awaitCovered(t, testbed.Classic)
	ch := r.Channel(t)
	_, err := ch.QueueDelete(r.companions(t)[0], false, false, false)
	must(t, err)
	r.send(t, recordedExchange, testbed.Classic, 3, nil)
	r.await(t, testbed.Classic, func(q manifest.JournaledQueue) bool {
		return len(q.Gaps) > 0 && !slices.ContainsFunc(q.Gaps, func(gap manifest.Gap) bool { return gap.Last >= q.Covered.Last })
	})
	mended := time.Now().UnixMilli()
	r.send(t, recordedExchange, testbed.Classic, 3, nil)
	r.awaitCovered(t, testbed.Classic)

	_, err = ch.QueueDelete(testbed.Classic, false, false, false)
	must(t, err)
	r.Declare(t, "late", testbed.Quorum, nil)
	r.Bind(t, "late", recordedExchange, "late")
	r.await(t, testbed.Classic, func(q manifest.JournaledQueue) bool { return q.Deleted })
	r.awaitCovered(t, "late")
	r.send(t, recordedExchange, "late", 3, nil)
	r.awaitCovered(t, "late")
	testbed.Eventually(t, func() error {
		if names := r.companions(t); len(names) != 1 {
			return errors.New("the deleted queue's companion is still there")
		}
		return nil
	})
	wantWords(t, string(r.definitionsText(t, stop())), `"late"`, `"destination":"classic"`)
	// A broker that is still deleting the companion may at first refuse to declare it again.
	j, codes := r.journalOf(t, testbed.Classic), []reason.Code{reason.CompanionMissing}
	for _, gap := range j.gaps {
		if gap.Last > mended {
			t.Errorf("the gap %v outlasts the new companion's start at %d", gap, mended)
		}
		if (gap.Code == reason.Aborted || gap.Code == reason.Unbound) && !slices.Contains(codes, gap.Code) {
			codes = append(codes, gap.Code)
		}
	}
	r.wantAccounted(t, testbed.Classic, codes...)
	wantSequence(t, "the journal outside the gap", slices.DeleteFunc(j.numbers, func(n int) bool { return n/3 == 1 }), []int{0, 1, 2, 6, 7, 8})
	wantSequence(t, "late", r.journalOf(t, "late").numbers, sequence(3))
}

func TestJournalSwitchesToAMQP10ForAMessageThatNeedsIt(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), testbed.Classic)
	r.Declare(t, "bystander", testbed.Classic, nil)
	r.Bind(t, "bystander", recordedExchange, "bystander")
	r.record(t)()

	sent := amqp10test.Numbered(0, 10)
	sent[4].ApplicationProperties = map[string]any{"id": amqp10.UUID{1}}
	address := "/exchanges/" + recordedExchange + "/" + testbed.Classic
	amqp10test.Send(t, r.VHost, address, sent[:7]...)
	r.send(t, recordedExchange, "bystander", 5, nil)
	// The queue is emptied so that only the journal meets the message.
	_, err := r.Channel(t).QueuePurge(testbed.Classic, false)
	must(t, err)
	stop := r.record(t)
	r.awaitCovered(t, testbed.Classic, "bystander")
	amqp10test.Send(t, r.VHost, address, sent[7:]...)
	r.awaitCovered(t, testbed.Classic)
	stop()

	r.wantAccounted(t, "bystander")
	j := r.journalOf(t, testbed.Classic)
	if len(j.gaps) > 0 {
		t.Errorf("the journal has gaps: %v", j.gaps)
	}
	// Those before the message may have come over both protocols.
	wantSequence(t, "the journal", j.numbers[max(0, len(j.numbers)-6):], sequence(10)[4:])
	wantSequence(t, "the journal", slices.Compact(slices.Sorted(slices.Values(j.numbers))), sequence(10))
}

func TestJournalKeepsTheOrderWhileItsWindowsChange(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t))
	for _, queue := range []string{"many", "large"} {
		r.Declare(t, queue, testbed.Classic, amqp.Table{"x-max-length": 1})
		r.Bind(t, queue, recordedExchange, queue)
	}
	r.record(t)()
	r.send(t, recordedExchange, "many", 17_000, nil)
	stop := r.record(t)
	r.send(t, recordedExchange, "large", 3, func(m *amqp.Publishing) { m.Body = testbed.Body(testbed.Number(m.Body), 4<<20) })
	stopSending := r.keepSending(t, "many", "large")
	for _, queue := range []string{"many", "large"} {
		r.await(t, queue, func(q manifest.JournaledQueue) bool {
			return !strings.Contains(string(q.Resume), `"window":16384`) && q.MessageCount > 0
		})
	}
	stopSending()
	r.awaitCovered(t, "many", "large")
	stop()
	for _, queue := range []string{"many", "large"} {
		r.wantAccounted(t, queue)
		wantSequence(t, queue, r.journalOf(t, queue).numbers, sequence(len(r.sent[queue])))
	}
}

func TestJournalReportsAnAMQP10LinkThatMayNameItsQueue(t *testing.T) {
	t.Parallel()
	r := newRecording(t, testbed.Source(t), bothTypes...)
	publisher := amqp10test.Connect(t, r.VHost)
	publisher.Send(t, amqp10test.Queue(testbed.Classic))
	publisher.Send(t, "/exchanges/"+recordedExchange+"/"+testbed.Quorum)
	testbed.Eventually(t, func() error { // From 4.3 a connection is listed only after a sweep of the metrics.
		var listed []struct{ Vhost, Protocol string }
		r.Broker.API(t, http.MethodGet, testbed.Path("connections"), nil, &listed)
		if !slices.Contains(listed, struct{ Vhost, Protocol string }{r.Name, "AMQP 1-0"}) {
			return errors.New("the broker does not list the publisher")
		}
		return nil
	})
	r.record(t)()
	r.wantAccounted(t, testbed.Classic, reason.DefaultExchange)
	r.wantAccounted(t, testbed.Quorum)

	publisher.Send(t, "") // Each message on this link would have its own address.
	r.record(t)()
	r.wantAccounted(t, testbed.Quorum, reason.UnknownAddress)
}
