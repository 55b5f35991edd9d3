package topology_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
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
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		untouched := asJSON(t, v.Definitions(t))
		importAs := func(permissions testbed.Permissions, dryRun bool) error {
			settings := defaults()
			settings.DryRun = dryRun
			endpoint := connectVia(t, b.ManagementURL(), b, v.User(t, permissions, "management"), admin)
			result, err := topology.Import(t.Context(), endpoint, []byte(file), v.Name, settings, event.Observer{})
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
