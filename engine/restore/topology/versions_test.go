package topology_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A sample is a definition on which releases disagree.
type sample struct {
	// list is the first part of its management path.
	list string
	body map[string]any
}

// samples returns them by name. Each has a pattern that no queue matches.
func samples() map[string]sample {
	all := map[string]sample{}
	add := func(list string, body map[string]any) { all[fmt.Sprintf("sample-%03d", len(all))] = sample{list, body} }
	policy := func(applyTo, definition string) map[string]any {
		return map[string]any{"pattern": "^none$", "apply-to": applyTo, "definition": json.RawMessage("{" + definition + "}")}
	}
	for _, definition := range []string{
		`"consumer-timeout": 60000`, `"consumer-disconnected-timeout": 1000`, `"stream-filter-size-bytes": 32`,
		`"target-group-size": 1`, `"overflow": "reject-publish"`, `"queue-version": 1`, `"queue-mode": "lazy"`,
		`"max-in-memory-length": 5`, `"ha-mode": "all"`, `"delivery-limit": -1, "max-length": 5`,
		`"queue-master-locator": "min-masters"`, `"queue-master-locator": "balanced", "max-length": 5`,
		`"queue-leader-locator": "balanced"`, `"queue-leader-locator": "min-masters"`,
		`"delayed-retry-type": "all", "delayed-retry-min": 5, "delayed-retry-max": 9`, `"delayed-retry-type": "all"`,
		`"delayed-retry-min": 9, "delayed-retry-max": 5`, `"no-such-key": 1`,
	} {
		add("policies", policy("queues", definition))
		add("operator-policies", policy("queues", definition))
	}
	add("policies", policy("streams", `"max-age": "1D"`))
	add("policies", policy("all", `"queue-master-locator": "random", "alternate-exchange": "amq.fanout"`))

	for _, arguments := range []string{
		`"x-consumer-timeout": 60000, "x-consumer-disconnected-timeout": 1000, "x-stream-filter-size-bytes": 32,
			"x-delayed-retry-type": "all", "x-delayed-retry-min": 5, "x-delayed-retry-max": 9`,
		`"x-consumer-timeout": "soon"`, `"x-queue-master-locator": "min-masters"`, `"x-queue-leader-locator": "min-masters"`,
		`"x-queue-version": 1, "x-queue-mode": "lazy"`, `"x-delivery-limit": -1`, `"x-max-priority": 5`,
	} {
		for _, queueType := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
			add("queues", map[string]any{"durable": true, "arguments": json.RawMessage(fmt.Sprintf(`{"x-queue-type": %q, %s}`, queueType, arguments))})
		}
	}
	add("queues", map[string]any{"durable": false})
	return all
}

func fileOf(t *testing.T, samples map[string]sample) string {
	t.Helper()
	file := map[string][]any{}
	for name, s := range samples {
		list, entry := s.list, maps.Clone(s.body)
		if list == "operator-policies" {
			list, entry = "parameters", map[string]any{"component": "operator_policy", "value": s.body}
		}
		entry["name"] = name
		file[list] = append(file[list], entry)
	}
	return asJSON(t, file)
}

func TestPlanRefusesExactlyWhatEachReleaseRefuses(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v, accepted := b.VHost(t), samples()
		result, err := importInto(t, v, fileOf(t, accepted), defaults())
		if err == nil || result.Written > 0 {
			t.Fatalf("wrote %d definitions before the refusal: %v", result.Written, err)
		}
		for name, s := range samples() {
			if !slices.ContainsFunc(result.Problems, func(p topology.Problem) bool { return strings.Contains(p.Cause, name) }) {
				continue
			}
			delete(accepted, name)
			if b.Call(t.Context(), http.MethodPut, testbed.Path(s.list, v.Name, name), s.body, nil) == nil {
				t.Errorf("the plan refuses what the broker takes: %s %s", s.list, asJSON(t, s.body))
			}
		}

		file := fileOf(t, accepted)
		if first := mustImport(t, v, file, defaults()); first.Written == 0 || !first.Verified {
			t.Errorf("the rest was not written:\n%s", text(t, first.Diff))
		}
		if again := mustImport(t, v, file, defaults()); again.Written > 0 {
			t.Errorf("a second import wrote again:\n%s", text(t, again.Diff))
		}
	})
}

func TestAdaptedPolicyGovernsTheSameQueues(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		mustImport(t, v, `{
			"policies": [{"name": "placed", "pattern": "^a-", "definition": {"queue-master-locator": "min-masters", "message-ttl": 5}},
				{"name": "unlimited", "pattern": "^b-", "definition": {"delivery-limit": -1, "message-ttl": 5}}],
			"queues": [{"name": "a-classic"}, {"name": "a-quorum", "type": "quorum"},
				{"name": "b-classic"}, {"name": "b-quorum", "type": "quorum"}]}`, defaults())

		wantPolicies(t, v, map[string]string{"a-classic": "placed", "a-quorum": "", "b-classic": "", "b-quorum": "unlimited"})
	})
}

func TestUnlimitedQueueKeepsAReturnedMessageOnEveryRelease(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		mustImport(t, v, `{"queues": [{"name": "q", "type": "quorum", "arguments": {"x-delivery-limit": -1}}]}`, defaults())
		v.Fill(t, "q", 1)
		ch := v.Channel(t)
		delivery, got, err := ch.Get("q", false)
		if must(t, err); !got {
			t.Fatal("the queue is empty")
		}
		must(t, delivery.Reject(true))
		v.DrainInOrder(t, "q", 1)
	})
}

func TestTopicPermissionIsWrittenWhenItsExchangeComesManyRequestsLater(t *testing.T) {
	t.Parallel()
	v, user := testbed.Target(t).VHost(t), testbed.UniqueName("clerk")
	v.Broker.DeleteAfter(t, testbed.Path("users", user))
	mustImport(t, v, fmt.Sprintf(`{"users": [{"name": %q, "password_hash": ""}],
		"topic_permissions": [{"user": %[1]q, "exchange": "sales", "write": "^eu", "read": ".*"}],
		"exchanges": [%s, {"name": "sales", "type": "topic"}]}`, user, repeat(500, `{"name": "filler-%d", "type": "direct"}`)), defaults())

	var permissions []map[string]any
	v.Broker.API(t, http.MethodGet, testbed.Path("topic-permissions", v.Name, user), nil, &permissions)
	mentions(t, permissions, "exchange:sales", "write:^eu")
}

func TestVhostMetadataGoesIntoEveryRelease(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		// The last two both mean that there is no default.
		for _, defaultType := range []string{"quorum", "undefined", ""} {
			v := b.ExpectVHost(t, testbed.UniqueName("described"))
			mustImport(t, v, fmt.Sprintf(`{"vhosts": [{"name": %q,
				"metadata": {"description": "the shop", "tags": ["live"], "default_queue_type": %q}}]}`, v.Name, defaultType), defaults())
			mentions(t, get(t, b, "vhosts", v.Name), "description:the shop", "tags:[live]")
		}
	})
}
