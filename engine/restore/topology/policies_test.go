package topology_test

import (
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestRestoredPolicyNeverTrimsAnExistingQueue(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "live", testbed.Classic, nil)
		v.Fill(t, "live", 20)
		const harmful = `{"queues": [{"name": "restored"}],
			"policies": [{"name": "cap", "pattern": "^(?!amq\\.)", "definition": {"max-length": 1}}],
			"parameters": [{"component": "operator_policy", "name": "ttl", "value": {"pattern": "i", "definition": {"message-ttl": 0}}}]}`

		for _, rule := range []config.ConflictRule{config.ConflictFail, config.ConflictOverwrite} {
			_, err := importInto(t, v, harmful, onConflict(rule))
			mentions(t, err, `queue "live" (max-length would be 1)`, `queue "live" (message-ttl would be 0)`)
		}
		mentions(t, text(t, mustImport(t, v, harmful, onConflict(config.ConflictKeep)).Diff), `left out policy "cap"`, `left out operator policy "ttl"`)

		// In the file's order, the limit would be in force for a moment.
		mustImport(t, v, `{"policies": [
			{"name": "cap", "pattern": ".*", "definition": {"max-length": 1}},
			{"name": "exempt", "pattern": "^(live|restored)$", "priority": 5, "definition": {"overflow": "reject-publish"}}]}`, defaults())

		_, err := importInto(t, v, `{"policies": [{"name": "exempt", "pattern": "^restored$", "priority": 5, "definition": {"overflow": "reject-publish"}}]}`,
			onConflict(config.ConflictOverwrite))
		mentions(t, err, `queue "live" (max-length would be 1)`)
		v.DrainInOrder(t, "live", 20)
	})
}

func TestWhatCountsAsDiscarding(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	v.Declare(t, "bounded", testbed.Classic, amqp.Table{"x-max-length": 10})
	v.Declare(t, "unlimited", testbed.Quorum, nil)
	v.Declare(t, "log", testbed.Stream, amqp.Table{"x-max-age": "7D"})
	v.Policy(t, "b", "^bounded$", map[string]any{"overflow": "reject-publish", "dead-letter-exchange": "amq.fanout"})
	v.Policy(t, "u", "^unlimited$", map[string]any{"delivery-limit": -1})
	settings := defaults()
	settings.DryRun = true

	for _, c := range []struct{ pattern, definition, harm string }{
		{"bounded", `"max-length": 11, "overflow": "reject-publish", "dead-letter-exchange": "x"`, ""},
		{"bounded", `"dead-letter-exchange": "x"`, "overflow would be drop-head"},
		{"bounded", `"overflow": "reject-publish"`, "lose its dead-letter exchange"},
		{"unlimited", `"consumer-timeout": 600000`, "delivery-limit would be 20"},
		{"unlimited", `"expires": 1000, "delivery-limit": -1`, "expires would be 1000"},
		{"log", `"max-age": "1Y"`, ""},
		{"log", `"max-age": "1h"`, "max-age would be 3600000"},
		{"log", `"max-length-bytes": 1000`, "max-length-bytes would be 1000"},
	} {
		_, err := importInto(t, v, fmt.Sprintf(`{"policies": [{"name": "new", "priority": 9, "pattern": %q, "definition": {%s}}]}`,
			c.pattern, c.definition), settings)
		if c.harm != "" {
			mentions(t, err, c.harm)
		} else if err != nil {
			t.Errorf("%s: %v", c.definition, err)
		}
	}
}

// The guard is only as good as its idea of which policy a broker picks.
func TestPoliciesAreResolvedAsTheBrokerDoes(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		for _, queueType := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
			v.Declare(t, queueType, queueType, nil)
		}
		v.Policy(t, "fallback", ".*", map[string]any{"max-length-bytes": 1 << 30})
		endpoint := connect(t, b, admin)
		for _, c := range []struct {
			pattern, applyTo, key string
			value                 any
		}{
			{".*", "all", "max-length", 5},
			{".*", "queues", "max-age", "1D"},
			{".*", "queues", "delivery-limit", 5},
			{".*", "queues", "queue-mode", "lazy"},
			{".*", "queues", "queue-leader-locator", "balanced"},
			{".*", "queues", "target-group-size", 1},
			{"^(?!s)[[:alpha:]]+", "queues", "max-length-bytes", 5000},
			{`^\Qc\El(?:as)++s\h?+ic|(?<=^qu)o`, "queues", "max-length-bytes", 5000},
			{`^clas*+sic`, "queues", "max-length-bytes", 5000},
			{".*", "streams", "max-length-bytes", 5000},
			{".*", "exchanges", "max-length-bytes", 5000},
		} {
			b.API(t, http.MethodPut, testbed.Path("policies", v.Name, "candidate"), map[string]any{
				"pattern": c.pattern, "apply-to": c.applyTo, "priority": 9, "definition": map[string]any{c.key: c.value},
			}, nil)
			plan, err := brokerio.NewPlan(t.Context(), endpoint, topology.Prepare(nil, recorded(v.Name, "any"), defaults()), defaults())
			must(t, err)
			var queues []struct{ Name, Policy string }
			b.API(t, http.MethodGet, testbed.Path("queues", v.Name)+"?disable_stats=true&enable_queue_totals=true", nil, &queues)
			for _, reported := range queues {
				q, _ := plan.Before().Queue(v.Name, reported.Name)
				if got := plan.Before().Rules(q).Policy.Name; got != reported.Policy {
					t.Errorf("%+v on a %s queue: we pick %q, the broker %q", c, q.Type, got, reported.Policy)
				}
			}
		}
	})
}
