package restore_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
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

func testRoundTripOn(t *testing.T, node *testbed.Node) {
	source, s := filledStream(t, node.VHost(t), 100, nil), sceneOn(t, node.VHost(t))
	s.take(s.backupJob(source.VHost))
	want(t, "protocol", s.manifest.Queues[0].Protocol, manifest.OverStream)
	want(t, "sent as they are", s.run().Queues[0].Delivery.StreamProtocol, 100)
	s.stream("events").MustHold(t, bytesOf(source.Read(t)))
}

func segmentFile(t *testing.T, node *testbed.Node, v *testbed.VHost) (found string) {
	t.Helper()
	must(t, filepath.WalkDir(node.Dir, func(path string, _ fs.DirEntry, _ error) error {
		if strings.HasSuffix(path, ".segment") && strings.Contains(path, v.Name) {
			found = path
		}
		return nil
	}))
	return found
}

func testCorruptChunk(t *testing.T, node *testbed.Node) {
	const kindAt, sizeAt, entryAt = 1, 36, 60
	for words, flip := range map[string]struct {
		at  int
		bit byte
	}{
		"CRC mismatch":          {entryAt, 1},
		"do not match its kind": {kindAt, 1},
		"its size is wrong":     {sizeAt, 0x40},
	} {
		source, s := filledStream(t, node.VHost(t), 7, nil), newScene(t)
		path := segmentFile(t, node, source.VHost)
		earlier, beforeErr := os.ReadFile(path)
		source.VHost.Fill(t, source.Name, 1)
		data, afterErr := os.ReadFile(path)
		must(t, errors.Join(beforeErr, afterErr))
		data[len(earlier)+flip.at] ^= flip.bit
		must(t, os.WriteFile(path, data, 0o600))

		_, err := s.tryBackup(t.Context(), s.backupJob(source.VHost))
		if !errors.Is(err, stream.ErrCorrupt) {
			t.Fatalf("%s: the backup ended with %v", words, err)
		}
		wantWords(t, err.Error(), `stream "events", offset 7`, words)
	}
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
			opened, err := catalog.Open(t.Context(), backups, archive.Ref{ID: job.BackupID})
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
	want(t, "protocol", s.manifest.Queues[0].Protocol, manifest.OverAMQP)
	wantWords(t, strings.Join(s.manifest.Warnings, "\n"), "rabbitmq_stream plugin")
	want(t, "restored", s.run().RestoredMessages, 100)
	for i, number := range testbed.Numbers(s.target.ReadStream(t, "events", 100)) {
		want(t, "number", number, i)
	}
}
