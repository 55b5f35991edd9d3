package provider_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestStatusAndAShortBackupNameTheLastGoodCopy(t *testing.T) {
	t.Parallel()
	const status = "data.rabbitmqbackup_status.it"
	s := newSite(t, terraformRemote)
	s.fill("audit", testbed.Classic, 4)
	statusBlock := block(`data "rabbitmqbackup_status" "it"`, "depends_on = ["+theBackup+"]")
	s.configure(backupBlock(namedFirst), statusBlock)
	s.apply().succeeds()
	s.has(status, `{"ok": true, "problems": []}`)
	s.has(theBackup, `{"last_good_copies": []}`)
	copies := `[{"vhost": "VHOST", "name": "audit", "backup_id": "first", "message_count": 4, "search_error": "", "other_recipients": false, "encrypted_to": [], "created_at": "` +
		s.text(theBackup, "created_at") + `"}]`

	_, err := s.source.Channel(t).QueueDelete("audit", false, false, false)
	s.must(err)
	s.source.Declare(t, "audit", testbed.Quorum, map[string]any{"x-delivery-limit": 1})
	s.source.Fill(t, "audit", 1)
	s.configure(backupBlock(`backup_id = "second"`, "allow_partial = true"), statusBlock,
		block(`output "copies"`, "value = "+status+".series[0].last_good_copies"),
		block(`output "problems"`, "value = length("+status+".problems)"))
	s.apply().succeeds().warns(`the last good copy is in backup "first"`)
	s.apply("-refresh-only").succeeds()
	s.has(theBackup, `{"last_good_copies": `+copies+`}`)
	s.has(status, `{"ok": false}`)
	s.outputs("copies", copies)
	s.outputs("problems", "1")
}
