package backup

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

func TestACycleThatLostMessagesIsNotRetriedThroughAnOutage(t *testing.T) {
	t.Parallel()
	if !retriesCycle(broker.ErrConnectionLost) {
		t.Error("an outage alone ends a continuous job")
	}
	if err := messagesLost("live", []string{`"orders"`}, broker.ErrConnectionLost); retriesCycle(err) {
		t.Errorf("a continuous job would go on after: %v", err)
	}
}
