package restore_test

import (
	"bytes"
	"crypto/rand"
	"os"
	"strings"
	"testing"

	"filippo.io/age"

	"terraform-provider-rabbitmqbackup/engine/config"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

func TestDeepQueuesComeBackInOrder(t *testing.T) {
	t.Parallel()
	const count = 70_000
	source, s := testbed.Source(t).VHost(t), newScene(t)
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		source.Declare(t, queueType, queueType, nil)
		source.Fill(t, queueType, count)
	}
	s.backUp(source)
	want(t, "restored", s.run().RestoredMessages, 2*count)
	s.target.DrainInOrder(t, testbed.Classic, count)
	s.target.DrainInOrder(t, testbed.Quorum, count)
}

func TestEveryPropertyAndBodyComesBack(t *testing.T) {
	t.Parallel()
	large := make([]byte, 15<<20)
	_, _ = rand.Read(large) // It never fails.
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		t.Run(queueType, func(t *testing.T) {
			t.Parallel()
			source, s := testbed.Source(t).VHost(t), newScene(t)
			source.Declare(t, "q", queueType, nil)
			var sent []frames.Message
			for _, properties := range frames.Samples(testbed.Username) {
				for _, body := range [][]byte{nil, {0, 0xff, 0xce, '\n'}} {
					sent = append(sent, frames.Message{RoutingKey: "q", Properties: properties.Encode(), Body: body})
				}
			}
			sent = append(sent, frames.Message{RoutingKey: "q", Properties: frames.Properties{Headers: frames.EveryType()}.Encode(), Body: large})
			frames.Publish(t, source.URL(), sent...)

			// A queue that was never read shows what a first delivery looks like.
			control := testbed.Target(t).VHost(t)
			control.Declare(t, "q", queueType, nil)
			frames.Publish(t, control.URL(), sent...)
			wanted := frames.Read(t, control.URL(), "q", len(sent))

			s.backUp(source)
			s.run()
			for i, got := range frames.Read(t, s.target.URL(), "q", len(sent)) {
				wantSame(t, "properties", got.Parsed(t), wanted[i].Parsed(t))
				want(t, "same body", bytes.Equal(wanted[i].Body, got.Body), true)
			}
		})
	}
}

func TestDeliveryCountersAreNotReplayed(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Quorum, nil)
	source.Fill(t, "q", 1)
	delivery, _, err := source.Channel(t).Get("q", false)
	must(t, err)
	must(t, delivery.Reject(true))
	source.WaitDepth(t, "q", 1)

	s.backUp(source)
	want(t, "counters removed", s.run().Queues[0].Delivery.CountersRemoved, 1)
	if headers := frames.Read(t, s.target.URL(), "q", 1)[0].Parsed(t).Headers; headers != nil {
		t.Errorf("the restored message has headers %v", headers)
	}
}

func TestRestoreNeedsOnlyReadAccess(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Classic, nil)
	source.Fill(t, "q", 3)
	s.backUp(source)
	s.store, s.options.SyncByDefault = readOnlyStore{s.store}, true
	s.fail("rollback_path")

	s.job.Restore.RollbackPath = t.TempDir()
	report := s.run()
	s.target.DrainInOrder(t, "q", 3)
	want(t, "synced to", report.Checkpoint.SyncedTo, "")
	snapshots, err := os.ReadDir(s.job.Restore.RollbackPath)
	must(t, err)
	if len(snapshots) != 1 || !strings.HasSuffix(report.Definitions.Rollback, snapshots[0].Name()) {
		t.Errorf("the report names %q, and the directory has %v", report.Definitions.Rollback, snapshots)
	}
}

func TestOldBrokersBackupReachesANewVhost(t *testing.T) {
	t.Parallel()
	source := testbed.Legacy(t).VHost(t)
	s := sceneOn(t, testbed.Target(t).ExpectVHost(t, testbed.UniqueName("new")))
	source.Policy(t, "mirrored", ".*", map[string]any{"ha-mode": "all", "max-length": 100})
	source.Exchange(t, "events", "topic")
	for _, queue := range []string{"chosen", "other"} {
		source.Declare(t, queue, testbed.Classic, nil)
		source.Bind(t, queue, "events", "#")
	}
	source.Publish(t, "events", "key", 5, testbed.Numbered(0, 0))
	s.backUp(source)
	s.job.Restore.DefinitionsSelection.Queues = []string{"chosen"}
	s.job.Restore.QueueMapping, s.job.Restore.ExchangeMapping = map[string]string{"chosen": "review"}, map[string]string{"events": "old-events"}

	wantWords(t, textOf(t, s.plan()), "+ create vhost", "ha-mode", "5 messages to publish to 1 queue")
	s.run()
	want(t, "exchange", s.target.Drain(t, "review", 5)[4].Exchange, "old-events")
}

func TestUserWithOneVhostAndNoOtherRights(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Exchange(t, "events", "topic")
	source.Declare(t, "q", testbed.Quorum, nil)
	source.Bind(t, "q", "events", "#")
	source.Publish(t, "events", "key", 5, testbed.Numbered(0, 0))
	s.backUp(source)
	user := s.target.User(t, testbed.FullAccess, "management")
	s.connectAs(user)
	s.job.Target.ManagementUsername, s.job.Target.ManagementPassword = user.Name, config.Secret(user.Password)

	want(t, "by the original exchange", s.run().Queues[0].Delivery.OriginalExchange, 5)
	s.target.DrainInOrder(t, "q", 5)
}

func TestLoginThatTheRestoreCreates(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	user := source.User(t, testbed.FullAccess)
	s.target.Broker.DeleteAfter(t, testbed.Path("users", user.Name))
	for _, v := range []*testbed.VHost{source, s.target} {
		v.Declare(t, "q", testbed.Classic, nil)
		v.Fill(t, "q", 3)
	}
	s.backUp(source)
	s.connectAs(user)

	// The queue's depth can be seen only once the user exists, which is still before any message.
	report := s.fail("before it published any message", `"q"`, "not empty")
	wantWords(t, strings.Join(report.Unchecked, "\n"), "cannot see until")
	s.target.DrainInOrder(t, "q", 3)
	s.run()
	s.target.DrainInOrder(t, "q", 3)
}

func TestWrongKeyFailsThePlan(t *testing.T) {
	t.Parallel()
	right, err := age.GenerateHybridIdentity()
	must(t, err)
	wrong, err := age.GenerateHybridIdentity()
	must(t, err)
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Classic, nil)
	source.Fill(t, "q", 3)
	s.job.Encryption.Recipients = []string{right.Recipient().String()}
	s.backUp(source)

	s.job.Encryption = config.Encryption{Identity: config.Secret(wrong.String())}
	want(t, "problems", len(s.fail("identity").Plan.Problems), 1)
	s.job.Encryption.Identity = config.Secret(right.String())
	s.run()
	s.target.DrainInOrder(t, "q", 3)
}

func TestQueueThatTheBackupDidNotSelectIsNotTakenForEmpty(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	for _, queue := range []string{"orders", "payments"} {
		source.Declare(t, queue, testbed.Classic, nil)
		source.Fill(t, queue, 3)
	}
	s.backUp(source, "orders")
	wantWords(t, strings.Join(s.plan().Warnings, "\n"), "get no messages", `"payments"`)
	s.job.Restore.Queues.Include = []string{"payments"}
	want(t, "status", s.fail(`"payments"`, "only its definition", "allow_partial").Status, restorereport.Refused)
}

func TestPlanShowsWhatAnApproverMustKnow(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "orders", testbed.Quorum, map[string]any{"x-max-length": 50})
	s.target.Bind(t, "orders", "amq.fanout", "")
	s.target.Fill(t, "orders", 3)
	s.backUp(s.target)
	s.job.Restore.TimeWindowStart = new(config.Instant(1_000_000_000_000))
	s.job.Restore.OnNonemptyQueue = config.NonemptyAppend
	wantWords(t, textOf(t, s.plan()), "backed_up_at from 2001-09-09T01:46:40.000Z", "behind those already there")
	s.job.Restore.QueueMapping = map[string]string{"orders": "review"}
	wantWords(t, textOf(t, s.plan()), `: quorum, {"x-max-length": 50}`, "new messages published there will reach it too")
}

func TestDefinitionsSelectionLimitsTheMessages(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Exchange(t, "all", "fanout")
	for _, queue := range []string{"orders", "audit"} {
		source.Declare(t, queue, testbed.Classic, nil)
		source.Bind(t, queue, "all", "")
	}
	source.Publish(t, "all", "", 3, testbed.Numbered(0, 0))
	s.backUp(source)
	s.job.Restore.DefinitionsSelection.Queues = []string{"orders"}
	want(t, "restored", s.run().RestoredMessages, 3)
	s.target.DrainInOrder(t, "orders", 3)
	var queues []struct{ Name string }
	s.target.Broker.API(t, "GET", testbed.Path("queues", s.target.Name)+"?disable_stats=true", nil, &queues)
	listed := map[string]bool{}
	for _, queue := range queues {
		listed[queue.Name] = true
	}
	if !listed["orders"] || listed["audit"] {
		t.Errorf("the target has %v, want the selected queue and not the other", queues)
	}
}
