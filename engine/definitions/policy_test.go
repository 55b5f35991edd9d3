package definitions_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func TestRulesMergeArgumentsAndPolicies(t *testing.T) {
	doc := parse(t, `{
		"queues": [{"name": "q", "arguments": {"x-max-length": 5, "x-max-length-bytes": 10, "x-delivery-limit": 7, "x-overflow": "drop-head"}}],
		"policies": [{"name": "p", "pattern": "", "definition": {"max-length": 9, "max-length-bytes": 20, "delivery-limit": -1, "overflow": "reject-publish"}}],
		"parameters": [{"component": "operator_policy", "name": "o", "value": {"pattern": "", "definition": {"max-length": 3}}}]}`).View()
	for _, c := range []struct {
		queueType config.QueueType
		key       string
		limit     int64
		overflow  string
	}{
		{config.Classic, "max-length", 3, "drop-head"},
		{config.Classic, "max-length-bytes", 10, "drop-head"},
		{config.Stream, "max-length-bytes", 20, "drop-head"},
		{config.Quorum, "delivery-limit", 7, "reject-publish"},
	} {
		q := doc.Queues[0]
		q.Type = c.queueType
		rules := definitions.RulesOf(q, doc.Policies)
		limit, _ := rules.Limit(c.key)
		if overflow, _ := rules.Setting("overflow"); limit != c.limit || overflow != c.overflow {
			t.Errorf("%+v: got %d and %s", c, limit, overflow)
		}
	}
}

func TestRunawayPatternIsGivenUp(t *testing.T) {
	const runaway = `^(\w+\s?)*(?<!x)\1$`
	topology := (&definitions.Document{}).Topology()
	for range 1000 {
		topology.Permits(runaway, "aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa!")
	}
	if topology.CanEvaluate(runaway) {
		t.Error("the pattern still counts as usable")
	}
}
