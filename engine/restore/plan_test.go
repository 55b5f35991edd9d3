package restore_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestEveryRefusalComesAtOnce(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		s := sceneOn(t, b.VHost(t))
		s.job.Restore.CreateMissingQueues = false
		s.job.Restore.QueueMapping = map[string]string{"ocupied": "elsewhere"}
		for _, name := range []string{"fine", "occupied", "unread", "signed", "lost", "by-policy"} {
			s.target.Declare(t, name, testbed.Classic, nil)
		}
		s.target.Declare(t, "short", testbed.Quorum, amqp.Table{"x-max-length": 9})
		s.target.Policy(t, "small", "^by-policy$", map[string]any{"max-length-bytes": 9})
		_, err := s.target.Channel(t).QueueDeclare("private", false, false, true, false, nil)
		must(t, err)
		s.target.Fill(t, "occupied", 3)
		s.save(
			stored{name: "fine", count: 10}, stored{name: "occupied", count: 10}, stored{name: "absent", count: 10},
			stored{name: "unread", status: manifest.Unread}, stored{name: "short", count: 10}, stored{name: "by-policy", count: 10},
			stored{name: "signed", count: 10, edit: withText(content.UserID, "someone")}, stored{name: "lost", count: 10},
			stored{name: "private", count: 10},
		)
		for _, q := range s.manifest.Queues {
			if q.Name == "lost" {
				must(t, s.store.Delete(t.Context(), s.job.BackupID+"/"+q.Segments[0].Key))
			}
		}
		before := s.target.Definitions(t)

		report := s.fail()
		reasons := [][]string{
			{`"ocupied"`, `"occupied"?`},
			{`"unread"`, "allow_partial"},
			{"lost/segment", "missing"},
			{`"private"`, "exclusive"},
			{`"absent"`, "missing", "create_missing_queues", "queue_types"},
			{`"occupied"`, "3 messages", "on_nonempty_queue: append"},
			{`"by-policy"`, "max-length-bytes of 9"},
			{`"short"`, "max-length of 9"},
			{`"signed"`, `"someone"`, "impersonator", "user_id: drop"},
		}
		if len(report.Plan.Problems) != len(reasons) {
			t.Fatalf("want %d problems in:\n%s", len(reasons), textOf(t, report))
		}
		for i, words := range reasons {
			wantWords(t, report.Plan.Problems[i].String(), words...)
		}
		wantSame(t, "the run's plan", report.Plan, s.plan())
		wantSame(t, "the target", s.target.Definitions(t), before)
		want(t, "depth of a queue with no problem", s.target.Depth(t, "fine"), 0)
	})
}

func TestRemediesLiftTheRefusals(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.AllowPartial, s.job.Restore.UserID, s.job.Restore.OnNonemptyQueue = true, config.UserIDDrop, config.NonemptyAppend
	s.target.Declare(t, "occupied", testbed.Classic, nil)
	s.target.Fill(t, "occupied", 3)
	s.save(
		stored{name: "cut", status: manifest.Truncated, count: 4}, stored{name: "empty", queueType: config.Quorum},
		stored{name: "occupied", count: 2}, stored{name: "signed", count: 5, edit: withText(content.UserID, "someone")},
		stored{name: "ttl", count: 1, arguments: map[string]json.RawMessage{"x-message-ttl": []byte("600000")}},
	)
	report := s.run()
	wantWords(t, textOf(t, report), "did not capture", "Appended to", "held 3 messages before", "5 without their user_id", "TTLs start again")
	wantSame(t, "appended", testbed.Numbers(s.target.Drain(t, "occupied", 5)), []int{0, 1, 2, 0, 1})
	want(t, "user_id", s.target.Drain(t, "signed", 5)[0].UserId, "")
	s.target.DrainInOrder(t, "cut", 4)
	// Declaring a queue again fails unless its type and arguments are the same.
	s.target.Declare(t, "empty", testbed.Quorum, nil)
	s.target.Declare(t, "ttl", testbed.Classic, amqp.Table{"x-message-ttl": 600000})
}

func TestDryRunWritesNothing(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.options.SyncByDefault = true
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "state", "restore.db")
	s.job.Restore.QueueMapping = map[string]string{"b": "renamed"}
	s.save(stored{name: "b", count: 2}, stored{name: "a\x1b[2J", count: 1})
	before := s.target.Definitions(t)

	for _, set := range []*bool{&s.job.Restore.DryRun, &s.job.Restore.DefinitionsDryRun} {
		*set = true
		report := s.run()
		want(t, "status", report.Status, restorereport.DryRun)
		wantWords(t, textOf(t, report), `+ create queue "renamed"`, `-> "renamed"`, `"a\x1b[2J"`, "3 messages to publish to 2 queues")
		*set = false
	}
	wantSame(t, "the target", s.target.Definitions(t), before)
	if _, err := os.Stat(filepath.Dir(s.job.Restore.CheckpointState)); !os.IsNotExist(err) {
		t.Errorf("the checkpoint's directory: %v, want none", err)
	}
	folders, err := s.store.Folders(t.Context(), "")
	must(t, err)
	want(t, "folders in storage", strings.Join(folders, " "), s.job.BackupID)
}

func TestContentsDoNotDependOnTheTarget(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.Queues.Exclude = []string{"c*"}
	s.save(stored{name: "b", count: 2}, stored{name: "c", count: 4}, stored{name: "a", count: 1})
	first := s.plan()
	s.run()
	finished := s.plan()
	s.job.Target = nil
	offline := s.plan()

	in := func(name string) plan.QueueName { return plan.QueueName{Vhost: s.target.Name, Name: name} }
	wanted := plan.Contents{TotalMessages: 3, Queues: []plan.Transfer{
		{Source: in("a"), Target: in("a"), Type: config.Classic, Messages: 1, UnseenMessages: new(int64)},
		{Source: in("b"), Target: in("b"), Type: config.Classic, Messages: 2, UnseenMessages: new(int64)},
	}, Excluded: plan.Excluded{{QueueName: in("c"), Messages: 4}}}
	for _, preview := range []*plan.Plan{first, finished, offline} {
		wantSame(t, "contents", preview.Contents, wanted)
	}
	wantWords(t, strings.Join(offline.Unchecked, "\n"), "target")
}

func TestVhostProblems(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.CreateMissingQueues = false
	s.save(stored{name: "q", count: 1})
	missing := testbed.UniqueName("missing")
	s.job.Restore.VhostMapping = map[string]string{s.target.Name: missing}
	s.fail(`vhost "`+missing+`" is missing`, "the target's URL names vhost", "vhost_mapping: {")

	s.job.Restore.VhostMapping = nil
	s.connectAs(s.target.Broker.User(t))
	s.fail(s.target.Name, "has permissions")
}

func TestLimitsThatKeepEverythingAreNoProblem(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.target.Declare(t, "exact", testbed.Classic, amqp.Table{"x-max-length": 10, "x-max-length-bytes": 10})
	s.target.Declare(t, "overshot", testbed.Quorum, amqp.Table{"x-max-length": 9, "x-overflow": "reject-publish"})
	s.target.Declare(t, "stream", testbed.Stream, amqp.Table{"x-max-length-bytes": 5})
	s.save(stored{name: "exact", count: 10}, stored{name: "overshot", count: 10}, stored{name: "stream", count: 10})
	s.run()
	s.target.DrainInOrder(t, "exact", 10)
	s.target.DrainInOrder(t, "overshot", 10)
	want(t, "the stream's first message", testbed.Number(s.target.ReadStream(t, "stream", 10)[0].Body), 0)
}
