package provider_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAnUnchangedQueueShowsInThePlanAndTheManifest(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fill("parked", testbed.Quorum, 3)
	s.takeBackup()

	s.configure(backupBlock(`backup_id = "second"`),
		block(`data "rabbitmqbackup_manifest" "it"`, "backup_id = "+theBackup+".backup_id", "depends_on = ["+theBackup+"]"),
		block(`output "since"`, "value = { for q in data.rabbitmqbackup_manifest.it.queues : q.name => q.unchanged_since }"))
	s.apply().succeeds().warns("copy these queues", `unchanged since backup "first"`)
	s.has(theBackup, `{"status": "complete", "total_messages": 3}`)
	s.outputs("since", `{"parked": "first"}`)
}
