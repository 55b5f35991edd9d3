package provider_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAMQP10MessagesComeBackAsTheyWerePublished(t *testing.T) {
	t.Parallel()
	s := newSite(t, terraformRemote)
	samples := amqp10test.Samples()
	s.source.Declare(t, "orders", testbed.Quorum, nil)
	amqp10test.Send(t, s.source, "/queues/orders", samples...)
	s.configure(backupBlock(`amqp10_queues = ["ord*"]`), restoreBlock(fromBackup),
		block(`data "rabbitmqbackup_manifest" "it"`, "backup_id = "+theBackup+".id"),
		block(`output "protocols"`, "value = data.rabbitmqbackup_manifest.it.queues[*].protocol"))

	s.apply().succeeds().warns("(quorum, over AMQP 1.0): 5 ready")

	s.outputs("protocols", `["amqp-1-0"]`)
	amqp10test.WantSame(t, amqp10test.Take(t, s.target, "orders", len(samples)), amqp10test.Take(t, s.source, "orders", len(samples)))
}
