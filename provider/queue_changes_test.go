package provider_test

import (
	"encoding/json"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestQueueArgumentsKeepTheirTypes(t *testing.T) {
	t.Parallel()
	s := newSite(t, oldTerraformRemote)
	s.source.Declare(t, "orders", testbed.Classic, map[string]any{"x-message-ttl": 3_600_000})
	s.source.Fill(t, "orders", 3)
	configure := func(length string) {
		s.configure(backupBlock(namedFirst), restoreBlock(fromBackup, `queue_arguments = {
			"ord*" = { x-max-length = `+length+`, x-single-active-consumer = true, x-message-ttl = null }
			orders = { x-team = "7" }
		}`))
	}
	configure("1e3")
	s.apply().succeeds()
	var queue struct{ Arguments json.RawMessage }
	s.target.Broker.API(t, "GET", testbed.Path("queues", s.target.Name, "orders")+"?disable_stats=true", nil, &queue)
	s.sameJSON("the arguments", `{"x-max-length": 1000, "x-single-active-consumer": true, "x-team": "7", "x-queue-type": "classic"}`, queue.Arguments)

	configure("1000")
	s.plan().plans()
	configure("[1000]")
	s.plan().fails("queue_arguments", "must be an object of objects")
}
