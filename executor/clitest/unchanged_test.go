package clitest

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAnUnchangedQueueIsReportedAndRestores(t *testing.T) {
	t.Parallel()
	s, source := newShell(t), testbed.Source(t).VHost(t)
	s.use("SOURCE", source)
	fill(t, source, testbed.Quorum, 5, "parked")
	s.write("backup.yaml", backupYAML)
	s.run("backup -c backup.yaml -b monday", 0)

	s.run("backup -c backup.yaml --dry-run", 0, "unchanged")
	s.run("backup -c backup.yaml", 0, "complete: 5 messages", `unchanged since backup "monday"`)

	s.run("prune -p backups --keep-last 1 --apply", 0)
	s.run("describe -p backups -b monday", 1)
	target := s.newTarget()
	s.restore(restoreYAML, "")
	target.DrainInOrder(t, "parked", 5)
}
