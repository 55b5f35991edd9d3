package provider_test

import "testing"

func TestAcceptingAQueueAdoptsTheRefusedBackupOnce(t *testing.T) {
	t.Parallel()
	const acceptsFragile = `allow_partial_queues = ["frag*"]`
	s := newSite(t, terraformRemote)
	s.fillPartlyReadable()
	s.configure(backupBlock(`allow_partial_queues = ["orders"]`))
	s.apply().warns("the apply will fail").fails("partial", `"fragile"`, "name these queues in allow_partial_queues")

	s.source.Fill(t, "orders", 1)
	s.plan().succeeds().warns("will read", "4 ready")
	s.configure(backupBlock(acceptsFragile))
	s.apply().succeeds().warns("Backup adopted")
	s.has(theBackup, `{"status": "partial", "total_messages": 3}`)

	// An accepted backup is not saved for adoption, so each later run takes its own.
	output := block(`output "accepted"`, "value = "+theBackup+".queues_with_caveats[*].accepted")
	s.configure(backupBlock(acceptsFragile), output)
	if taken := s.apply("-replace=" + theBackup).succeeds(); taken.has("warning", []string{"the apply will fail"}) {
		t.Errorf("the plan foresaw a failure:\n%v", taken)
	}
	s.has(theBackup, `{"status": "partial", "total_messages": 4}`)
	s.outputs("accepted", "[true]")

	s.configure(backupBlock(`allow_partial_queues = ["fragile", "orders"]`), output,
		block(`action "rabbitmqbackup_backup" "now"`, block("config", acceptsFragile, "queues = { vhosts = [VHOST] }")),
		block(`data "rabbitmqbackup_backups" "all"`, `keep_within = "1d"`))
	s.apply().plans("update " + theBackup)
	s.has("data.rabbitmqbackup_backups.all", `{"expired_ids": []}`)
	s.apply("-invoke=action.rabbitmqbackup_backup.now").succeeds().warns("The backup is partial", "(accepted)")
	if stored := s.glob("*/manifest.json"); len(stored) != 3 {
		t.Errorf("the stored backups are %q, want three", stored)
	}
}
