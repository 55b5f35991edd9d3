package provider_test

import (
	"fmt"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestRunbookDrainBacklog(t *testing.T) {
	t.Parallel()
	const backlog, resource = 300, "rabbitmqbackup_backup.backlog"
	s := newSite(t, terraformRemote)
	s.fill("dead", testbed.Quorum, backlog)
	s.connect("TARGET", s.source)
	s.useRunbook("drain-backlog")
	with := func(more ...string) []string {
		return append([]string{"-var=name=backlog-1", "-var=queue=dead", "-var=vhost=" + s.source.Name}, more...)
	}

	s.plan(with("-var=queue=de*")...).fails(`found no queue "de*"`)
	s.plan(with("-out=saved")...).warns("will REMOVE messages", "300 messages will be removed", `"dead"`)
	s.shows(`EVERY MESSAGE WILL BE REMOVED from the selected queues that match ["dead"]`, "300 messages will be REMOVED from the broker")
	s.source.WaitDepth(t, "dead", backlog)
	s.apply(with()...).succeeds().warns("only copy", "300 removed")
	s.outputs("drained_messages", fmt.Sprint(backlog))
	s.source.WaitDepth(t, "dead", 0)

	// None of these may take the newer message.
	s.source.Publish(t, "", "dead", 1, testbed.Numbered(0, 0))
	s.apply(with("-replace=" + resource)...).succeeds().warns("Backup adopted")
	s.loseState()
	s.apply(with()...).succeeds().warns("Backup adopted")
	original := s.Env
	s.set("STORAGE_PATH", t.TempDir())
	s.plan(with("-replace=" + resource)...).fails("write a new backup_id")
	s.Env = original
	s.source.DrainInOrder(t, "dead", 1)

	s.apply(with("-var=put_back=true")...).succeeds()
	s.plan(with()...).fails("prevent_destroy")
	s.source.DrainInOrder(t, "dead", backlog)
}

func TestADrainNeedsAFixedID(t *testing.T) {
	t.Parallel()
	const header, drain = `resource "rabbitmqbackup_backup" "it"`, `drain = ["dead"]`
	s := newSite(t, terraform)
	s.fill("dead", testbed.Classic, 3)
	s.configure(block(header, drain, "delete_on_destroy = true"))
	s.plan().fails("Give the drain a fixed id").fails("never deleted that way")
	s.configure(block(header, drain, `backup_id = "at-${timestamp()}"`))
	s.plan().fails("not known until the apply")
	s.source.DrainInOrder(t, "dead", 3)
}
