package provider_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMessagesThatConsumersHoldReachAttributesAndDiagnostics(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	s.fill("orders", testbed.Classic, 50)
	s.fill("idle", testbed.Classic, 1)
	s.source.Hold(t, "orders", 40)

	s.configure(backupBlock(namedFirst))
	s.plan().succeeds().warns("10 ready; consumers hold 40")
	s.apply().succeeds().warns("could not be read", "40 held by consumers")
	s.has(theBackup, `{"status": "complete", "unseen_messages": 40, "queues_with_caveats": [{
		"vhost": "VHOST", "name": "orders", "queue_type": "classic", "status": "complete", "reason": "", "reason_code": "",
		"accepted": false, "drained": false, "message_count": 10, "unseen_messages": 40, "effects": []}]}`)

	s.configure(backupBlock(namedFirst), restoreBlock(fromBackup),
		block(`output "unseen"`, "value = "+theRestore+".plan.queues[*].unseen_messages"))
	s.plan().succeeds().warns("40 held by consumers")
	s.apply().succeeds()
	s.outputs("unseen", "[0, 40]")
}
