package clitest

import (
	"context"
	"errors"
	"os"
	"syscall"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

const heldMessages = 3000

// stalledBackup starts a backup whose connection stalls while it holds part of
// the quorum queue "held".
func stalledBackup(t *testing.T) (*shell, *testbed.VHost, *proxy.Proxy, *process) {
	t.Helper()
	s, source := withOrders(t, 0)
	source.Declare(t, "held", testbed.Quorum, nil)
	source.Publish(t, "", "held", heldMessages, testbed.Numbered(0, 512))
	link := proxy.New(t, source.Broker.AMQPPort)
	s.export("SOURCE_ADDRESS", link.Addr())
	link.StallAfter(proxy.ToClient, 200_000)
	p := s.start("backup -c backup.yaml")
	testbed.Eventually(t, func() error {
		if !link.Stalled() {
			return errors.New("the backup has not begun to read: " + p.stderr.String())
		}
		return nil
	})
	return s, source, link, p
}

func TestInterruptedBackupReturnsEverythingAndResumes(t *testing.T) {
	t.Parallel()
	s, source, link, p := stalledBackup(t)
	p.signal(os.Interrupt)
	p.awaitLog("waiting for the messages being read to go back")
	link.Heal()
	p.wait(130, `--backup-id='first'`)
	wantEqual(t, "manifests", s.glob("backups/*/manifest.json"), nil)

	source.WaitDepth(t, "held", heldMessages)
	s.run("backup -c backup.yaml --backup-id first", 0, "complete: 3,000 messages")
	source.DrainInOrder(t, "held", heldMessages)
}

func TestSecondSignalDoesNotWait(t *testing.T) {
	t.Parallel()
	_, source, link, p := stalledBackup(t)
	p.signal(syscall.SIGTERM)
	p.awaitLog("Interrupt again to exit at once")
	// A signal that follows another at once is taken for its echo, so keep sending.
	go func() {
		_ = testbed.Poll(t.Context(), func(context.Context) error {
			_ = p.cmd.Process.Signal(syscall.SIGTERM) // It fails once the process has gone.
			return errors.New("again")
		})
	}()
	wantNoText(t, p.wait(130).stderr.String(), "Error")
	link.Close()
	source.WaitDepth(t, "held", heldMessages)
}

func TestInterruptedRestoreResumesWithoutDuplicates(t *testing.T) {
	t.Parallel()
	// That is more than a restore leaves unconfirmed, and takes over half a minute at the slow rate.
	const messages = 3000
	s, _ := withOrders(t, messages)
	target := s.newTarget()
	target.Declare(t, "orders", testbed.Classic, nil)
	s.run("backup -c backup.yaml", 0)

	s.write("slow.yaml", restoreYAML+"  rate_limit_messages_per_sec: 80\n  produce_batch_size: 7\n")
	p := s.start("restore -c slow.yaml --report report.json")
	testbed.Eventually(t, func() error {
		if target.Depth(t, "orders") == 0 {
			return errors.New("nothing has arrived: " + p.stderr.String())
		}
		return nil
	})
	p.signal(os.Interrupt)
	p.wait(130, "waiting for the broker to confirm")
	saved := decode[report](t, s.read("report.json"))
	wantEqual(t, "status", saved.Status, "interrupted")
	target.WaitDepth(t, "orders", saved.RestoredMessages)
	wantEqual(t, "messages past the last whole batch", saved.RestoredMessages%7, 0)

	s.run("restore -c restore.yaml", 0)
	target.DrainInOrder(t, "orders", messages)
	s.run("restore -c restore.yaml", 1, "--restart")
	s.run("restore -c restore.yaml --restart", 0)
	target.WaitDepth(t, "orders", messages)
}

func TestAContinuousBackupThatCannotEndSaysWhy(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 3)
	fill(t, source, testbed.Stream, 5, "events")
	p := s.start("backup -v -c " + s.file(backupYAML+"backup: {stop_at_current_depth: false}\n"))
	p.awaitLog("queue finished")
	s.awaitFiles("backups/first/manifest.json")
	must(t, os.Remove(s.path(s.glob("backups/first/queues/*/orders/*")[0])))
	p.signal(syscall.SIGTERM)
	p.wait(1, "write the manifest", "is missing")
}
