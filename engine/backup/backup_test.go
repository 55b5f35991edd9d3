package backup_test

import (
	"fmt"
	"path"
	"slices"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestQueuesDeeperThanAnyPrefetchAreCapturedAndKeptInOrder(t *testing.T) {
	t.Parallel()
	const depth = 70_000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "deep", queueType, nil)
		f.Fill(t, "deep", depth)

		m := f.backUp(t)

		f.wantCaptured(t, m, "deep", depth)
		if m.Status != manifest.Complete || m.TotalMessages != depth || entryOf(t, m, "deep").HoldMillis <= 0 {
			t.Errorf("the backup is %s with %d messages and a hold of %d ms", m.Status, m.TotalMessages, entryOf(t, m, "deep").HoldMillis)
		}
		if got := f.Depth(t, "deep"); got != depth {
			t.Errorf("the source has %d messages as the backup ends", got)
		}
		f.DrainInOrder(t, "deep", depth)
	})
}

func TestEveryRequeueStrategyLeavesContentsAndOrderAlone(t *testing.T) {
	t.Parallel()
	const depth = 600
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.job.Backup.PrefetchCount = 100
		for _, strategy := range []config.RequeueStrategy{config.RequeueCancel, config.RequeueNack, config.RequeueReject, config.RequeueGet} {
			f.job.Backup.RequeueStrategy = strategy
			f.removeToken(t)
			f.wantCaptured(t, f.backUp(t), "q", depth)
		}
		f.DrainInOrder(t, "q", depth)
		if queueType == testbed.Quorum {
			wantWords(t, f.log.String(), "overriding requeue_strategy", "asked=reject", "asked=get")
			if !f.Broker.AtLeast(4, 3) {
				wantWords(t, f.log.String(), "asked=nack")
			}
		}
	})
}

func TestSegmentsRotateInEachCompression(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Publish(t, "", "q", 100, testbed.Numbered(0, 1000))
	f.job.Backup.SegmentMaxBytes = 20_000
	for compression, extension := range map[config.Compression]string{config.Zstd: ".zst", config.LZ4: ".lz4", config.NoCompression: ""} {
		f.job.Backup.Compression = compression
		m := f.backUp(t)
		f.wantCaptured(t, m, "q", 100)
		if segments := entryOf(t, m, "q").Segments; len(segments) < 5 || path.Ext(segments[0].Key) != extension {
			t.Errorf("%s: %d segments, the first %q", compression, len(segments), segments[0].Key)
		}
	}
}

func TestSelectionSpansVhosts(t *testing.T) {
	t.Parallel()
	f, other := newFixture(t, testbed.Source(t)), testbed.Source(t).VHost(t)
	for _, v := range []*testbed.VHost{f.VHost, other} {
		for name, depth := range map[string]int{"orders-new": 3, "orders-dead": 3, "orders-few": 1, "audit": 3} {
			v.Declare(t, name, testbed.Classic, nil)
			v.Fill(t, name, depth)
		}
		v.Declare(t, "orders-quorum", testbed.Quorum, nil)
		v.Fill(t, "orders-quorum", 3)
	}
	f.job.Backup.IncludeDefinitions = true
	f.job.Source.Queues = config.Selection{
		Vhosts: []string{f.Name, other.Name}, Include: []string{"orders-*"}, Exclude: []string{"*-dead"},
		Types: []config.QueueType{config.Classic}, MinMessages: 2,
	}

	m := f.backUp(t)

	var got []string
	for _, q := range m.Queues {
		got = append(got, fmt.Sprint(q.Vhost, " ", q.Name, " ", q.MessageCount))
	}
	want := slices.Sorted(slices.Values([]string{f.Name + " orders-new 3", other.Name + " orders-new 3"}))
	if !slices.Equal(got, want) || m.Definitions == nil {
		t.Errorf("captured %q with definitions %v, want %q with some", got, m.Definitions, want)
	}
}

func TestAMisspeltQueueIsAnError(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "orders", testbed.Classic, nil)
	f.job.BackupID, f.job.Source.Queues.Include = "b", []string{"ordres"}
	_, err := f.try(t.Context())
	wantWords(t, fmt.Sprint(err), `"ordres"`, `"orders"`)
	f.wantNoManifest(t)
}

func TestEmptyAndExclusiveQueuesAreListedInACompleteBackup(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "empty", queueType, amqp.Table{"x-max-length": 7})
		_, err := f.Channel(t).QueueDeclare("private", false, false, true, false, nil)
		must(t, err)

		m := f.backUp(t)

		f.wantCaptured(t, m, "empty", 0)
		if m.Status != manifest.Complete || len(m.Queues) != 2 || entryOf(t, m, "private").Status != manifest.Skipped {
			t.Errorf("got %s with %+v", m.Status, m.Queues)
		}
		if got := string(entryOf(t, m, "empty").Arguments["x-max-length"]); got != "7" {
			t.Errorf("the recorded x-max-length is %q", got)
		}
	})
}

func TestAPlanListsReadsAndRefusalsAndTakesNothing(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newFixture(t, b)
		f.Declare(t, "fine", testbed.Quorum, nil)
		f.Declare(t, "fragile", testbed.Quorum, amqp.Table{"x-delivery-limit": 1})
		f.Fill(t, "fine", 4)
		f.Fill(t, "fragile", 2)

		plan := f.plan(t)

		refused := plan.Refused()
		if len(plan.Queues) != 2 || *plan.Queues[0].Messages != 4 || plan.Queues[0].Status != manifest.Captured || len(refused) != 1 {
			t.Fatalf("got %+v", plan.Queues)
		}
		wantWords(t, refused[0].Name+refused[0].Reason, "fragile", "delivery limit is 1")
		if keys := storagetest.Keys(t, f.store, ""); len(keys) > 0 {
			t.Errorf("the plan wrote %q", keys)
		}
		for _, d := range slices.Concat(f.Drain(t, "fine", 4), f.Drain(t, "fragile", 2)) {
			if d.Redelivered {
				t.Errorf("the plan took message %s", d.Body)
			}
		}
	})
}
