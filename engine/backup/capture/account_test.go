package capture

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
)

func TestWhichTotalsStandForWhatConsumersHeld(t *testing.T) {
	t.Parallel()
	const captured = 57
	var a Account
	a.Facts.State = broker.QueueState{Ready: captured, Consumers: 1}
	for name, c := range map[string]struct {
		ready, unacknowledged int64
		now                   broker.QueueState
		fit                   bool
	}{
		"still":                         {57, 66, a.Facts.State, true},
		"busy":                          {80, 5, broker.QueueState{Ready: 90, Consumers: 1}, true},
		"all consumed":                  {0, 0, broker.QueueState{Consumers: 1}, true},
		"a new leader's zeros":          {0, 0, a.Facts.State, false},
		"from before the consumer came": {123, 0, a.Facts.State, false},
		"from during the read":          {0, 123, a.Facts.State, false},
		"the consumer has left":         {123, 0, broker.QueueState{Ready: 123}, false},
	} {
		totals := management.QueueTotals{Ready: c.ready, Unacknowledged: c.unacknowledged}
		if fit := a.TotalsFit(captured, totals, c.now); fit != c.fit {
			t.Errorf("%s: the totals fit: %t, want %t", name, fit, c.fit)
		}
	}
}
