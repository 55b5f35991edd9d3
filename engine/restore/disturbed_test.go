package restore_test

import (
	"context"
	"errors"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/event"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	restorereport "terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The cases share a broker that each of them disturbs, so they take turns.
func TestOnADisturbedBroker(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{Config: []string{
		"max_message_size = 100000", "deprecated_features.permit.transient_nonexcl_queues = false",
	}})
	for _, c := range []struct {
		name string
		run  func(*testing.T, *testbed.Node)
	}{
		{"memory alarm", testMemoryAlarm},
		{"configured message size", testConfiguredMessageSize},
		{"no transient queues", testTransientQueueIsMadeDurable},
		{"another cluster's id", testClonedCluster},
		{"rebuilt at the same address", testRebuiltCluster},
	} {
		t.Run(c.name, func(t *testing.T) { c.run(t, node) })
	}
}

// runIntoAlarm starts the job, and returns once it says that it is blocked.
func (s *scene) runIntoAlarm(ctx context.Context, node *testbed.Node) <-chan error {
	s.t.Helper()
	blocked, ended := s.watchLog("blocked by an alarm"), make(chan error, 1)
	// Raising it is slow, and at this event holds up no message that looks sent.
	s.afterEvents(event.Confirmed, 1, func() {
		if err := node.SetMemoryAlarm(ctx, true); err != nil {
			s.t.Error(err)
		}
	})
	go func() {
		_, err := s.try(ctx)
		ended <- err
	}()
	select {
	case <-blocked:
	case err := <-ended:
		s.t.Fatalf("the job ended with %v, and never said that it was blocked", err)
	}
	return ended
}

func testMemoryAlarm(t *testing.T, node *testbed.Node) {
	t.Cleanup(func() {
		if t.Failed() {
			must(t, node.SetMemoryAlarm(context.WithoutCancel(t.Context()), false))
		}
	})
	const count = 12_000
	s := sceneOn(t, node.VHost(t))
	s.save(stored{name: "q", count: count, edit: via("gone", "key")})

	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	ended := s.runIntoAlarm(ctx, node)
	interrupt()
	select {
	case err := <-ended:
		if !errors.Is(err, context.Canceled) {
			t.Errorf("the interrupted job ended with %v", err)
		}
	case <-time.After(5 * time.Second):
		t.Fatal("the job did not stop within 5 s of an interrupt")
	}
	s.wantNoLeftovers()
	wantWords(t, strings.Join(s.plan().Warnings, "\n"), "alarm")
	limited := sceneOn(t, node.VHost(t))
	limited.save(stored{name: "q", count: 1, edit: withText(content.UserID, "someone")})
	want(t, "status during an alarm", limited.fail("impersonator").Status, restorereport.Refused)
	must(t, node.SetMemoryAlarm(t.Context(), false))

	s.options.StallTimeout = 4 * time.Second
	ended = s.runIntoAlarm(t.Context(), node)
	select {
	case err := <-ended:
		t.Fatalf("the blocked job ended with %v", err)
	case <-time.After(s.options.StallTimeout + time.Second):
	}
	must(t, node.SetMemoryAlarm(t.Context(), false))
	must(t, <-ended)
	s.target.DrainInOrder(t, "q", count)
}

func testConfiguredMessageSize(t *testing.T, node *testbed.Node) {
	s := sceneOn(t, node.VHost(t))
	s.save(stored{name: "fits", count: 1, edit: sized(100_000)}, stored{name: "large", count: 1, edit: sized(100_001)})
	want(t, "problems", len(s.fail(`"large"`, "at most 100000", "max_message_size").Plan.Problems), 1)
}

func testTransientQueueIsMadeDurable(t *testing.T, node *testbed.Node) {
	s := sceneOn(t, node.VHost(t))
	s.save(stored{name: "q", count: 3, transient: true})
	wantWords(t, textOf(t, s.run()), `changed queue "q"`, "made durable")
	s.target.DrainInOrder(t, "q", 3)
}

// Importing another cluster's export copies its id.
func testClonedCluster(t *testing.T, node *testbed.Node) {
	s := newScene(t)
	s.job.Restore.CheckpointState = filepath.Join(t.TempDir(), "restore.db")
	s.save(stored{name: "q", count: 10})
	s.run()

	var id map[string]any
	path := testbed.Path("global-parameters", "internal_cluster_id")
	s.target.Broker.API(t, "GET", path, nil, &id)
	node.API(t, "PUT", path, id, nil)
	clone := node.NamedVHost(t, s.target.Name)
	clone.Declare(t, "q", testbed.Classic, nil)
	s.job.Target = new(streamtest.Settings(clone))
	s.run()
	clone.DrainInOrder(t, "q", 10)
}

func testRebuiltCluster(t *testing.T, node *testbed.Node) {
	s := sceneOn(t, node.VHost(t))
	s.options.Adopt = true
	s.save(stored{name: "q", count: 10})
	s.run()

	must(t, node.Wipe(t.Context()))
	must(t, node.CreateVHost(t.Context(), s.target.Name))
	s.target.Declare(t, "q", testbed.Classic, nil)
	wantWords(t, strings.Join(s.run().Warnings, "\n"), "rebuilt")
	s.target.DrainInOrder(t, "q", 10)
}
