package restore_test

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/export"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/journal"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// recording is a continuous backup that journals a vhost's queues.
type recording struct {
	*scene

	sourceJob config.Job
	stop      func()
}

// record returns once the job has captured the queues.
func (s *scene) record(source *testbed.VHost, queues ...string) *recording {
	job := s.backupJob(source)
	job.Backup.StopAtCurrentDepth, job.Backup.IncludeDefinitions, job.Backup.Journal.Queues = false, true, queues
	r := &recording{scene: s, sourceJob: job}
	r.start()
	r.awaitCoverage()
	return r
}

func (r *recording) start() {
	const often = 200 * time.Millisecond
	pace := follow.Pace{ManifestEvery: often, Journal: journal.Pace{CommitEvery: often, DepthEvery: 5 * often, BindEvery: 3 * often, SettleWithin: time.Millisecond}}
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if _, err := backup.Run(ctx, r.sourceJob, r.store, event.Observer{}, backup.Options{Pace: pace}); err != nil && ctx.Err() == nil {
			r.t.Error(err)
		}
	})
	r.stop = func() {
		cancel()
		running.Wait()
	}
	r.t.Cleanup(r.stop)
}

// nextCycle restarts the job, and keeps calling meanwhile until the new cycle has captured the queues.
func (r *recording) nextCycle(meanwhile func()) {
	r.t.Helper()
	r.stop()
	r.start()
	r.await(func(cycle *archive.Backup) bool {
		meanwhile()
		return cycle.Manifest.Status == manifest.Running && len(cycle.Manifest.Queues) > 0
	})
}

// await returns once until accepts the newest cycle.
func (r *recording) await(until func(*archive.Backup) bool) {
	r.t.Helper()
	backups, err := archive.New(r.store, config.Encryption{})
	must(r.t, err)
	testbed.Eventually(r.t, func() error {
		var cycle *archive.Backup
		id, err := catalog.LastCycle(r.t.Context(), backups, r.job.BackupID)
		if err == nil {
			cycle, err = backups.Find(r.t.Context(), id)
		}
		if err == nil && !until(cycle) {
			err = fmt.Errorf("cycle %s has got no further than %v", id, timeline.SummaryOf(cycle.Manifest))
		}
		return err
	})
}

// awaitCoverage returns the present time once the journal covers it.
func (r *recording) awaitCoverage() config.Instant {
	r.t.Helper()
	now := time.Now().UnixMilli() + 1
	r.await(func(cycle *archive.Backup) bool {
		summary := timeline.SummaryOf(cycle.Manifest)
		return len(cycle.Manifest.Queues) > 0 && summary.Queues > 0 && summary.CoveredUntil >= now
	})
	return config.Instant(now)
}

// application consumes queues, and keeps what it was given.
type application struct {
	mu       sync.Mutex
	received map[string][]amqp.Delivery
}

func (a *application) consume(t *testing.T, v *testbed.VHost, queue string) {
	deliveries, err := v.Channel(t).Consume(queue, "", true, false, false, false, nil)
	must(t, err)
	go func() {
		for d := range deliveries {
			a.mu.Lock()
			a.received[queue] = append(a.received[queue], d)
			a.mu.Unlock()
		}
	}()
}

// take waits for count messages of a queue, and forgets them.
func (a *application) take(t *testing.T, queue string, count int) (taken []amqp.Delivery) {
	testbed.Eventually(t, func() error {
		a.mu.Lock()
		defer a.mu.Unlock()
		if taken = a.received[queue]; len(taken) != count {
			return fmt.Errorf("%s delivered %d messages, want %d", queue, len(taken), count)
		}
		delete(a.received, queue)
		return nil
	})
	return taken
}

// byPublisher describes all that was sent in each message, and keeps each publisher's order.
func byPublisher(deliveries []amqp.Delivery) map[string][]string {
	described := map[string][]string{}
	for _, d := range deliveries {
		delete(d.Headers, "x-delivery-count")
		delete(d.Headers, "x-acquired-count")
		described[d.AppId] = append(described[d.AppId], fmt.Sprintln(d.RoutingKey, d.Headers, d.ContentType, d.DeliveryMode, d.Priority, d.MessageId, d.Timestamp, string(d.Body)))
	}
	return described
}

func TestAWindowHasExactlyTheMessagesThatArrivedInIt(t *testing.T) {
	t.Parallel()
	source, s, app := testbed.Source(t).VHost(t), newScene(t), &application{received: map[string][]amqp.Delivery{}}
	// Each queue is named for the exchange that its messages are published to.
	types := map[string]string{
		"direct": testbed.Classic, "topic": testbed.Quorum, "fanout": testbed.Classic, "headers": testbed.Quorum, "outer": testbed.Classic, "dead": testbed.Quorum,
	}
	queues, ch := slices.Sorted(maps.Keys(types)), source.Channel(t)
	for name, kind := range map[string]string{"direct": "direct", "topic": "topic", "fanout": "fanout", "headers": "headers", "outer": "topic", "inner": "fanout", "dead": "fanout", "dlx": "fanout"} {
		source.Exchange(t, name, kind)
	}
	for _, name := range queues {
		source.Declare(t, name, types[name], nil)
		app.consume(t, source, name)
	}
	source.Declare(t, "expiring", testbed.Classic, amqp.Table{"x-message-ttl": 0, "x-dead-letter-exchange": "dlx"})
	for _, binding := range [][3]string{{"direct", "direct", "a.b"}, {"topic", "topic", "a.*"}, {"fanout", "fanout"}, {"outer", "inner"}, {"expiring", "dead"}, {"dead", "dlx"}} {
		source.Bind(t, binding[0], binding[1], binding[2])
	}
	must(t, errors.Join(ch.QueueBind("headers", "", "headers", false, amqp.Table{"x-match": "all", "tenant": "t"}), ch.ExchangeBind("inner", "#.b", "outer", false, nil)))
	r := s.record(source, queues...)

	const each = 20
	next, publishers := 0, map[string]*amqp.Channel{"one": source.Channel(t), "two": source.Channel(t)}
	publish := func() map[string][]amqp.Delivery {
		var publishing sync.WaitGroup
		for publisher, ch := range publishers {
			publishing.Go(func() {
				for _, exchange := range queues {
					if err := testbed.Publish(t.Context(), ch, exchange, "a.b", each, func(i int) amqp.Publishing {
						return amqp.Publishing{
							AppId: publisher, MessageId: fmt.Sprint(next + i), ContentType: "text/plain", DeliveryMode: amqp.Persistent, Priority: 2,
							Timestamp: time.Unix(1_700_000_000, 0), Headers: amqp.Table{"tenant": "t", "n": int16(i)}, Body: testbed.Body(next+i, 30),
						}
					}); err != nil {
						t.Error(err)
					}
				}
			})
		}
		publishing.Wait()
		next += each
		received := map[string][]amqp.Delivery{}
		for _, queue := range queues {
			received[queue] = app.take(t, queue, 2*each)
		}
		return received
	}
	publish()
	r.awaitCoverage()
	start := config.Instant(time.Now().UnixMilli())
	first := publish()
	r.nextCycle(func() {})
	second := publish()
	end := r.awaitCoverage()
	publish()
	r.awaitCoverage()

	settings := &s.job.Restore
	settings.TimeField, settings.TimeWindowStart, settings.TimeWindowEnd = config.ArrivedAt, &start, &end
	s.fail(`"expiring"`, "is not journaled", "allow_partial")
	settings.Queues.Exclude, settings.TimeWindowEnd = []string{"expiring"}, new(end+config.Instant(time.Hour.Milliseconds()))
	s.fail("after_journal", "whole up to", "allow_partial")
	settings.TimeWindowEnd, settings.Verify = &end, config.VerifyContent
	want(t, "restored", s.run().RestoredMessages, int64(len(queues)*4*each))
	for _, queue := range queues {
		wantSame(t, queue, byPublisher(s.target.Drain(t, queue, 4*each)), byPublisher(slices.Concat(first[queue], second[queue])))
	}

	var lines strings.Builder
	exported, err := engine.Export(t.Context(), engine.ExportRequest{Job: config.Job{BackupID: s.job.BackupID, Storage: s.job.Storage}, Output: &lines, Options: export.Options{
		Queues: []string{"topic", "expiring"}, Window: manifest.Window{Field: config.ArrivedAt, Start: &start, End: &end},
	}}, event.Observer{})
	must(t, err)
	want(t, "exported lines", strings.Count(lines.String(), "\n"), 4*each)
	wantWords(t, fmt.Sprint(exported.Warnings), `"expiring"`, "is not journaled")

	// Into the live queue, which has a consumer and is still journaled, and shares its exchange with another queue.
	source.Declare(t, "neighbour", testbed.Classic, nil)
	source.Bind(t, "neighbour", "fanout", "")
	s.job.Target = new(streamtest.Settings(source))
	settings.VhostMapping, settings.OnNonemptyQueue, settings.Verify = nil, config.NonemptyAppend, config.VerifyCount
	settings.Queues = config.Selection{Include: []string{"fanout", "topic"}}
	restoredFrom := config.Instant(time.Now().UnixMilli())
	s.run()
	for _, queue := range settings.Queues.Include {
		wantSame(t, "live "+queue, byPublisher(app.take(t, queue, 4*each)), byPublisher(slices.Concat(first[queue], second[queue])))
	}
	settings.Queues.Include = []string{"topic"}
	settings.Messages = config.MessageFilter{RoutingKeys: []string{"a.*"}, Headers: map[string]string{"n": "3"}}
	s.run()
	wantSame(t, "chosen from the window", testbed.Numbers(app.take(t, "topic", 4)), []int{each + 3, each + 3, 2*each + 3, 2*each + 3})
	want(t, "the neighbour's depth", source.Depth(t, "neighbour"), 0)
	// The journal has the restored messages too, although those of "fanout" took a private exchange.
	settings.Queues.Include, settings.Messages = []string{"fanout", "topic"}, config.MessageFilter{}
	settings.TimeWindowStart, settings.TimeWindowEnd = &restoredFrom, new(r.awaitCoverage())
	want(t, "restored messages in the journal", s.plan().Contents.TotalMessages, int64(2*4*each+4))
	app.mu.Lock()
	defer app.mu.Unlock()
	want(t, "other queues that got messages", len(app.received), 0)
}

func TestAMomentBeforeAPurgeGivesTheQueueBack(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, broker *testbed.Broker) {
		source, s := broker.VHost(t), newScene(t)
		queues := []string{testbed.Classic, testbed.Quorum}
		source.Exchange(t, "shop", "fanout")
		for _, name := range queues {
			source.Declare(t, name, name, nil)
			source.Bind(t, name, "shop", "")
		}
		count := 0
		publish := func(n int) {
			source.Publish(t, "shop", "k", n, func(i int) amqp.Publishing {
				return amqp.Publishing{Body: testbed.Body(count+i, 0), MessageId: fmt.Sprint(count + i), Headers: amqp.Table{"z": "last", "a": "first"}, DeliveryMode: amqp.Persistent}
			})
			count += n
		}
		publish(500)
		r := s.record(source, "*")
		// Publishing goes on through a snapshot, so that some messages are in both it and the journal.
		r.nextCycle(func() { publish(3) })
		publish(100)
		before, held := r.awaitCoverage(), count
		for _, name := range queues {
			_, err := source.Channel(t).QueuePurge(name, false)
			must(t, err)
		}
		publish(10)
		r.awaitCoverage()

		s.job.Restore.AsOf, s.job.Restore.RestoreDefinitions = new(config.Moment(before)), true
		s.job.Restore.Queues.Vhosts = []string{source.Name}
		text := textOf(t, s.plan())
		wantWords(t, text, "what the queues held at "+timeline.Time(int64(before)), "the snapshot of", "its depth was")
		s.run()
		for _, name := range queues {
			s.target.DrainInOrder(t, name, held)
		}

		// The ids are of the snapshot, of the journal, and of a message that came too late.
		s.job.Restore.Messages.MessageIDs = []string{"7", fmt.Sprint(held - 1), fmt.Sprint(held)}
		s.job.Restore.Queues.Include, s.job.Restore.OnNonemptyQueue = []string{testbed.Classic}, config.NonemptyAppend
		s.run()
		wantSame(t, "chosen from the moment", testbed.Numbers(s.target.Drain(t, testbed.Classic, 2)), []int{7, held - 1})
	})
}

func TestAMomentLeavesOutADeletedQueueAndNotOneThatLeftTheJournal(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	for _, name := range []string{"kept", "deleted", "unnamed"} {
		source.Declare(t, name, testbed.Classic, nil)
		source.Bind(t, name, "amq.fanout", "")
	}
	source.Publish(t, "amq.fanout", "", 3, testbed.Numbered(0, 16))
	r := s.record(source, "*")
	r.sourceJob.Backup.Journal.Queues = []string{"kept", "deleted"}
	r.nextCycle(func() {})
	_, err := source.Channel(t).QueueDelete("deleted", false, false, false)
	must(t, err)
	r.await(func(cycle *archive.Backup) bool { return timeline.SummaryOf(cycle.Manifest).Queues == 1 })

	s.job.Restore.AsOf, s.job.Restore.RestoreDefinitions, s.job.Restore.AllowPartial = new(config.Moment(r.awaitCoverage())), true, true
	s.job.Restore.Queues.Vhosts = []string{source.Name}
	wantWords(t, textOf(t, s.plan()), "they are not created", "is not journaled")
	s.run()
	s.target.DrainInOrder(t, "kept", 3)
	s.target.DrainInOrder(t, "unnamed", 3)
	if defined := fmt.Sprint(s.target.Definitions(t)); strings.Contains(defined, "name:deleted") || !strings.Contains(defined, "name:kept") {
		t.Errorf("the target has %s", defined)
	}
}

func TestAResumedRestoreOfTheLatestMomentKeepsItsMessages(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Classic, nil)
	source.Bind(t, "q", "amq.direct", "k")
	r := s.record(source, "q")
	const count = 3000
	source.Publish(t, "amq.direct", "k", count, testbed.Numbered(0, 0))
	r.awaitCoverage()

	s.job.BackupID, s.job.Restore.AsOf = config.Latest, new(config.LatestMoment)
	s.interrupt()
	s.job.BackupID = "b"
	source.Publish(t, "amq.direct", "k", 50, testbed.Numbered(count, 0))
	r.awaitCoverage()
	report := s.run()
	want(t, "resumed", report.Checkpoint.Resumed, true)
	want(t, "restored", report.RestoredMessages, count)
	s.wantAllWithRepeats("q", count, int(report.Checkpoint.DuplicateBound))
	s.fail("already finished")
	s.options.Restart = true
	want(t, "restored after a restart", s.run().RestoredMessages, count+50)
}

// truth has, by number, when each message was confirmed and when its acknowledgement was about to be sent.
type truth struct {
	mu               sync.Mutex
	confirmed, acked map[int]config.Instant
}

func (k *truth) note(times map[int]config.Instant, number int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	times[number] = config.Instant(time.Now().UnixMilli())
}

func (k *truth) heldAt(moment config.Instant) (numbers []int) {
	k.mu.Lock()
	defer k.mu.Unlock()
	for number, confirmed := range k.confirmed {
		if acked, found := k.acked[number]; confirmed < moment && (!found || acked > moment) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}

// work retries a third of its deliveries, and never finishes message 5, which no later snapshot can see.
func (k *truth) work(deliveries <-chan amqp.Delivery) {
	random := rand.New(rand.NewPCG(1, 2))
	for d := range deliveries {
		switch number := testbed.Number(d.Body); {
		case number == 5:
		case random.IntN(3) == 0:
			_ = d.Nack(false, true) // The channel closes only when the test ends.
		default:
			k.note(k.acked, number)
			_ = d.Ack(false)
		}
		time.Sleep(30 * time.Millisecond) // The work is slower than the publisher, so priorities matter.
	}
}

func TestAMomentOfABusyQueueHasEveryUnacknowledgedMessage(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	truths := map[string]*truth{}
	for name, arguments := range map[string]amqp.Table{testbed.Classic: {"x-max-priority": 9}, testbed.Quorum: {"x-delivery-limit": 1000}} {
		source.Declare(t, name, name, arguments)
		source.Bind(t, name, "amq.fanout", "")
		ch := source.Channel(t)
		must(t, ch.Qos(5, 0, false))
		deliveries, err := ch.Consume(name, "", false, false, false, false, nil)
		must(t, err)
		truths[name] = &truth{confirmed: map[int]config.Instant{}, acked: map[int]config.Instant{}}
		go truths[name].work(deliveries)
	}
	r := s.record(source, "*")

	ch, next := source.Channel(t), 0
	publish := func() {
		const batch = 8
		must(t, testbed.Publish(t.Context(), ch, "amq.fanout", "", batch, func(i int) amqp.Publishing {
			return amqp.Publishing{Body: testbed.Body(next+i, 0), Priority: uint8((next + i) * 7 % 10)}
		}))
		for range batch {
			for _, k := range truths {
				k.note(k.confirmed, next)
			}
			next++
		}
	}
	for range 10 {
		publish()
	}
	r.nextCycle(func() {
		if next < 600 {
			publish()
		}
	})
	publish()
	moment := config.Instant(time.Now().UnixMilli())
	publish()
	r.awaitCoverage()

	s.job.Restore.AsOf = new(config.Moment(moment))
	for _, q := range s.run().Queues {
		restored := testbed.Numbers(s.target.Drain(t, q.Target.Name, int(q.Confirmed)))
		held := truths[q.Source.Name].heldAt(moment)
		missing := slices.DeleteFunc(slices.Clone(held), func(number int) bool { return slices.Contains(restored, number) })
		if len(missing) > 0 || !slices.Contains(held, 5) {
			t.Errorf("%s held %v, and lacks %v: %s", q.Source.Name, held, missing, strings.Join(q.Notes, "; "))
		}
		t.Logf("%s held %d messages, and got them all with %d extra", q.Source.Name, len(held), len(restored)-len(held))
	}
}
