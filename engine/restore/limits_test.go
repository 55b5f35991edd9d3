package restore_test

import (
	"encoding/json"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestDeletingAQueueThatHasNoRoomForRepeatsLetsTheJobFinish(t *testing.T) {
	t.Parallel()
	for limit, most := range map[string]string{"x-max-length": "1000", "x-max-length-bytes": "100000"} {
		t.Run(limit, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.save(stored{name: "q", count: 1000, edit: sized(100), arguments: map[string]json.RawMessage{limit: json.RawMessage(most)}})
			s.interrupt()
			// A kill leaves the queue so: it has messages that the checkpoint lacks.
			s.target.Fill(t, "q", 7)
			s.fail("7 messages", "sent again", "Delete the queue, and run the job again")
			s.deleteQueue("q")
			s.run()
			s.target.DrainInOrder(t, "q", 1000)
		})
	}
}

func TestTheRemedyForTheBackupsOwnLimitIsWhole(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length": 5})
	s.target.Fill(t, "q", 5)
	s.backUp(s.target)
	s.job.Restore.RestoreDefinitions, s.job.Restore.OnNonemptyQueue = true, config.NonemptyAppend
	s.fail("Delete the queue on the target and declare it with a higher x-max-length", "on_conflict: keep")

	s.deleteQueue("q")
	s.target.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length": 10})
	s.job.Restore.OnConflict = config.ConflictKeep
	s.run()
	s.target.DrainInOrder(t, "q", 5)
}

func TestABackupBeyondItsLimitRestoresWithTheRefusalsRemedy(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	for _, name := range []string{"by-policy", "other"} {
		source.Declare(t, name, testbed.Quorum, nil)
	}
	source.Fill(t, "by-policy", 8)
	source.Policy(t, "short", ".", map[string]any{"max-length": 5, "overflow": "reject-publish"})
	// A queue does not count the messages that a consumer holds, and takes them back when it is full.
	source.Declare(t, "q", testbed.Classic, map[string]any{"x-max-length": 5, "x-overflow": "reject-publish"})
	source.Fill(t, "q", 5)
	held := source.Hold(t, "q", 3)
	source.Publish(t, "", "q", 3, testbed.Numbered(5, 0))
	must(t, held[2].Acknowledger.(*amqp.Channel).Close())
	source.WaitDepth(t, "q", 8)
	s.backUp(source)
	s.job.Restore.RestoreDefinitions, s.job.Restore.VhostMapping = true, map[string]string{source.Name: s.target.Name}
	s.fail("queue_arguments", `{"q": {"x-max-length": 8}}`, `{"by-policy": {"x-max-length": 8}}`)

	must(t, json.Unmarshal([]byte(`{"q": {"x-max-length": 8}, "by-policy": {"x-max-length": 8}}`), &s.job.Restore.QueueArguments))
	s.run()
	s.target.DrainInOrder(t, "q", 8)
	s.target.DrainInOrder(t, "by-policy", 8)
	var other struct{ Policy string }
	s.target.Broker.API(t, "GET", testbed.Path("queues", s.target.Name, "other")+"?disable_stats=true", nil, &other)
	want(t, "the other queue's policy", other.Policy, "short")
}

func TestAMissingQueueIsCreatedChangedAndResumed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Policy(t, "lazy", "^q$", map[string]any{"queue-mode": "lazy", "max-length": 999})
	s.save(stored{name: "q", count: 1000, transient: true, arguments: map[string]json.RawMessage{"x-queue-mode": []byte(`"lazy"`)}})
	s.job.Restore.QueueTypes, s.job.Restore.Verify = map[string]config.QueueType{"*": config.Quorum}, config.VerifyContent
	s.fail("max-length of 999")

	s.job.Restore.QueueArguments = map[string]config.Arguments{"q": {"x-max-length": []byte("2000")}}
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.fail(`type is "classic" on the target, not "quorum"`)
	s.deleteQueue("q")
	wantWords(t, textOf(t, s.plan()), "(as a quorum queue)", `the adapted copy of policy "lazy"`)
	s.interrupt()
	want(t, "verified", s.run().Queues[0].Verified, config.VerifyContent)
	s.target.Declare(t, "q", testbed.Quorum, map[string]any{"x-max-length": 2000, "x-delivery-limit": -1})
	s.target.DrainInOrder(t, "q", 1000)
}

func TestALimitsRefusalNamesTheOperatorPolicy(t *testing.T) {
	t.Parallel()
	source, s := testbed.Source(t).VHost(t), newScene(t)
	source.Declare(t, "q", testbed.Classic, nil)
	source.Fill(t, "q", 8)
	s.backUp(source)
	s.target.OperatorPolicy(t, "cap", ".", map[string]any{"max-length": 5})
	s.job.Restore.RestoreDefinitions, s.job.Restore.VhostMapping = true, map[string]string{source.Name: s.target.Name}
	s.fail(`{"q": {"x-max-length": 8}}`, `a copy of operator policy "cap"`)

	s.job.Restore.QueueArguments = map[string]config.Arguments{"q": {"x-max-length": []byte("8")}}
	s.run()
	s.job.Restore.QueueArguments, s.job.Restore.OnConflict, s.job.Restore.OnNonemptyQueue = nil, config.ConflictKeep, config.NonemptyAppend
	wantWords(t, textOf(t, s.plan()), "had no policy in the backup, but will have operator policy")
	s.target.DrainInOrder(t, "q", 8)
}
