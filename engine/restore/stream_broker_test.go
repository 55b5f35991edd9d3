package restore_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestStreamsOnABrokerOfTheirOwn(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{Config: []string{"stream.advertised_host = nowhere.invalid"}})
	t.Run("unresolvable advertised host", func(t *testing.T) { testRoundTripOn(t, node) })
	t.Run("corrupt chunk", func(t *testing.T) { testCorruptChunk(t, node) })
	t.Run("disk alarm", func(t *testing.T) { testDiskAlarm(t, node) })
	t.Run("continuous backup through a crash", func(t *testing.T) { testFollowThroughCrash(t, node) })
	t.Run("stalled stream over AMQP", func(t *testing.T) { testStalledStreamIsNotEmpty(t, node) })
	t.Run("plugin off", func(t *testing.T) { testPluginOff(t, node) })
}

func filledStream(t *testing.T, v *testbed.VHost, count int, args map[string]any) streamtest.Stream {
	t.Helper()
	s := streamtest.New(t, v, "events", args)
	v.Fill(t, s.Name, count)
	return s
}

func testRoundTripOn(t *testing.T, node *testbed.Node) {
	source, s := filledStream(t, node.VHost(t), 100, nil), sceneOn(t, node.VHost(t))
	s.take(s.backupJob(source.VHost))
	want(t, "protocol", s.manifest.Queues[0].Protocol, archive.OverStream)
	want(t, "sent as they are", s.run().Queues[0].Delivery.StreamProtocol, 100)
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
}

func testCorruptChunk(t *testing.T, node *testbed.Node) {
	source, s := filledStream(t, node.VHost(t), 7, nil), newScene(t)
	marker := []byte("a body that rots on the disk")
	source.VHost.Publish(t, "", source.Name, 1, func(int) amqp.Publishing { return amqp.Publishing{Body: marker} })
	must(t, filepath.WalkDir(node.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if !strings.HasSuffix(path, ".segment") || !strings.Contains(path, source.VHost.Name) {
			return nil
		}
		data, err := os.ReadFile(path)
		return errors.Join(err, os.WriteFile(path, bytes.Replace(data, marker, bytes.ToUpper(marker), 1), 0o600))
	}))
	_, err := s.tryBackup(t.Context(), s.backupJob(source.VHost))
	if !errors.Is(err, stream.ErrCorrupt) {
		t.Fatalf("the backup ended with %v", err)
	}
	wantWords(t, err.Error(), `stream "events", offset 7`, "CRC mismatch")
}

func testDiskAlarm(t *testing.T, node *testbed.Node) {
	const count = 12_000
	source, s := filledStream(t, testbed.Source(t).VHost(t), count, nil), sceneOn(t, node.VHost(t))
	s.take(s.backupJob(source.VHost))
	setLimit := func(limit string) error {
		_, err := node.Ctl(t.Context(), "set_disk_free_limit", limit)
		return err
	}
	blocked := s.watchLog("blocked by an alarm")
	var alarmErr error
	s.after(1, func() { alarmErr = setLimit("1000000GB") })
	var err error
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_, err = s.try(t.Context())
	}()
	select {
	case <-blocked:
	case <-ended:
		t.Error("the restore did not say that it was blocked")
	}
	clearErr := setLimit("50MB")
	<-ended
	must(t, errors.Join(err, alarmErr, clearErr))
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
}

func testFollowThroughCrash(t *testing.T, node *testbed.Node) {
	source, s := filledStream(t, node.VHost(t), 100, nil), newScene(t)
	job := s.backupJob(source.VHost)
	job.Backup.StopAtCurrentDepth, job.Backup.SegmentMaxIntervalMs = false, 50
	backups, err := archive.New(s.store, job.Encryption)
	must(t, err)
	awaitStored := func(count int64) {
		testbed.Eventually(t, func() error {
			opened, err := backups.Open(t.Context(), archive.Ref{ID: job.BackupID})
			if err == nil && opened.Manifest.TotalMessages != count {
				return fmt.Errorf("the backup has %d messages, want %d", opened.Manifest.TotalMessages, count)
			}
			return err
		})
	}
	ctx, stop := context.WithCancel(t.Context())
	var following sync.WaitGroup
	var followErr error
	following.Go(func() { _, followErr = s.tryBackup(ctx, job) })
	defer following.Wait()
	defer stop()

	awaitStored(100)
	node.Kill()
	must(t, node.Start(t.Context()))
	source.VHost.Publish(t, "", source.Name, 50, testbed.Numbered(100, 0))
	awaitStored(150)
	wantWords(t, strings.Join(s.run().Warnings, "\n"), "still running")
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
	stop()
	following.Wait()
	must(t, followErr)
}

// A stream whose writer stalls is as silent as an empty one, and its count is
// zero until the broker next refreshes it, which is held up here too.
func testStalledStreamIsNotEmpty(t *testing.T, node *testbed.Node) {
	const (
		holdCount = `sys:suspend(rabbit_osiris_metrics).`
		stall     = `{ok, Q} = rabbit_amqqueue:lookup(rabbit_misc:r(<<%q>>, queue, <<"events">>)), Writer = amqqueue:get_pid(Q), sys:suspend(Writer),
			[timer:apply_after(3000, sys, resume, [Process]) || Process <- [Writer, rabbit_osiris_metrics]].`
	)
	_, err := node.Ctl(t.Context(), "eval", holdCount)
	must(t, err)
	source, s := filledStream(t, node.VHost(t), 10, nil), newScene(t)
	job := s.backupJob(source.VHost)
	job.Backup.StreamEnabled = new(false)
	_, err = node.Ctl(t.Context(), "eval", fmt.Sprintf(stall, source.VHost.Name))
	must(t, err)
	s.take(job)
	want(t, "messages", s.manifest.TotalMessages, 10)
}

func testPluginOff(t *testing.T, node *testbed.Node) {
	_, err := node.Ctl(t.Context(), "eval", "application:stop(rabbitmq_stream).")
	must(t, err)
	source, s := filledStream(t, node.VHost(t), 100, nil), sceneOn(t, node.VHost(t))
	s.take(s.backupJob(source.VHost))
	want(t, "protocol", s.manifest.Queues[0].Protocol, archive.OverAMQP)
	wantWords(t, strings.Join(s.manifest.Warnings, "\n"), "rabbitmq_stream plugin")
	want(t, "restored", s.run().RestoredMessages, 100)
	for i, number := range testbed.Numbers(s.target.ReadStream(t, "events", 100)) {
		want(t, "number", number, i)
	}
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
	t.Helper()
	nodes := cluster.Nodes
	onlyHere := map[string]any{"x-initial-cluster-size": 1, "x-queue-leader-locator": "client-local"}
	source := filledStream(t, nodes[0].VHost(t), 500, onlyHere)
	entries := bytesOf(source.Read(t))

	direct := func(_ *testing.T, v *testbed.VHost) config.Broker {
		return accessTo(&testbed.VHost{Broker: nodes[1].Broker, Name: v.Name})
	}
	balanced := func(t *testing.T, v *testbed.VHost) config.Broker {
		t.Helper()
		access := accessTo(v)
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
			want(t, "protocol", s.manifest.Queues[0].Protocol, archive.OverStream)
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
		want(t, "status", result.Manifest.Status, archive.Partial)
		wantWords(t, result.Manifest.Queues[0].Reason, "replica", "point amqp_url at a node")
	})
}
