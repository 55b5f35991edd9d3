package safety

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestADetachIsAReturnToAQueueThatDelaysRetries(t *testing.T) {
	t.Parallel()
	for kind, refused := range map[string]bool{"failed": false, "returned": true, "all": true} {
		f := Facts{Version: broker.Version{Major: 4, Minor: 3}, MachineVersion: FreeNackMachine, AMQP10: true}
		f.Queue.Type, f.Queue.DelayedRetry, f.State.Ready = config.Quorum, kind, 1
		if v := Decide(f); (v.Refusal != nil) != refused || v.Method.Return != ByDetaching {
			t.Errorf("%s: got %+v", kind, v)
		}
	}
}

func TestADrainMakesNoConvertedOnlyCopyEvenIfItIsForced(t *testing.T) {
	t.Parallel()
	f := Facts{Version: broker.Version{Major: 4, Minor: 2}, AMQP10: true}
	f.Queue.Type, f.Queue.AutoDelete, f.State.Ready = config.Classic, true, 1
	for _, f.Forced = range []bool{false, true} {
		if v := DecideDrain(f, 0); v.Refusal == nil || v.Refusal.Code != reason.QueueConverted {
			t.Errorf("forced is %t: got %+v", f.Forced, v)
		}
	}
}
