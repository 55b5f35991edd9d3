package restore_test

import (
	"bytes"
	"context"
	"database/sql"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestQueueDeletedDuringTheRestore(t *testing.T) {
	t.Parallel()
	for name, edit := range map[string]editFunc{
		"default exchange": nil, "private exchange": via("gone", "key"), "exchange with an alternate": via("spills", "key"),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			s.target.Declare(t, "doomed", testbed.Classic, nil)
			s.target.Declare(t, "spare", testbed.Classic, nil)
			s.target.Bind(t, "spare", "amq.fanout", "")
			must(t, s.target.Channel(t).ExchangeDeclare("spills", "direct", true, false, false, false, amqp.Table{"alternate-exchange": "amq.fanout"}))
			s.target.Bind(t, "doomed", "spills", "key")
			s.save(stored{name: "doomed", count: 8000, edit: edit})
			s.after(200, func() { s.deleteQueue("doomed") })

			report := s.fail(`queue "doomed"`)
			want(t, "status", report.Status, restorereport.Failed)
			if q := report.Queues[0]; q.Error == "" || q.Confirmed == q.Expected {
				t.Errorf("the queue's report is %+v", q)
			}
			want(t, "the depth of the alternate's queue", s.target.Depth(t, "spare"), 0)
			s.unhook()
			s.run()
			s.target.DrainInOrder(t, "doomed", 8000)
		})
	}
}

func TestLastMessageUnroutableWhileTheCheckpointStalls(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.PublishMode = config.PublishReplay
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "restore.db")
	s.target.Declare(t, "q", testbed.Classic, nil)
	s.target.Bind(t, "q", "amq.direct", "bound")
	s.save(stored{name: "q", count: 1000, edit: func(i int, record *message.Message, _ *content.Properties) {
		if record.Exchange, record.RoutingKey = []byte("amq.direct"), []byte("bound"); i == 999 {
			record.RoutingKey = []byte("unbound")
		}
	}})
	s.after(1, func() {
		db, err := sql.Open("sqlite", s.job.Restore.CheckpointState+"?_txlock=immediate&_pragma=busy_timeout(60000)")
		if err == nil {
			var lock *sql.Tx
			if lock, err = db.BeginTx(t.Context(), nil); err == nil {
				time.AfterFunc(6*time.Second, func() { _, _ = lock.Rollback(), db.Close() })
			}
		}
		if err != nil {
			t.Error(err)
		}
	})
	s.fail(`queue "q"`, "no queue took")
	if resumed := s.plan().ResumedMessages; resumed > 999 {
		t.Errorf("the checkpoint is at %d, past the returned message", resumed)
	}

	s.unhook()
	s.target.Bind(t, "q", "amq.direct", "unbound")
	s.run()
	s.wantAllWithRepeats("q", 1000, 1000)
}

func TestLostConnectionFailsAndResumes(t *testing.T) {
	t.Parallel()
	for fault, words := range map[string]string{"dropped": "connection lost", "silent": "confirmed nothing"} {
		t.Run(fault, func(t *testing.T) {
			t.Parallel()
			s := newScene(t)
			link := s.throughProxy()
			s.save(stored{name: "q", count: 8000, edit: via("gone", "key")})
			if s.after(200, link.DropAll); fault == "silent" {
				s.options.StallTimeout = 3 * time.Second
				s.after(200, link.Stall)
			}
			s.fail(`queue "q"`, words, "again to resume")

			link.DropAll()
			link.Heal()
			s.unhook()
			s.options.StallTimeout = 0
			s.run()
			s.wantNoLeftovers()
			s.target.DrainInOrder(t, "q", 8000)
		})
	}
}

// Each wait for a silent broker adds to the time that an interrupt takes.
func TestInterruptDoesNotDialASilentBroker(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	link := s.throughProxy()
	s.save(stored{name: "q", count: 8000, edit: via("gone", "key")})
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	dialled := link.Accepted()
	s.after(200, func() {
		link.Stall()
		dialled = link.Accepted()
		interrupt()
	})
	report, _ := s.try(ctx)
	want(t, "status", report.Status, restorereport.Interrupted)
	want(t, "connections", link.Accepted(), dialled)
	wantWords(t, strings.Join(report.Queues[0].Notes, "\n"), "sent but not confirmed", "left for the next run")
}

func TestDamagedSegmentIsNotPublished(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 8000})
	segments := s.manifest.Queues[0].Segments
	path := filepath.Join(s.job.Storage.Path, s.job.BackupID, segments[1].Key)
	sound, err := os.ReadFile(path)
	must(t, err)
	damaged := bytes.Clone(sound)
	damaged[len(damaged)-1] ^= 1
	must(t, os.WriteFile(path, damaged, 0o600))

	report := s.fail(`queue "q"`, segments[1].Key, "checksum")
	want(t, "confirmed", report.RestoredMessages, segments[0].RecordCount)
	must(t, os.WriteFile(path, sound, 0o600))
	s.run()
	s.target.DrainInOrder(t, "q", 8000)
}

func TestUnreachableTargetIsOneClearProblem(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.save(stored{name: "q", count: 1})
	for words, url := range map[string]string{
		"user and password":     testbed.URL("amqp", testbed.Username, "not-the-secret", s.target.Broker.AMQPPort, s.target.Name),
		"the broker is running": s.target.URLVia(testbed.FreePort(t)),
	} {
		s.job.Target.AMQPURL = config.Secret(url)
		report := s.fail(words)
		want(t, "problems", len(report.Plan.Problems), 1)
		if strings.Contains(report.Error, "not-the-secret") {
			t.Errorf("the error has the password: %s", report.Error)
		}
	}
}

func TestShallowQueueThatFailsLeavesNoOtherInDoubt(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.job.Restore.MaxConcurrentQueues = 1
	queues := shallowQueues(8, 10)
	s.save(queues...)
	doomed := queues[3].name
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind == event.QueueStarted && e.Queue == doomed {
			s.deleteQueue(doomed)
		}
	}
	var failed []string
	for _, q := range s.fail(`queue "`+doomed+`"`, "no queue took").Queues {
		if q.Error != "" {
			failed = append(failed, q.Target.Name)
		}
	}
	wantSame(t, "failed queues", failed, []string{doomed})
	s.unhook()
	s.run()
	for _, q := range queues {
		s.target.DrainInOrder(t, q.name, q.count)
	}
}

func TestInterruptAmongShallowQueuesLeavesNoDuplicates(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	queues := shallowQueues(60, 20)
	s.save(queues...)
	s.interrupt()
	s.run()
	for _, q := range queues {
		s.target.DrainInOrder(t, q.name, q.count)
	}
}
