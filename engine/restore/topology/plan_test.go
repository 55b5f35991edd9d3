package topology_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestEveryRefusalComesAtOnceAndNothingIsWritten(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "differs", testbed.Classic, amqp.Table{"x-max-length": 5})
		v.Exchange(t, "retyped", "topic")
		_, err := v.Channel(t).QueueDeclare("owned", true, false, true, false, nil)
		must(t, err)
		b.API(t, http.MethodPut, testbed.Path("vhost-limits", v.Name, "max-queues"), map[string]any{"value": 3}, nil)
		before := asJSON(t, v.Definitions(t))
		awaitPlugins(t, b)

		settings := defaults()
		settings.RestoreLinks = true
		settings.QueueMapping = map[string]string{"fien": "other"}
		result, err := importInto(t, v, `{
			"queues": [{"name": "fine"}, {"name": "differs"}, {"name": "owned"},
				{"name": "transient", "durable": false, "arguments": {"x-queue-type": "quorum", "x-max-priority": 3}},
				{"name": "quoted", "arguments": {"x-message-ttl": "60", "void": null}}],
			"exchanges": [{"name": "retyped", "type": "fanout"}, {"name": "misspelt", "type": "topik"}],
			"policies": [{"name": "typo", "pattern": "^z", "definition": {"max-lenght": 1}},
				{"name": "broken", "pattern": "(", "apply-to": "queue", "definition": {"overflow": "spill"}}],
			"parameters": [{"component": "federation-upstream", "name": "far", "value": {"uri": "amqp://u:hunter2@127.0.0.1:1"}},
				{"component": "mystery", "name": "m", "value": {"token": "hunter2"}}]
		}`, settings)

		mentions(t, err, `Did you mean "fine"?`, `"x-max-length" is 5 on the target, not unset`, "exclusive is true on the target",
			`type is "topic" on the target, not "fanout"`, "transient or auto-delete", `"x-max-priority", which a quorum queue`,
			`"x-message-ttl" that is not a whole number`, "has null", `Did you mean "topic"?`, `Did you mean "max-length"?`,
			"cannot be evaluated", `applies to "queue"`, `"overflow" that is not one of`, "rabbitmq_federation plugin",
			`component "mystery"`, "allows 3 queues, has 2 and would get 3 more")
		for _, problem := range result.Problems {
			if problem.Cause == "" || problem.Remedy == "" {
				t.Errorf("problem without a cause or remedy: %+v", problem)
			}
		}
		omits(t, text(t, result.Diff)+asJSON(t, result), "hunter2")
		if after := asJSON(t, v.Definitions(t)); after != before {
			t.Errorf("the target changed from %s to %s", before, after)
		}
	})
}

func TestConflictRules(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	v.Declare(t, "q", testbed.Classic, nil)
	v.Policy(t, "p", "^other$", map[string]any{"max-length": 1})
	const policy = `"policies": [{"name": "p", "pattern": "^other$", "definition": {"max-length": 2}}]`
	const both = `{"queues": [{"name": "q", "arguments": {"x-max-length": 7}}, {"name": "new"}], ` + policy + `}`

	_, err := importInto(t, v, both, onConflict(config.ConflictOverwrite))
	mentions(t, err, `queue "q"`, "cannot be overwritten")

	dryRun := onConflict(config.ConflictKeep)
	dryRun.DefinitionsDryRun = true
	mentions(t, text(t, mustImport(t, v, both, dryRun).Diff), `+ create queue "new"`, `< keep the target's queue "q"`)
	if exists(t, v.Broker, "queues", v.Name, "new") {
		t.Error("a dry run created a queue")
	}

	mustImport(t, v, both, onConflict(config.ConflictKeep))
	mentions(t, get(t, v.Broker, "queues", v.Name, "new"), "type:classic")
	mentions(t, get(t, v.Broker, "policies", v.Name, "p"), "max-length:1")

	mustImport(t, v, "{"+policy+"}", onConflict(config.ConflictOverwrite))
	mentions(t, get(t, v.Broker, "policies", v.Name, "p"), "max-length:2")
}

func TestMirroredClusterMovesToVersionFour(t *testing.T) {
	t.Parallel()
	source, target := testbed.Legacy(t).VHost(t), testbed.Target(t).VHost(t)
	target.Broker.API(t, http.MethodPut, testbed.Path("vhosts", target.Name), map[string]any{"default_queue_type": "quorum"}, nil)
	_, err := source.Channel(t).QueueDeclare("untyped", true, false, false, false, amqp.Table{"x-max-length": int64(1<<53 + 1)})
	must(t, err)
	source.Policy(t, "mirror", "^elsewhere", map[string]any{"ha-mode": "all"})
	source.Policy(t, "mixed", "^untyped$", map[string]any{"ha-mode": "exactly", "ha-params": 2, "message-ttl": 60000})
	export, _, err := connect(t, source.Broker, admin).Management.ExportDefinitions(t.Context(), []string{source.Name})
	must(t, err)

	settings := defaults()
	settings.VhostMapping = map[string]string{source.Name: target.Name}
	result, err := brokerio.Import(t.Context(), connect(t, target.Broker, admin), export, "", settings, event.Observer{})
	must(t, err)

	mentions(t, text(t, result.Diff), `left out policy "mirror"`, `removed ["ha-mode" "ha-params"]`, "x-queue-type is pinned")
	var queue json.RawMessage
	target.Broker.API(t, http.MethodGet, testbed.Path("queues", target.Name, "untyped")+"?disable_stats=true", nil, &queue)
	mentions(t, string(queue), `"type":"classic"`, "9007199254740993", `"policy":"mixed"`)
}

func TestLinksAreLeftOutUnlessAskedFor(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	other := proxy.New(t, testbed.FreePort(t))
	shovel := func(name, uri string) string {
		return fmt.Sprintf(`{"parameters": [{"component": "shovel", "name": %q, "value": {
			"src-uri": %q, "src-queue": "far", "dest-uri": %[2]q, "dest-queue": "near"}}]}`, name, uri)
	}
	file := shovel("pull", "amqp://user:hunter2@"+other.Addr())

	result := mustImport(t, v, file, defaults())
	mentions(t, text(t, result.Diff), `left out parameter "pull"`, "restore_links")
	if exists(t, v.Broker, "parameters", "shovel", v.Name, "pull") || other.Accepted() > 0 {
		t.Fatal("the shovel was created")
	}

	settings := defaults()
	settings.RestoreLinks = true
	omits(t, asJSON(t, mustImport(t, v, file, settings)), "hunter2")
	testbed.Eventually(t, func() error {
		if other.Accepted() == 0 {
			return errors.New("the shovel has not connected")
		}
		return nil
	})

	_, err := importInto(t, v, shovel("invalid", "gopher://user:hunter2@"+other.Addr()), settings)
	mentions(t, err, `parameter "invalid"`, `"src-uri" that is not an amqp://`)
	omits(t, err, "hunter2")
}

func TestDanglingBindingsAreLeftOut(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	v.Exchange(t, "only-on-target", "direct")
	v.Declare(t, "theirs", testbed.Classic, nil)
	result := mustImport(t, v, `{"queues": [{"name": "q", "arguments": {"x-dead-letter-exchange": "gone"}}], "bindings": [
		{"source": "gone", "destination": "q", "destination_type": "queue"},
		{"source": "amq.topic", "destination": "amq.gen-1", "destination_type": "queue"},
		{"source": "amq.match", "destination": "q", "destination_type": "queue", "arguments": {"n": 1.50, "l": [1, "a"]}},
		{"source": "only-on-target", "destination": "theirs", "destination_type": "queue"}]}`, defaults())

	mentions(t, text(t, result.Diff), `exchange "gone" is neither restored`, `queue "amq.gen-1" is neither`, `passes messages on to exchange "gone"`)
	mentions(t, v.Definitions(t)["bindings"], "source:only-on-target", "source:amq.match")
}

func TestStoppedRestoreGoesOn(t *testing.T) {
	t.Parallel()
	b := testbed.Target(t)
	v := b.ExpectVHost(t, testbed.UniqueName("resume"))
	file := []byte(`{
		"policies": [{"name": "cap", "pattern": ".*", "definition": {"max-length": 10}}],
		"queues": [{"name": "q"}], "bindings": [{"source": "amq.topic", "destination": "q", "destination_type": "queue"}],
		"parameters": [{"component": "vhost-limits", "name": "limits", "value": {"max-queues": 1}}]}`)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	stopping := interceptImports(t, b, func(n int64, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if n > 1 {
			interrupt()
			panic(http.ErrAbortHandler)
		}
		forward(w)
	})
	first, err := brokerio.Import(ctx, connectVia(t, stopping, b, admin, admin), file, v.Name, defaults(), event.Observer{})
	if !errors.Is(err, context.Canceled) || first.Written == 0 || first.Verified {
		t.Fatalf("got %+v, %v; want an interrupted import", first, err)
	}

	for _, want := range []int{1, 0} {
		if result := mustImport(t, v, string(file), defaults()); result.Written != want || !result.Verified {
			t.Errorf("wrote %d, want %d:\n%s", result.Written, want, text(t, result.Diff))
		}
	}
}

func TestReadBackCatchesAnImportThatDidNothing(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	ignoring := interceptImports(t, v.Broker, func(_ int64, w http.ResponseWriter, _ func(http.ResponseWriter)) { w.WriteHeader(http.StatusNoContent) })
	_, err := brokerio.Import(t.Context(), connectVia(t, ignoring, v.Broker, admin, admin),
		[]byte(`{"queues": [{"name": "q"}]}`), v.Name, defaults(), event.Observer{})
	mentions(t, err, `queue "q"`, "it is missing")
}

func TestMissingQueuesAreCreatedAsRecorded(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	v.Declare(t, "present", testbed.Classic, amqp.Table{"x-max-length": 1})
	queues := recorded(v.Name, "present", "absent")
	queues[1].Arguments = map[string]json.RawMessage{"x-max-priority": []byte("5")}
	settings := defaults()
	settings.RestoreDefinitions, settings.CreateMissingQueues = false, true
	settings.QueueMapping = map[string]string{"absent": "renamed"}

	doc := parse(t, v.Name, `{"exchanges": [{"name": "unwanted", "type": "direct"}]}`)
	endpoint := connect(t, v.Broker, admin)
	plan, err := brokerio.NewPlan(t.Context(), endpoint, topology.Prepare(doc, queues, settings), settings)
	must(t, err)
	if _, ok := plan.After().Queue(v.Name, "renamed"); !ok {
		t.Error("the plan does not expect the queue")
	}
	_, err = brokerio.Apply(t.Context(), endpoint, plan, nil, event.Observer{})
	must(t, err)
	mentions(t, get(t, v.Broker, "queues", v.Name, "renamed"), "x-max-priority:5")
	omits(t, v.Definitions(t), "unwanted")
}
