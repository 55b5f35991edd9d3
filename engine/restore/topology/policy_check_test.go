package topology_test

import (
	"maps"
	"net/http"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// policiesInForce asks the broker. Without statistics, its answer does not lag.
func policiesInForce(t *testing.T, v *testbed.VHost) map[string]string {
	t.Helper()
	var queues []struct{ Name, Policy string }
	v.Broker.API(t, http.MethodGet, testbed.Path("queues", v.Name)+"?disable_stats=true", nil, &queues)
	inForce := map[string]string{}
	for _, q := range queues {
		inForce[q.Name] = q.Policy
	}
	return inForce
}

func wantPolicies(t *testing.T, v *testbed.VHost, want map[string]string) {
	t.Helper()
	if got := policiesInForce(t, v); !maps.Equal(got, want) {
		t.Errorf("the policies in force are %v, want %v", got, want)
	}
}

func TestPolicyFollowsAQueueThatIsQuorumOnTheTarget(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "orders", testbed.Quorum, nil)
		file := func(keys string) string {
			return `{"queues": [{"name": "orders"}, {"name": "dead"}],
				"bindings": [{"source": "amq.fanout", "destination": "dead", "destination_type": "queue"}],
				"policies": [{"name": "p", "pattern": "^orders$", "definition": {"dead-letter-exchange": "amq.fanout", ` + keys + `}}]}`
		}
		settings := onConflict(config.ConflictKeep)

		_, err := importInto(t, v, file(`"max-age": "1D"`), settings)
		must(t, err) // It never governed the queue.
		b.API(t, http.MethodDelete, testbed.Path("policies", v.Name, "p"), nil, nil)

		v.Policy(t, "p", "^orders$", map[string]any{"dead-letter-exchange": "amq.fanout", "queue-mode": "lazy"})
		_, err = importInto(t, v, file(`"queue-mode": "lazy"`), settings)
		mentions(t, err, `queue "orders"`, "lose its dead-letter exchange", `ignores all of policy "p" for a quorum queue if the policy has key "queue-mode"`)
		b.API(t, http.MethodDelete, testbed.Path("policies", v.Name, "p"), nil, nil)

		keys := `"queue-mode": "lazy"`
		if b.AtLeast(4, 0) {
			keys += `, "ha-mode": "all"`
		}
		mentions(t, text(t, mustImport(t, v, file(keys), settings).Diff), `removed ["queue-mode"]`)
		v.Fill(t, "orders", 1)
		delivery, _, err := v.Channel(t).Get("orders", false)
		must(t, err)
		must(t, delivery.Reject(false))
		v.WaitDepth(t, "dead", 1)
	})
}

func TestPolicyWithoutItsMirroringGovernsTheSameObjects(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	const file = `{"rabbit_version": "3.13.7",
		"queues": [{"name": "ttl-classic"}, {"name": "ttl-quorum", "type": "quorum"}, {"name": "safe"}, {"name": "safe-quorum", "type": "quorum"},
			{"name": "spill-classic"}, {"name": "spill-quorum", "type": "quorum"}],
		"exchanges": [{"name": "spill", "type": "direct"}],
		"policies": [
			{"name": "ttl", "pattern": "^ttl", "definition": {"ha-mode": "all", "message-ttl": 5}},
			{"name": "spill", "pattern": "^spill", "definition": {"ha-mode": "all", "message-ttl": 5, "alternate-exchange": "amq.fanout"}},
			{"name": "shield", "pattern": "^safe", "priority": 1, "definition": {"ha-mode": "all"}},
			{"name": "cap", "pattern": "^safe", "definition": {"max-length": 1}}],
		"parameters": [
			{"component": "operator_policy", "name": "shield", "value": {"pattern": "^safe", "priority": 1, "definition": {"ha-mode": "all"}}},
			{"component": "operator_policy", "name": "cap", "value": {"pattern": "^safe", "definition": {"max-length": 1}}}]}`

	mentions(t, mustImport(t, v, file, defaults()).Warnings, "gets RabbitMQ 4's default of 20")
	wantPolicies(t, v, map[string]string{
		"ttl-classic": "ttl", "ttl-quorum": "", "safe": "shield", "safe-quorum": "cap", "spill-classic": "spill", "spill-quorum": "",
	})
	mentions(t, get(t, v.Broker, "queues", v.Name, "safe"), "operator_policy:shield")
	mentions(t, get(t, v.Broker, "queues", v.Name, "safe-quorum"), "operator_policy:cap")
	mentions(t, get(t, v.Broker, "exchanges", v.Name, "spill"), "policy:spill")
	if again := mustImport(t, v, file, defaults()); again.Written > 0 {
		t.Errorf("a second import wrote again:\n%s", text(t, again.Diff))
	}
}

func TestRestoredPolicyNeverBringsALimitToAnotherQueue(t *testing.T) {
	t.Parallel()
	for name, policies := range map[string]string{
		"the policy above it is left out": `{"name": "linked", "pattern": "^q", "priority": 1, "definition": {"federation-upstream-set": "all"}},
			{"name": "ttl", "pattern": "^q", "definition": {"message-ttl": 5}}`,
		"RabbitMQ 4 applies it to more types": `{"name": "ttl", "pattern": "^q", "definition": {"queue-leader-locator": "balanced", "message-ttl": 5}}`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			v, file := testbed.Target(t).VHost(t), `{"rabbit_version": "3.13.7", "queues": [{"name": "q"}], "policies": [`+policies+`]}`
			_, err := importInto(t, v, file, defaults())
			mentions(t, err, `queue "q"`, `will have policy "ttl"`, "message-ttl would be 5")

			v.Broker.API(t, http.MethodPut, testbed.Path("policies", v.Name, "mine"),
				map[string]any{"pattern": "^q$", "priority": 9, "definition": map[string]any{"overflow": "reject-publish"}}, nil)
			mentions(t, mustImport(t, v, file, defaults()).Warnings, `will have policy "mine" on the target`)
			wantPolicies(t, v, map[string]string{"q": "mine"})
		})
	}
}

func TestPoliciesThatDoNotApplyAsTheyReadAreNamed(t *testing.T) {
	t.Parallel()
	settings := defaults()
	settings.DryRun = true
	result := mustImport(t, testbed.Target(t).VHost(t), `{"queues": [{"name": "orders", "type": "quorum"}, {"name": "tied"}], "policies": [
		{"name": "lazy", "pattern": "^orders$", "definition": {"queue-mode": "lazy", "dead-letter-exchange": "amq.fanout"}},
		{"name": "a", "pattern": "^t", "definition": {"max-length": 1}}, {"name": "b", "pattern": "^t", "definition": {"max-length": 2}}]}`, settings)
	mentions(t, result.Warnings, `gets nothing of policy "lazy"`, `matches policy "a" and "b"`)
}
