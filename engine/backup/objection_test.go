package backup

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func TestSettingsThatWouldDisturbAQuorumQueuesReturnAreObjectedTo(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		version   broker.Version
		arguments string
		depth     int64
		want      string
	}{
		{fourTwo, `{}`, 1_000_000, "<nil>"},
		{fourTwo, `{"x-consumer-timeout": 1000}`, 100_000, "<nil>"},
		{fourTwo, `{"x-consumer-timeout": 120000}`, 1_000_000, "cut that off after 2m"},
		{fourThree, `{"x-consumer-timeout": 120000}`, 1_000_000, "<nil>"},
		{fourThree, `{"x-delayed-retry-type": "all"}`, 1, "<nil>"},
		{fourThree, `{"x-delayed-retry-type": "all", "x-delayed-retry-min": 500}`, 1, "delayed-retry-type"},
		{fourThree, `{"x-delayed-retry-type": "failed", "x-delayed-retry-min": 500}`, 1, "<nil>"},
	} {
		var arguments map[string]json.RawMessage
		if err := json.Unmarshal([]byte(c.arguments), &arguments); err != nil {
			t.Fatal(err)
		}
		rules := definitions.RulesOf(definitions.Queue{Type: config.Quorum, Arguments: definitions.TableOf(arguments)}, nil)
		v := survey{
			queue:  queue{Queue: management.Queue{Type: config.Quorum}, rules: rules},
			reader: rules.Reader(c.version), version: c.version, state: broker.QueueState{Ready: c.depth},
		}
		if got := fmt.Sprint(v.objection()); !strings.Contains(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
