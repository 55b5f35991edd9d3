package topology_test

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// eachRound runs test with each seed that the flags give, on both versions.
func eachRound(t *testing.T, test func(t *testing.T, b *testbed.Broker, seed uint64)) {
	t.Helper()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		for round := range uint64(*roundsFlag) {
			t.Run(fmt.Sprint("seed ", *seedFlag+round), func(t *testing.T) { test(t, b, *seedFlag+round) })
		}
	})
}

func TestPlanAndBrokerAgreeOnWhatIsLegal(t *testing.T) {
	t.Parallel()
	const objects = 60
	eachRound(t, func(t *testing.T, b *testbed.Broker, seed uint64) {
		v, endpoint := b.VHost(t), connect(t, b, admin)
		g, settings := newGenerator(seed, v.Name), withLinks()
		scaffold := g.scaffold()
		b.API(t, http.MethodPost, "/definitions", fileFrom(scaffold...), nil)
		awaitPlugins(t, b)

		byID := map[string][]definition{}
		for range objects {
			generated := g.anyDefinition()
			id := generated[0].id
			if list := generated[0].section; list == "users" || list == "vhosts" || list == "global_parameters" {
				b.DeleteAfter(t, testbed.Path(strings.ReplaceAll(list, "_", "-"), id))
			}
			byID[id] = generated
		}
		passed, reasons := verdicts(t, endpoint, scaffold, byID)

		file := fileFrom(slices.Concat(scaffold, passed)...)
		first, err := brokerio.Import(t.Context(), endpoint, file, "", settings, event.Observer{})
		if err != nil {
			for id, generated := range byID {
				if strings.Contains(err.Error(), id) {
					t.Errorf("the plan passes %s", fileFrom(generated...))
				}
			}
			t.Fatal(err)
		}
		wantOnBroker(t, b, passed, first.Diff)
		again, err := brokerio.Import(t.Context(), endpoint, file, "", settings, event.Observer{})
		if must(t, err); again.Written > 0 || len(again.With(topology.Keep)) > 0 {
			t.Errorf("a second import finds a difference:\n%s", text(t, again.Diff))
		}

		for _, id := range slices.Sorted(maps.Keys(reasons)) {
			if brokerTakes(t, b, byID[id]) {
				t.Errorf("the broker takes %s, but: %s", fileFrom(byID[id]...), reasons[id])
			}
		}
		t.Logf("%d objects passed, %d refused", objects-len(reasons), len(reasons))
	})
}

// verdicts returns the objects that a dry run passes, and by id why it refuses the others.
func verdicts(t *testing.T, endpoint *amqp091.Client, scaffold []definition, byID map[string][]definition) (passed []definition, reasons map[string]string) {
	t.Helper()
	var candidates []definition
	reasons = map[string]string{}
	for _, id := range slices.Sorted(maps.Keys(byID)) {
		if _, err := definitions.Parse(fileFrom(byID[id]...)); err != nil {
			reasons[id] = err.Error()
		} else {
			candidates = append(candidates, byID[id]...)
		}
	}
	settings := withLinks()
	settings.DryRun = true
	plan, err := brokerio.Import(t.Context(), endpoint, fileFrom(slices.Concat(scaffold, candidates)...), "", settings, event.Observer{})
	if plan == nil {
		t.Fatal(err)
	}
	for _, d := range candidates {
		if at := slices.IndexFunc(plan.Problems, func(p topology.Problem) bool { return strings.Contains(p.Cause, d.id) }); at >= 0 {
			reasons[d.id] = plan.Problems[at].Cause
		} else {
			passed = append(passed, d)
		}
	}
	return passed, reasons
}

// wantOnBroker looks for each object past the code under test.
func wantOnBroker(t *testing.T, b *testbed.Broker, passed []definition, diff topology.Diff) {
	t.Helper()
	listings := map[string]string{}
	for _, d := range passed {
		path := listingOf(d)
		if listings[path] == "" {
			var listing json.RawMessage
			b.API(t, http.MethodGet, path, nil, &listing)
			listings[path] = string(listing)
		}
		isLeftOut := func(c topology.Change) bool {
			return c.Action == topology.LeftOut && strings.Contains(c.String(), d.id)
		}
		if strings.Contains(listings[path], d.id) == slices.ContainsFunc(diff.Changes, isLeftOut) {
			t.Errorf("the plan and %s disagree on whether %s was written", path, fileFrom(d))
		}
	}
}

func listingOf(d definition) string {
	list := strings.ReplaceAll(d.section, "_", "-")
	switch vhost, inVhost := d.fields["vhost"].(string); {
	case !inVhost, strings.HasSuffix(list, "permissions"), list == "parameters":
		return testbed.Path(list) + "?disable_stats=true"
	default:
		return testbed.Path(list, vhost) + "?disable_stats=true"
	}
}

// brokerTakes imports objects as RabbitMQ does, which reports success for some that it skips.
func brokerTakes(t *testing.T, b *testbed.Broker, generated []definition) bool {
	t.Helper()
	if b.Call(t.Context(), http.MethodPost, "/definitions", fileFrom(generated...), nil) != nil {
		return false
	}
	var listing json.RawMessage
	last := generated[len(generated)-1]
	b.API(t, http.MethodGet, listingOf(last), nil, &listing)
	return strings.Contains(string(listing), last.id)
}

func TestRestoredTopologyRoutesAndIsGovernedAsItsSource(t *testing.T) {
	t.Parallel()
	eachRound(t, func(t *testing.T, b *testbed.Broker, seed uint64) {
		source := b.VHost(t)
		generated := newGenerator(seed, source.Name).topology(!b.AtLeast(4, 0))
		if b.AtLeast(4, 3) {
			generated = slices.DeleteFunc(generated, func(d definition) bool { return strings.Contains(asJSON(t, d.fields), "queue-master-locator") })
		}
		b.API(t, http.MethodPost, "/definitions", fileFrom(generated...), nil)
		export, _, err := connect(t, b, admin).Management.ExportDefinitions(t.Context(), []string{source.Name})
		must(t, err)
		routes, policies := probe(t, source), policiesInForce(t, source)

		for _, to := range []*testbed.Broker{testbed.Target(t), testbed.Legacy(t)} {
			target, settings := to.ExpectVHost(t, testbed.UniqueName("restored")), defaults()
			settings.VhostMapping = map[string]string{source.Name: target.Name}
			result, err := brokerio.Import(t.Context(), connect(t, to, admin), export, "", settings, event.Observer{})
			if err != nil && result != nil && len(result.Problems) > 0 && to.Version != b.Version {
				// Two releases may have no way to say the same thing.
				t.Logf("refused on %s: %v", to.Version, err)
				continue
			}
			must(t, err)
			if got := probe(t, target); !maps.EqualFunc(got, routes, slices.Equal) {
				t.Errorf("on %s the probes went to %v, not %v, with %s", to.Version, got, routes, fileFrom(generated...))
			}
			for queue, got := range policiesInForce(t, target) {
				isNamed := func(warning string) bool {
					return strings.Contains(warning, "but will have") && (strings.Contains(warning, fmt.Sprintf("queue %q", queue)) || strings.Contains(warning, " more"))
				}
				if got != policies[queue] && (to.Version == b.Version || !slices.ContainsFunc(result.Warnings, isNamed)) {
					t.Errorf("on %s queue %q has policy %q, not %q; the warnings are %q", to.Version, queue, got, policies[queue], result.Warnings)
				}
			}
			t.Logf("restored on %s", to.Version)
		}
	})
}

// probe publishes to every exchange, and returns what each queue gets.
func probe(t *testing.T, v *testbed.VHost) map[string][]string {
	t.Helper()
	ch := v.Channel(t)
	must(t, ch.Confirm(false))
	var confirms []*amqp.DeferredConfirmation
	publish := func(exchange, key string, headers amqp.Table, body string) {
		confirm, err := ch.PublishWithDeferredConfirm(exchange, key, false, false, amqp.Publishing{Headers: headers, Body: []byte(body)})
		must(t, err)
		confirms = append(confirms, confirm)
	}
	for _, exchange := range probedExchanges {
		for _, key := range []string{"", "a", "a.b", "c.b", "ü"} {
			for _, headers := range []amqp.Table{nil, {"k": 1}, {"k": "1"}, {"k": 1.5}, {"k": 1.5, "l": true}} {
				publish(exchange, key, headers, fmt.Sprintf("%q %q %#v", exchange, key, headers))
			}
		}
	}
	const last = "last"
	for _, queue := range probedQueues {
		publish("", queue, nil, last)
	}
	if slices.ContainsFunc(confirms, func(confirm *amqp.DeferredConfirmation) bool { return !confirm.Wait() }) {
		t.Fatal("a probe was not confirmed")
	}
	landed := map[string][]string{}
	for _, queue := range probedQueues {
		deliveries, err := ch.Consume(queue, "", true, false, false, false, nil)
		must(t, err)
		for delivery := range deliveries {
			if string(delivery.Body) == last {
				break
			}
			landed[queue] = append(landed[queue], string(delivery.Body))
		}
	}
	return landed
}
