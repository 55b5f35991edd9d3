package clitest

import (
	"strings"
	"testing"
)

func TestADrainSaysWhatItRemovesAndIsDeletedOnlyByItsID(t *testing.T) {
	t.Parallel()
	s, source := withOrders(t, 5)
	const drain = "backup: {drain: [orders]}\n"
	s.write("backup.yaml", backupYAML+withTextfile+drain)
	s.write("generated.yaml", "backup_id: at-{timestamp}\n"+strings.Replace(backupYAML, "backup_id:", "#", 1)+drain)
	s.run("backup -c generated.yaml", 2, "Give the drain a fixed id")
	const moved = "backup -c backup.yaml --backup-id moved"
	s.run(moved+" --dry-run", 0, "DRAIN", "Would REMOVE 5 messages")
	source.WaitDepth(t, "orders", 5)

	s.run(moved, 0, "the only copy", "5 removed")
	wantText(t, s.read("backup.prom"), "drained_messages{")
	source.WaitDepth(t, "orders", 0)
	source.Fill(t, "orders", 2)
	s.run(moved, 1, "5 drained messages", "removed nothing")

	s.run("list -c backup.yaml", 0, "5 messages drained")
	s.run("prune -c backup.yaml --keep-last 1 --apply", 0, "Nothing to delete", "name its id")
	s.run("prune -c backup.yaml --backup-id moved --keep-last 1", 2, "Remove the keep rules")
	s.run("prune -c backup.yaml --backup-id typo --apply", 1, "no such backup")
	s.run("prune -c backup.yaml --backup-id moved --apply", 0, "Deleted 1 backup")
	s.run(moved, 1, "has drained its queues before")
	source.DrainInOrder(t, "orders", 2)
}
