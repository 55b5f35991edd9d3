package topology_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMissingPermissionToDeclareFailsThePlan(t *testing.T) {
	t.Parallel()
	const file = `{
		"exchanges": [{"name": "x", "type": "topic", "arguments": {"alternate-exchange": "spare"}}, {"name": "y", "type": "direct"}],
		"queues": [{"name": "q", "arguments": {"x-dead-letter-exchange": "dead"}}],
		"bindings": [{"source": "amq.direct", "destination": "q", "destination_type": "queue"},
			{"source": "amq.fanout", "destination": "y", "destination_type": "exchange"}]}`
	allBut := func(name string) string { return "^(?!" + name + "$)" }
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		untouched := asJSON(t, v.Definitions(t))
		importAs := func(permissions testbed.Permissions, dryRun bool) error {
			settings := defaults()
			settings.DryRun = dryRun
			endpoint := connectVia(t, b.ManagementURL(), b, v.User(t, permissions, "management"), admin)
			result, err := brokerio.Import(t.Context(), endpoint, []byte(file), v.Name, settings, event.Observer{})
			omits(t, result.Warnings, "could not be checked")
			return err
		}
		for _, c := range []struct{ configure, write, read, object string }{
			{allBut("q"), ".*", ".*", `create queue "q"`},
			{allBut("y"), ".*", ".*", `create exchange "y"`},
			{".*", allBut("dead"), ".*", `create queue "q"`},
			{".*", allBut("spare"), ".*", `create exchange "x"`},
			{".*", allBut("q"), ".*", `create binding from "amq.direct"`},
			{".*", ".*", allBut("amq.fanout"), `create binding from "amq.fanout"`},
		} {
			mentions(t, importAs(testbed.Permissions{Configure: c.configure, Write: c.write, Read: c.read}, false), "lacks the permission", c.object)
		}
		must(t, importAs(testbed.FullAccess, true))
		if now := asJSON(t, v.Definitions(t)); now != untouched {
			t.Errorf("planning changed the vhost to %s", now)
		}

		must(t, importAs(testbed.Permissions{Configure: "^[xyq]$", Write: "^(q|y|dead|spare)$", Read: `^(q|x|amq\..*)$`}, false))
		mentions(t, v.Definitions(t), "name:q", "destination:y")
	})
}

func TestPermissionsAreNotTriedOnAnUntestedRelease(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	address, err := url.Parse(v.Broker.ManagementURL())
	must(t, err)
	user, settings := v.User(t, testbed.Permissions{Configure: "^$", Write: "^$", Read: ".*"}, "management"), defaults()
	settings.DryRun = true
	for _, version := range []string{"3.9.29", "99.0.0"} {
		api := http.NewServeMux()
		api.Handle("/", httputil.NewSingleHostReverseProxy(address))
		api.HandleFunc("/api/overview", func(w http.ResponseWriter, _ *http.Request) { fmt.Fprintf(w, `{"rabbitmq_version": %q}`, version) })
		front := httptest.NewServer(api)
		t.Cleanup(front.Close)

		// A trial would find that the user may not create the queue.
		result, err := brokerio.Import(t.Context(), connectVia(t, front.URL, v.Broker, user, admin),
			[]byte(`{"queues": [{"name": "q"}]}`), v.Name, settings, event.Observer{})
		must(t, err)
		mentions(t, result.Warnings, "untested on RabbitMQ "+version)
	}
}
