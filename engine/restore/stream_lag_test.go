package restore_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// laggard is a stream whose leader is on one node, and which is reached through another.
type laggard struct {
	streamtest.Stream

	leader, follower *testbed.Node
}

func newLaggard(t *testing.T, cluster *testbed.Cluster, v *testbed.VHost, args map[string]any) laggard {
	t.Helper()
	args["x-queue-leader-locator"] = "client-local"
	return laggard{Stream: streamtest.New(t, v, "events", args), leader: cluster.Nodes[0], follower: cluster.Nodes[1]}
}

func (l laggard) access() config.Broker {
	return streamtest.Settings(&testbed.VHost{Broker: l.follower.Broker, Name: l.VHost.Name})
}

// holdBack stops replication to the follower alone, so that a majority still confirms.
func (l laggard) holdBack(t *testing.T) (release func()) {
	t.Helper()
	tell := func(ctx context.Context, verb string) error {
		said, err := l.leader.Ctl(ctx, "eval", fmt.Sprintf(`[sys:%s(P) || {_, P, _, _} <- supervisor:which_children(osiris_replica_reader_sup),
			lists:any(fun(X) -> is_pid(X) andalso node(X) == '%s' end, tuple_to_list(sys:get_state(P))),
			string:find(lists:flatten(io_lib:format("~p", [sys:get_state(P)])), "%s") /= nomatch].`, verb, l.follower.NodeName, l.VHost.Name))
		if err == nil && !strings.Contains(said, "ok") {
			err = fmt.Errorf("nothing replicates to the follower: %s", said)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	must(t, testbed.Poll(ctx, func(ctx context.Context) error { return tell(ctx, "suspend") }))
	return func() {
		if err := tell(t.Context(), "resume"); err != nil {
			t.Error(err)
		}
	}
}

func testStreamsThroughALaggingReplica(t *testing.T, cluster *testbed.Cluster) {
	t.Run("backup", func(t *testing.T) {
		t.Parallel()
		testBackupWaitsForTheReplica(t, cluster)
	})
	t.Run("backup after retention", func(t *testing.T) {
		t.Parallel()
		testBackupDoubtsATrimmedReplica(t, cluster)
	})
	t.Run("restore", func(t *testing.T) {
		t.Parallel()
		testRestoreWaitsForTheReplica(t, cluster)
	})
}

func (l laggard) backUp(s *scene) *archive.Manifest {
	s.t.Helper()
	job := s.backupJob(l.VHost)
	job.Source.Broker = l.access()
	result, err := backup.Run(s.t.Context(), job, s.store, s.observer, backup.Options{OutagePatience: 5 * time.Second})
	must(s.t, err)
	return result.Manifest
}

func testBackupWaitsForTheReplica(t *testing.T, cluster *testbed.Cluster) {
	source := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), map[string]any{})
	release := source.holdBack(t)
	source.VHost.Fill(t, source.Name, 1000)
	source.VHost.WaitDepth(t, source.Name, 1000)

	m := source.backUp(newScene(t))
	want(t, "status while it is behind", m.Status, archive.Partial)
	wantWords(t, m.Queues[0].Reason, "is behind", "the leader has offset 999")

	s := newScene(t)
	waiting := s.watchLog("waiting for the replica")
	job := s.backupJob(source.VHost)
	job.Source.Broker = source.access()
	s.whenClosed(waiting, release)
	s.take(job)
	want(t, "messages once it has caught up", s.manifest.TotalMessages, 1000)
	want(t, "warnings", len(s.manifest.Warnings), 0)
}

func testBackupDoubtsATrimmedReplica(t *testing.T, cluster *testbed.Cluster) {
	source := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), smallRetention())
	const chunks, perChunk = 20, 20
	for i := range chunks {
		source.VHost.Publish(t, "", source.Name, perChunk, testbed.Numbered(i*perChunk, 600))
	}
	m := source.backUp(newScene(t))
	want(t, "status while it keeps up", m.Status, archive.Complete)
	want(t, "warnings", len(m.Warnings), 0)

	release := source.holdBack(t)
	defer release()
	source.VHost.Publish(t, "", source.Name, 50, testbed.Numbered(0, 1))
	span, err := streamtest.Client(t, streamtest.Settings(source.VHost)).Span(t.Context(), source.Name)
	must(t, err)
	source.VHost.WaitDepth(t, source.Name, int(span))
	wantWords(t, strings.Join(source.backUp(newScene(t)).Warnings, "\n"), "may be behind")
}

func testRestoreWaitsForTheReplica(t *testing.T, cluster *testbed.Cluster) {
	// Retention by age would explain any shortfall.
	args, s := map[string]any{"x-max-age": "7D"}, sceneOn(t, cluster.Nodes[0].VHost(t))
	target := newLaggard(t, cluster, s.target, args)
	s.takeWithConsumer(filledStream(t, testbed.Source(t).VHost(t), 100, args), 80)
	s.job.Target = new(target.access())

	release := target.holdBack(t)
	s.fail("the replica that was read is behind", "run the same job again")
	release()
	want(t, "found", *s.run().Queues[0].Found, 100)
	want(t, "the consumer's offset", target.Status(t, "app").Consumers["app"], 80)
}

// whenClosed calls act once signal closes, unless the test ends first.
func (s *scene) whenClosed(signal <-chan struct{}, act func()) {
	done := make(chan struct{})
	s.t.Cleanup(func() { <-done })
	go func() {
		defer close(done)
		select {
		case <-signal:
			act()
		case <-s.t.Context().Done():
		}
	}()
}
