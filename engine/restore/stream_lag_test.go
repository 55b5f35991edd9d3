package restore_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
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
		// The reader of another test's stream may end before it answers.
		said, err := l.leader.Ctl(ctx, "eval", fmt.Sprintf(`[sys:%s(P) || {_, P, _, _} <- supervisor:which_children(osiris_replica_reader_sup),
			State <- [catch sys:get_state(P)],
			lists:any(fun(X) -> is_pid(X) andalso node(X) == '%s' end, tuple_to_list(State)),
			string:find(lists:flatten(io_lib:format("~p", [State])), "%s") /= nomatch].`, verb, l.follower.NodeName, l.VHost.Name))
		if err == nil && !strings.Contains(said, "ok") {
			err = fmt.Errorf("nothing replicates to the follower: %s", said)
		}
		return err
	}
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	must(t, testbed.Poll(ctx, func(ctx context.Context) error { return tell(ctx, "suspend") }))
	return func() {
		// The test can end as soon as replication goes on, before the command has.
		if err := tell(context.WithoutCancel(t.Context()), "resume"); err != nil {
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
		testBackupOfATrimmedReplica(t, cluster, true, reason.ReplicaBehind)
	})
	t.Run("backup over AMQP", func(t *testing.T) {
		t.Parallel()
		testBackupOfATrimmedReplica(t, cluster, false, reason.EndUnknown)
	})
	t.Run("continuous backup", func(t *testing.T) {
		t.Parallel()
		testStopAtALaggingReplica(t, cluster)
	})
	t.Run("restore", func(t *testing.T) {
		t.Parallel()
		testRestoreWaitsForTheReplica(t, cluster)
	})
}

// The nodes advertise a host that does not resolve, so only the leader's count is to be had.
func testStreamsWhoseLeaderIsOutOfReach(t *testing.T, cluster *testbed.Cluster) {
	advertise := func(ctx context.Context, host string) {
		_, err := cluster.Nodes[0].Ctl(ctx, "eval", fmt.Sprintf(`rpc:multicall(application, set_env, [rabbitmq_stream, advertised_host, <<%q>>]).`, host))
		must(t, err)
	}
	advertise(t.Context(), "nowhere.invalid")
	t.Cleanup(func() { advertise(context.WithoutCancel(t.Context()), "localhost") })
	t.Run("idle", func(t *testing.T) {
		t.Parallel()
		testBackupOfATrimmedReplica(t, cluster, true, reason.EndUnknown)
	})
	for name, streamProtocol := range map[string]bool{"busy": true, "busy over AMQP": false} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testBackupOfABusyReplica(t, cluster, streamProtocol)
		})
	}
}

func (l laggard) backupJob(s *scene, streamProtocol bool) config.Job {
	job := s.backupJob(l.VHost)
	job.Source.Broker, job.Backup.StreamEnabled = l.access(), &streamProtocol
	return job
}

func backUpImpatiently(ctx context.Context, s *scene, job config.Job) manifest.Queue {
	s.t.Helper()
	result, err := backup.Run(ctx, job, s.store, s.observer, backup.Options{OutageTimeout: 3 * time.Second})
	must(s.t, err)
	return result.Manifest.Queues[0]
}

func (l laggard) backUp(t *testing.T, streamProtocol bool) manifest.Queue {
	t.Helper()
	s := newScene(t)
	return backUpImpatiently(t.Context(), s, l.backupJob(s, streamProtocol))
}

func testBackupWaitsForTheReplica(t *testing.T, cluster *testbed.Cluster) {
	source := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), map[string]any{})
	source.VHost.Fill(t, source.Name, 10)
	source.VHost.WaitDepth(t, source.Name, 10)
	release := source.holdBack(t)
	// The leader's count does not show these yet.
	source.VHost.Fill(t, source.Name, 990)
	want(t, "reason while it is behind", source.backUp(t, true).ReasonCode, reason.ReplicaBehind)

	s := newScene(t)
	plansCount := func() *int64 {
		plan, err := backup.NewPlan(t.Context(), source.backupJob(s, true), s.store, s.observer, backup.Options{})
		must(t, err)
		return plan.Queues[0].Messages
	}
	want(t, "a plan has a count while it is behind", plansCount() != nil, false)
	s.whenClosed(s.watchLog("waiting for the replica"), release)
	s.take(source.backupJob(s, true))
	want(t, "messages once it has caught up", s.manifest.TotalMessages, 1000)
	want(t, "warnings", len(s.manifest.Warnings), 0)
}

func (l laggard) overflow(t *testing.T, chunks, perChunk int) {
	t.Helper()
	for i := range chunks {
		l.VHost.Publish(t, "", l.Name, perChunk, testbed.Numbered(i*perChunk, 600))
	}
}

func testBackupOfATrimmedReplica(t *testing.T, cluster *testbed.Cluster, streamProtocol bool, whenBehind reason.Code) {
	source := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), smallRetention())
	source.overflow(t, 20, 20)
	want(t, "reason while it keeps up", source.backUp(t, streamProtocol).Reason, "")

	release := source.holdBack(t)
	defer release()
	// Larger messages leave the leader with fewer than the replica has.
	for range 10 {
		source.VHost.Publish(t, "", source.Name, 1, testbed.Numbered(0, 11_000))
	}
	want(t, "reason while it is behind", source.backUp(t, streamProtocol).ReasonCode, whenBehind)
}

func testBackupOfABusyReplica(t *testing.T, cluster *testbed.Cluster, streamProtocol bool) {
	source := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), map[string]any{"x-max-age": "7D"})
	source.VHost.Fill(t, source.Name, 100)
	ch := source.VHost.Channel(t)
	var writing sync.WaitGroup
	t.Cleanup(writing.Wait)
	writing.Go(func() {
		for pace := time.Tick(20 * time.Millisecond); t.Context().Err() == nil; <-pace {
			_ = testbed.Publish(t.Context(), ch, "", source.Name, 1, testbed.Numbered(0, 0)) // It fails only when the test ends.
		}
	})
	entry := source.backUp(t, streamProtocol)
	want(t, "reason", entry.Reason, "")
	want(t, "has the backlog", entry.MessageCount >= 100, true)
}

func testStopAtALaggingReplica(t *testing.T, cluster *testbed.Cluster) {
	source, s := newLaggard(t, cluster, cluster.Nodes[0].VHost(t), map[string]any{}), newScene(t)
	source.VHost.Fill(t, source.Name, 10)
	job := source.backupJob(s, true)
	job.Backup.StopAtCurrentDepth, job.Backup.SegmentMaxIntervalMs = false, 50
	release := source.holdBack(t)
	defer release()
	source.VHost.Fill(t, source.Name, 5)
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	s.observer.OnEvent = func(e event.Event) {
		if e.Kind == event.SegmentStored {
			stop()
		}
	}
	entry := backUpImpatiently(ctx, s, job)
	want(t, "reason", entry.ReasonCode, reason.ReplicaBehind)
	want(t, "messages", entry.MessageCount, 10)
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
