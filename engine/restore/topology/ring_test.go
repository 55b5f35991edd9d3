package topology_test

import (
	"fmt"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestImportedRingSaysToDrainFirst(t *testing.T) {
	t.Parallel()
	result := mustImport(t, testbed.Target(t).VHost(t), fmt.Sprintf(`{"exchanges": [{"name": "ring", "type": "x-consistent-hash"}], "queues": [%s], "bindings": [%s]}`,
		repeat(2, `{"name": "q%d"}`), repeat(2, `{"source": "ring", "destination": "q%d", "destination_type": "queue", "routing_key": "1"}`)), defaults())
	mentions(t, result.Warnings, `exchange "ring"`, "drain its queues before publishers start")
}
