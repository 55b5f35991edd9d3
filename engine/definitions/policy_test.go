package definitions_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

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

func TestEveryMatchStartsWithThePrefix(t *testing.T) {
	token := rapid.SampledFrom([]string{"a", "a", "b", "-", `\.`, ".", "?", "*", "+", "{0,1}", "|", "$", "(b)", "(?#)", "(?i)", "[ab]", `\w`})
	name := rapid.StringOfN(rapid.RuneFrom([]rune("aabA.-")), 0, 4, -1)
	topology := (&definitions.Document{}).Topology()
	rapid.Check(t, func(t *rapid.T) {
		policy := definitions.Policy{Pattern: "^" + strings.Join(rapid.SliceOfN(token, 1, 4).Draw(t, "pattern"), ""), ApplyTo: "all"}
		for _, name := range rapid.SliceOfN(name, 50, 50).Draw(t, "names") {
			if topology.Covers(policy, definitions.Queue{Name: name}) && !strings.HasPrefix(name, policy.Prefix()) {
				t.Fatalf("%s matches %q, but has the prefix %q", policy.Pattern, name, policy.Prefix())
			}
		}
	})
	if got := (definitions.Policy{Pattern: `^eu\.orders-1$`}).Prefix(); got != "eu.orders-1" {
		t.Errorf("prefix = %q", got)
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
