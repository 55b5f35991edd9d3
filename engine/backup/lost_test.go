package backup

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
)

func TestACycleThatLostMessagesIsNotRetriedThroughAnOutage(t *testing.T) {
	t.Parallel()
	if !isWorthResuming(broker.ErrConnectionLost, false) {
		t.Error("an outage alone ends a continuous job")
	}
	if err := messagesLost("live", []string{`"orders"`}, broker.ErrConnectionLost); isWorthResuming(err, false) || isWorthResuming(err, true) {
		t.Errorf("a continuous job would go on after: %v", err)
	}
}
