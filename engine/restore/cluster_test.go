package restore_test

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The cases take turns, and the last one leaves a node dead.
func TestOnACluster(t *testing.T) {
	t.Parallel()
	cluster := testbed.PrivateCluster(t, testbed.Options{})
	t.Run("URLs of two nodes", func(t *testing.T) { testURLsOfTwoNodes(t, cluster) })
	t.Run("streams", func(t *testing.T) { testStreamsWhereNodesLackReplicas(t, cluster) })
	t.Run("replica behind", func(t *testing.T) { testStreamsThroughALaggingReplica(t, cluster) })
	t.Run("leader out of reach", func(t *testing.T) { testStreamsWhoseLeaderIsOutOfReach(t, cluster) })
	t.Run("disk alarm on another node", func(t *testing.T) { testAlarmOnAnotherNode(t, cluster) })
	t.Run("node killed", func(t *testing.T) { testResumeThroughAnotherNode(t, cluster) })
}

func testAlarmOnAnotherNode(t *testing.T, cluster *testbed.Cluster) {
	setLimit := func(limit string) error {
		_, err := cluster.Nodes[1].Ctl(t.Context(), "set_disk_free_limit", limit)
		return err
	}
	const count = 3000
	source := filledStream(t, testbed.Source(t).VHost(t), count, nil)
	managed, unmanaged := sceneOn(t, cluster.Nodes[0].VHost(t)), sceneOn(t, cluster.Nodes[0].VHost(t))
	unmanaged.withoutManagement()
	scenes := []*scene{managed, unmanaged}
	var blocked []<-chan struct{}
	var outcomes []func() error
	for _, s := range scenes {
		streamtest.New(t, s.target, "events", nil)
		s.take(s.backupJob(source.VHost))
		s.job.Restore.RateLimitMessagesPerSec = 2000
		blocked = append(blocked, s.watchLog("blocked by an alarm"))
		outcomes = append(outcomes, sync.OnceValue(s.pauseAt(event.Published)))
	}
	must(t, setLimit("1000000GB"))
	for i, s := range scenes {
		s.await(blocked[i], outcomes[i])
	}
	must(t, setLimit("50MB"))
	for i, s := range scenes {
		must(t, outcomes[i]())
		s.stream("events").MustHold(t, bytesOf(source.Read(t)))
	}
}

func testResumeThroughAnotherNode(t *testing.T, cluster *testbed.Cluster) {
	const count = 4000
	s := sceneOn(t, cluster.Nodes[0].VHost(t))
	s.save(stored{name: "classic", count: count}, stored{name: "quorum", queueType: config.Quorum, count: count, edit: via("gone", "key")})
	s.interrupt()

	doomed, survivor := cluster.Nodes[2], cluster.Nodes[1]
	s.job.Target.AMQPURL = config.Secret(doomed.AMQPURL(s.target.Name))
	s.after(200, func() { doomed.Kill() })
	s.fail("again to resume")

	// The claim of the run before is still on the dead node.
	s.unhook()
	s.job.Target = new(streamtest.Settings(&testbed.VHost{Broker: survivor.Broker, Name: s.target.Name}))
	want(t, "resumed", s.run().Checkpoint.Resumed, true)
	s.wantNoLeftovers()
	s.wantAllWithRepeats("classic", count, 2000)
	s.wantAllWithRepeats("quorum", count, 2000)
}

// balance listens on loopback, and hands each connection to the next of the ports.
func balance(t *testing.T, ports ...int) int {
	t.Helper()
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", testbed.Addr(0))
	must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	relay := func(to, from net.Conn) {
		_, _ = io.Copy(to, from) // Either side's end is the link's.
		_ = to.Close()
	}
	go func() {
		for turn := 0; ; turn++ {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			server, err := new(net.Dialer).DialContext(t.Context(), "tcp", testbed.Addr(ports[turn%len(ports)]))
			if err != nil {
				_ = client.Close()
				continue
			}
			go relay(client, server)
			go relay(server, client)
		}
	}()
	return int(netip.MustParseAddrPort(listener.Addr().String()).Port())
}

func testStreamsWhereNodesLackReplicas(t *testing.T, cluster *testbed.Cluster) {
	nodes := cluster.Nodes
	onlyHere := map[string]any{"x-initial-cluster-size": 1, "x-queue-leader-locator": "client-local"}
	source := filledStream(t, nodes[0].VHost(t), 500, onlyHere)
	entries := bytesOf(source.Read(t))

	direct := func(_ *testing.T, v *testbed.VHost) config.Broker {
		return streamtest.Settings(&testbed.VHost{Broker: nodes[1].Broker, Name: v.Name})
	}
	balanced := func(t *testing.T, v *testbed.VHost) config.Broker {
		t.Helper()
		access := streamtest.Settings(v)
		access.AMQPURL = config.Secret(v.URLVia(balance(t, nodes[1].AMQPPort, nodes[2].AMQPPort, nodes[0].AMQPPort)))
		access.StreamPort = balance(t, nodes[2].StreamPort, nodes[1].StreamPort, nodes[0].StreamPort)
		return access
	}
	// A balancer that keeps each client to one node may choose another for each port.
	sticky := func(t *testing.T, v *testbed.VHost) config.Broker {
		t.Helper()
		access := direct(t, v)
		access.StreamPort = nodes[0].StreamPort
		return access
	}
	for name, reach := range map[string]func(*testing.T, *testbed.VHost) config.Broker{"direct": direct, "balanced": balanced, "sticky": sticky} {
		t.Run(name, func(t *testing.T) {
			s := sceneOn(t, nodes[0].VHost(t))
			target := streamtest.New(t, s.target, "events", onlyHere)
			job := s.backupJob(source.VHost)
			job.Source.Broker, s.job.Target = reach(t, source.VHost), new(reach(t, s.target))
			advertised := s.watchLog("reading where one is advertised")
			s.take(job)
			want(t, "protocol", s.manifest.Queues[0].Protocol, manifest.OverStream)
			report := s.run()
			select {
			case <-advertised:
				want(t, "the way that needs an advertised address", name, "direct")
			default:
				want(t, "needs no advertised address", name != "direct", true)
			}
			target.MustHold(t, entries)
			wantTrueOffsets(t, report.Queues[0].Offsets, source.Read(t), target.Read(t))
		})
	}

	t.Run("balanced, without the list of nodes", func(t *testing.T) {
		access := balanced(t, source.VHost)
		access.ManagementURL = ""
		for range nodes {
			must(t, streamtest.Client(t, access).Probe(t.Context()))
		}
	})
	t.Run("another cluster's port", func(t *testing.T) {
		access := balanced(t, source.VHost)
		access.StreamPort = testbed.Source(t).StreamPort
		want(t, "refused", errors.Is(streamtest.Client(t, access).Probe(t.Context()), stream.ErrOtherCluster), true)
	})
	t.Run("AMQP", func(t *testing.T) {
		s := newScene(t)
		job := s.backupJob(source.VHost)
		job.Source.Broker, job.Backup.StreamEnabled = balanced(t, source.VHost), new(false)
		s.take(job)
		want(t, "messages through the balancer", s.manifest.TotalMessages, 500)

		job.BackupID, job.Source.Broker = "direct", direct(t, source.VHost)
		result, err := s.tryBackup(t.Context(), job)
		must(t, err)
		want(t, "status", result.Manifest.Status, manifest.Partial)
		wantWords(t, result.Manifest.Queues[0].Reason, "replica", "point amqp_url at a node")
	})
}
