package clitest

import (
	"os"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// The backups in testdata stand for those in users' storage. They are never
// written again: a change that fails this test needs a new format version.
func TestBackupsOfVersion2StayRestorable(t *testing.T) {
	t.Parallel()
	s := newShell(t)
	must(t, os.CopyFS(s.path("backups"), os.DirFS("testdata/version2")))
	target := s.newTarget()
	s.export("SOURCE_VHOST", "shop")
	s.write("restore.yaml", restoreYAML)
	for _, id := range []string{"incremental", "drained", "amqp10", "shard-0", "shard-1"} {
		s.run("validate -p backups --deep -b "+id, 0)
		s.run("restore -c restore.yaml -b "+id, 0)
	}
	s.run("restore -c restore.yaml -b journal --as-of latest", 0)

	for queue, depth := range map[string]int{"backlog": 260, "mail-a": 5, "mail-b": 5, "mail-c": 5, "mail-d": 5, "orders": 11} {
		target.DrainInOrder(t, queue, depth)
	}
	events := testbed.Numbers(target.ReadStream(t, "events", 22))
	wantEqual(t, "the stream's entries are in order", slices.IsSorted(events) && len(slices.Compact(events)) == 22, true)
	samples := amqp10test.Samples()
	target.Declare(t, "direct", testbed.Quorum, nil)
	amqp10test.Send(t, target, amqp10test.Queue("direct"), samples...)
	restored, sent := amqp10test.Take(t, target, "payments", len(samples)), amqp10test.Take(t, target, "direct", len(samples))
	amqp10test.WantSame(t, restored, sent, "x-routing-key")
}
