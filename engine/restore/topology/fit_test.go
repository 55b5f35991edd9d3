package topology

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// planFor returns the text of a plan, for releases that the test bed may not have.
func planFor(t *testing.T, release, wanted, current, permitted string) string {
	t.Helper()
	version, err := broker.ParseVersion(release)
	if err != nil {
		t.Fatal(err)
	}
	parse := func(lists string) *definitions.Document {
		doc, err := definitions.Parse([]byte("{" + strings.TrimSuffix(`"vhosts": [{"name": "v"}],`+lists, ",") + "}"))
		if err != nil {
			t.Fatal(err)
		}
		return doc.InVhost("v")
	}
	settings := config.Default().Restore
	plan := Compare(Prepare(parse(wanted), nil, settings), Target{
		Version: version, Permitted: map[string]bool{permitted: true}, Current: parse(current), Manager: Manager{IsAdministrator: true},
	}, settings)
	return fmt.Sprintf("%v\n%v\nrefused: %v", plan.Changes, plan.Warnings, plan.Err())
}

func TestDefinitionsAreFittedToTheRelease(t *testing.T) {
	t.Parallel()
	queue := func(queueType, arguments string) string {
		return fmt.Sprintf(`"queues": [{"name": "q", "type": %q, "arguments": {%s}}]`, queueType, arguments)
	}
	policy := func(name, applyTo, definition string) string {
		return fmt.Sprintf(`"policies": [{"name": %q, "pattern": "^q", "apply-to": %q, "definition": {%s}}]`, name, applyTo, definition)
	}
	binding := func(source, key string) string {
		return fmt.Sprintf(`"queues": [{"name": "q"}], "bindings": [{"source": %q, "destination": "q", "destination_type": "queue", "routing_key": %q}]`, source, key)
	}
	const ring = `"exchanges": [{"name": "ring", "type": "x-consistent-hash"}]`
	const dangling = `"users": [{"name": "u"}], "topic_permissions": [{"user": "u", "exchange": "gone", "write": "", "read": ""}]`
	tagged := `"users": [{"name": "u", "tags": "` + strings.Repeat("t,", maxUserTags) + `t"}]`
	const locator = `"queue-master-locator": "min-masters"`
	for name, c := range map[string]struct {
		release, wanted, current, permitted string
		shows                               string
		refused                             bool
	}{
		"locator argument":          {release: "4.3.5", wanted: queue("classic", `"x-queue-master-locator": "random"`), shows: `{"x-queue-leader-locator": "balanced"}`},
		"locator argument, back":    {release: "3.13.7", wanted: queue("classic", `"x-queue-leader-locator": "balanced"`), shows: `{"x-queue-master-locator": "min-masters"}`},
		"locator strategy, back":    {release: "3.13.7", wanted: queue("classic", `"x-queue-master-locator": "balanced"`), shows: `{"x-queue-master-locator": "min-masters"}`},
		"locator policy":            {release: "4.3.5", wanted: policy("p", "all", locator), shows: "it now applies to classic_queues"},
		"locator permitted":         {release: "4.3.5", wanted: policy("p", "all", locator), permitted: masterLocators, shows: "{" + locator + "}"},
		"locator on upgraded":       {release: "4.3.5", wanted: policy("p", "all", locator), current: policy("p", "all", locator), shows: "already there policy"},
		"locator off every queue":   {release: "4.3.5", wanted: policy("p", "streams", locator), shows: "left out policy"},
		"locator beside exchange's": {release: "4.3.5", wanted: policy("p", "all", locator+`, "alternate-exchange": "x"`), shows: "permit.queue_master_locator", refused: true},
		"timeout on classic":        {release: "4.3.5", wanted: queue("classic", `"x-consumer-timeout": 5`), shows: "removed x-consumer-timeout"},
		"timeout on stream":         {release: "4.3.5", wanted: queue("stream", `"x-consumer-timeout": 5`), shows: "removed x-consumer-timeout"},
		"timeout on quorum":         {release: "4.3.5", wanted: queue("quorum", `"x-consumer-timeout": 5`), shows: `{"x-consumer-timeout": 5}`},
		"timeout before 4.3":        {release: "4.2.5", wanted: queue("classic", `"x-consumer-timeout": 5`), shows: `{"x-consumer-timeout": 5}`},
		"version 1":                 {release: "4.3.5", wanted: queue("classic", `"x-queue-version": 1`), shows: "removed x-queue-version"},
		"transient":                 {release: "4.3.5", wanted: `"queues": [{"name": "q", "durable": false}]`, shows: "made durable"},
		"ignored argument":          {release: "4.2.5", wanted: queue("quorum", `"x-delayed-retry-min": 5`), shows: "no effect before RabbitMQ 4.3.0"},
		"key of a later patch":      {release: "4.3.0", wanted: policy("p", "queues", `"delayed-retry-min": 5`), shows: "needs RabbitMQ 4.3.1", refused: true},
		"key of this patch":         {release: "4.3.1", wanted: policy("p", "queues", `"delayed-retry-min": 5`), shows: "create policy"},
		"unknown key":               {release: "4.3.5", wanted: policy("p", "queues", `"novel": 5`), shows: "does not accept in any policy", refused: true},
		"three wildcards":           {release: "4.3.5", wanted: binding("amq.topic", "#.a.#.b.#"), shows: `3 "#" wildcards`, refused: true},
		"three wildcards before":    {release: "4.3.4", wanted: binding("amq.topic", "#.a.#.b.#"), shows: "create binding"},
		"three words":               {release: "4.3.5", wanted: binding("amq.direct", "#.a.#.b.#"), shows: "create binding"},
		"heavy binding":             {release: "4.2.6", wanted: binding("ring", "10001"), current: ring, shows: "weight 10001", refused: true},
		"heavy binding before":      {release: "4.2.5", wanted: binding("ring", "10001"), current: ring, shows: "create binding"},
		"no weight":                 {release: "4.2.5", wanted: binding("ring", "key"), current: ring, shows: "not a weight", refused: true},
		"many tags":                 {release: "4.3.5", wanted: tagged, shows: "33 tags", refused: true},
		"dangling topic":            {release: "4.3.2", wanted: dangling, shows: "Create that exchange", refused: true},
		"dangling topic before":     {release: "4.2.5", wanted: dangling, shows: "create topic permission"},
		"untested release":          {release: "5.0.0", wanted: queue("classic", `"x-consumer-timeout": 5`), shows: "newer than any release"},
		"untested, unknown key":     {release: "4.4.0", wanted: policy("p", "queues", `"novel": 5`), shows: "cannot tell", refused: true},
		"untested, key in use":      {release: "4.4.0", wanted: policy("p", "queues", `"novel": 5`), current: policy("theirs", "queues", `"novel": 1`), shows: "create policy"},
	} {
		plan := planFor(t, c.release, c.wanted, c.current, c.permitted)
		if !strings.Contains(plan, c.shows) || strings.HasSuffix(plan, "refused: <nil>") == c.refused {
			t.Errorf("%s: want %q, and refused %t, in:\n%s", name, c.shows, c.refused, plan)
		}
	}
}
