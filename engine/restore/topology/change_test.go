package topology_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// changing returns the default settings with a restore section in JSON over them.
func changing(t *testing.T, section string) config.Restore {
	t.Helper()
	settings := defaults()
	must(t, json.Unmarshal([]byte(section), &settings))
	must(t, settings.Validate())
	return settings
}

type governedQueue struct {
	Name, Type, Policy string
	OperatorPolicy     string `json:"operator_policy"`
	Arguments          map[string]any
}

// governed returns the queues as the broker has them, with the settings of the policies that it has chosen for each.
func governed(t *testing.T, v *testbed.VHost) (queues map[string]governedQueue, settings map[string]string) {
	t.Helper()
	var listed []governedQueue
	v.Broker.API(t, http.MethodGet, testbed.Path("queues", v.Name)+"?disable_stats=true", nil, &listed)
	behaviour := map[string]string{}
	for _, kind := range []string{"policies", "operator-policies"} {
		var policies []struct {
			Name       string
			Definition definitions.Table
		}
		v.Broker.API(t, http.MethodGet, testbed.Path(kind, v.Name), nil, &policies)
		for _, p := range policies {
			if kept := p.Definition.Only("max-length", "message-ttl", "expires", "overflow", "dead-letter-exchange", "delivery-limit"); len(kept) > 0 {
				behaviour[kind+p.Name] = kept.JSON()
			}
		}
	}
	queues, settings = map[string]governedQueue{}, map[string]string{}
	for _, q := range listed {
		queues[q.Name], settings[q.Name] = q, behaviour["policies"+q.Policy]
		if operator := behaviour["operator-policies"+q.OperatorPolicy]; operator != "" {
			settings[q.Name] += " operator " + operator
		}
	}
	return queues, settings
}

func TestPoliciesFollowQueuesToTheirNewType(t *testing.T) {
	t.Parallel()
	const file = `{"rabbit_version": "3.13.7",
		"queues": [
			{"name": "orders.eu", "durable": false, "arguments": {"x-queue-mode": "lazy", "x-queue-version": 2, "x-queue-master-locator": "min-masters"}},
			{"name": "orders.us"}, {"name": "orders.classic"}, {"name": "mail(1)"}, {"name": "exempt"},
			{"name": "mail.quorum", "arguments": {"x-queue-type": "quorum"}}, {"name": "log", "arguments": {"x-queue-type": "stream"}}],
		"policies": [
			{"name": "orders", "pattern": "^orders", "apply-to": "queues", "priority": 2, "definition": {"ha-mode": "all", "dead-letter-exchange": "amq.fanout"}},
			{"name": "mail", "pattern": "^mail", "apply-to": "classic_queues", "priority": 2, "definition": {"max-length": 10}},
			{"name": "exempt", "pattern": "^exempt", "apply-to": "queues", "priority": 2, "definition": {"queue-mode": "lazy"}},
			{"name": "rest", "pattern": ".", "apply-to": "queues", "priority": 1, "definition": {"message-ttl": 60000}}],
		"parameters": [{"component": "operator_policy", "name": "cap",
			"value": {"pattern": "^orders", "apply-to": "classic_queues", "priority": 0, "definition": {"max-length": 99}}}]}`
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		settings := changing(t, `{"queue_types": {"*": "quorum", "*.classic": "classic"}, "queue_arguments": {"orders.us": {"x-max-length": 500}}}`)
		result := mustImport(t, v, file, settings)
		mentions(t, text(t, result.Diff), `removed ["x-queue-mode" "x-queue-version"]`, `policy "orders-quorum"`, "made durable")
		omits(t, result.Warnings, "but will have")

		// A queue that an application declares later gets the policy too.
		v.Declare(t, "orders.new", testbed.Quorum, nil)
		const deadLetters, ttl = `{"dead-letter-exchange":"amq.fanout"}`, `{"message-ttl":60000}`
		queues, got := governed(t, v)
		capped := func(length int) string {
			if !b.AtLeast(4, 0) {
				return deadLetters // RabbitMQ 3 names a queue's operator policy only in its metrics.
			}
			return fmt.Sprintf(`%s operator {"max-length":%d}`, deadLetters, length)
		}
		if want := map[string]string{
			"orders.eu": capped(99), "orders.classic": capped(99), "orders.new": capped(99), "orders.us": capped(500),
			"mail(1)": `{"max-length":10}`, "mail.quorum": ttl, "exempt": "", "log": "",
		}; !maps.Equal(got, want) {
			t.Errorf("the queues have %q, want %q", got, want)
		}
		want := map[string]any{"x-queue-type": "quorum", "x-queue-leader-locator": "balanced"}
		if b.AtLeast(4, 0) {
			want["x-delivery-limit"] = -1.0
		}
		if got := queues["orders.eu"].Arguments; !maps.Equal(got, want) || queues["orders.classic"].Type != "classic" || queues["log"].Type != "stream" {
			t.Errorf("the queues are %+v", queues)
		}
		if again := mustImport(t, v, file, settings); again.Written > 0 {
			t.Errorf("a second import writes:\n%s", text(t, again.Diff))
		}
		_, err := importInto(t, v, file, changing(t, `{"queue_types": {"orders.*": "quorum"}}`))
		mentions(t, err, `queue "orders.classic"`, `type is "classic" on the target, not "quorum"`)
	})
}

func TestEachLossIsRefusedWithARemedyThatWorks(t *testing.T) {
	t.Parallel()
	const quorum = `"x-queue-type": "quorum"`
	v := testbed.Target(t).VHost(t)
	for i, c := range []struct{ to, queue, policy, cause, remedy string }{
		{"quorum", `"arguments": {"x-max-priority": 9}`, "", "strictly by priorities 0 to 9", `{"x-max-priority": null}`},
		{"quorum", `"auto_delete": true`, "", "auto-delete", `{"x-expires": null}`},
		{"quorum", `"arguments": {"x-max-length": 5}`, `"overflow": "reject-publish-dlx"`, "it would be drop-head", `{"x-overflow": "reject-publish"}`},
		{"quorum", `"arguments": {"x-overflow": "reject-publish"}`, `"overflow": "drop-head", "max-length": 5`, "it would be drop-head", `{"x-overflow": "reject-publish"}`},
		{"classic", `"arguments": {` + quorum + `}`, "", "has a delivery limit", `{"x-delivery-limit": null}`},
		{"classic", `"arguments": {"x-quorum-initial-group-size": 1, ` + quorum + `}`, `"delivery-limit": 3, "max-length": 5`, "has a delivery limit", `{"x-delivery-limit": null}`},
		{"classic", `"arguments": {"x-delivery-limit": -1, ` + quorum + `}`, `"dead-letter-strategy": "at-least-once", "dead-letter-exchange": "amq.fanout"`,
			"at least once", `{"x-dead-letter-strategy": null}`},
	} {
		name, policies := fmt.Sprint("q", i), ""
		if c.policy != "" {
			policies = fmt.Sprintf(`{"name": %q, "pattern": "^%[1]s$", "apply-to": "queues", "definition": {%s}}`, name, c.policy)
		}
		file := fmt.Sprintf(`{"rabbit_version": "4.2.5", "queues": [{"name": %q, %s}], "policies": [%s]}`, name, c.queue, policies)
		types, remedy := fmt.Sprintf(`"queue_types": {"q*": %q}`, c.to), fmt.Sprintf(`{%q: %s}`, name, c.remedy)
		result, err := importInto(t, v, file, changing(t, "{"+types+"}"))
		if mentions(t, err, c.cause, remedy); len(result.Problems) != 1 || exists(t, v.Broker, "queues", v.Name, name) {
			t.Errorf("case %d was not refused for that alone: %v", i, err)
		}
		mustImport(t, v, file, changing(t, "{"+types+`, "queue_arguments": `+remedy+"}"))
	}
	_, got := governed(t, v)
	if want := map[string]string{
		"q0": "", "q1": "", "q2": `{"overflow":"reject-publish"}`, "q3": `{"max-length":5,"overflow":"reject-publish"}`,
		"q4": "", "q5": `{"max-length":5}`, "q6": `{"dead-letter-exchange":"amq.fanout"}`,
	}; !maps.Equal(got, want) {
		t.Errorf("the queues have %q, want %q", got, want)
	}
}

func TestPatternsThatChangeQueues(t *testing.T) {
	t.Parallel()
	doc := parse(t, "v", `{"queues": [{"name": "orders.dlq"}, {"name": "mail"}, {"name": "log", "arguments": {"x-queue-type": "stream"}}]}`)
	for section, want := range map[string]string{
		`"queue_types": {"orders.*": "quorum", "*.dlq": "classic"}`:                               `disagree about the type of queue "orders.dlq"`,
		`"queue_arguments": {"orders.*": {"x-max-length": 1}, "*.dlq": {"x-max-length": null}}`:   "disagree about the x-max-length",
		`"queue_arguments": {"*": {"x-max-length": 1, "x-expires": 2}, "m*": {"x-expires": 3}}`:   `set {"x-expires":3}; set {"x-max-length":1}`,
		`"queue_types": {"*": "quorum"}, "queue_mapping": {"mail": "post"}`:                       `queue "post" in vhost "v": made a quorum queue`,
		`"queue_types": {"mial": "quorum"}`:                                                       `Did you mean "mail"?`,
		`"queue_types": {"x*": "quorum"}`:                                                         "matches no queue",
		`"queue_types": {"log": "quorum"}`:                                                        "is a stream",
		`"queue_types": {"mail": "quorum"}, "queues": {"include": ["orders.*"]}`:                  "has no effect",
		`"queue_types": {"mail": "quorum"}, "restore_definitions": false`:                         "this restore creates none",
		`"queue_arguments": {"mail": {"max-length": 5}}`:                                          `did you mean "x-max-length"?`,
		`"queue_types": {"mail": "quorum"}, "queue_arguments": {"*": {"x-delivery-limit": "-1"}}`: "not a whole number",
	} {
		mentions(t, text(t, topology.Prepare(doc, nil, changing(t, "{"+section+"}")).Diff), want)
	}
}

// The broker is the judge twice: of the policies on the queues as they were, and as they are changed.
func TestChangedQueuesKeepTheirRulesAndOthersAreUntouched(t *testing.T) {
	t.Parallel()
	eachRound(t, func(t *testing.T, b *testbed.Broker, seed uint64) {
		t.Parallel()
		file, types := randomMigration(rand.New(rand.NewPCG(seed, 0)), b.AtLeast(4, 0))
		source, target := b.VHost(t), testbed.Target(t).VHost(t)
		source.Import(t, file)
		was, wanted := governed(t, source)

		// A queue that becomes classic must give up its delivery limit.
		settings := changing(t, `{"queue_arguments": {"*": {"x-delivery-limit": null}}}`)
		settings.QueueTypes = types
		result := mustImport(t, target, file, settings)
		queues, got := governed(t, target)
		for name, q := range queues {
			newType, isChanged := types[name]
			want := wanted[name]
			if isChanged = isChanged && string(newType) != was[name].Type; isChanged && newType == config.Classic {
				want = strings.NewReplacer(`"delivery-limit":7,`, "").Replace(want)
			}
			if got[name] != want || isChanged != (q.Type != was[name].Type) {
				t.Errorf("%s queue %q had %s; as a %s queue it has %s\n%s\n%s", was[name].Type, name, wanted[name], q.Type, got[name], file, text(t, result.Diff))
			}
			isShown := func(c topology.Change) bool { return c.Action == topology.Create && c.Object.Name == q.Policy }
			if q.Policy != "" && !slices.ContainsFunc(result.Changes, isShown) {
				t.Errorf("the plan does not show policy %q", q.Policy)
			}
		}
		if again := mustImport(t, target, file, settings); again.Written > 0 {
			t.Errorf("a second import writes:\n%s", text(t, again.Diff))
		}
	})
}

// randomMigration returns definitions whose policies overlap and have distinct priorities, and new types for some queues.
func randomMigration(r *rand.Rand, isVersion4 bool) (string, map[string]config.QueueType) {
	pick := func(values ...string) string { return values[r.IntN(len(values))] }
	var queues, policies, operators []string
	types := map[string]config.QueueType{}
	for _, name := range []string{"a", "a.b", "a+b", "b", "b.a", "c"} {
		queues = append(queues, fmt.Sprintf(`{"name": %q, "durable": true, "auto_delete": false, "arguments": {%s}}`, name,
			pick(`"x-queue-type": "quorum"`, `"x-queue-type": "classic"`, `"x-queue-type": "classic", "x-queue-mode": "lazy", "x-max-priority": 0`)))
		if r.IntN(3) > 0 {
			types[name] = config.QueueType(pick("quorum", "quorum", "classic"))
		}
	}
	classicOnly, version := `, "ha-mode": "all"`, "3.13.7"
	if isVersion4 {
		classicOnly, version = `, "queue-mode": "lazy"`, "4.2.5"
	}
	for i := range 7 {
		rule := func(keys ...string) string {
			return fmt.Sprintf(`"pattern": %q, "apply-to": %q, "priority": %d, "definition": {%q: %d%s}`, pick(".", "^a", "b$", "^b", "^[ac]$"),
				pick("all", "queues", "classic_queues", "quorum_queues"), i, pick("max-length", "message-ttl", "expires"), 600_000+i, pick(keys...))
		}
		if r.IntN(3) > 0 || !isVersion4 { // RabbitMQ 3 would not show which operator policy it chose.
			policies = append(policies, fmt.Sprintf(`{"name": "p%d", %s}`, i, rule("", classicOnly, classicOnly, `, "queue-version": 2`, `, "delivery-limit": 7`)))
		} else {
			value := strings.Replace(rule("", `, "queue-version": 2`, `, "delivery-limit": 7`), `"all"`, `"queues"`, 1)
			operators = append(operators, fmt.Sprintf(`{"component": "operator_policy", "name": "o%d", "value": {%s}}`, i, value))
		}
	}
	return fmt.Sprintf(`{"rabbit_version": %q, "queues": [%s], "policies": [%s], "parameters": [%s]}`,
		version, strings.Join(queues, ","), strings.Join(policies, ","), strings.Join(operators, ",")), types
}
