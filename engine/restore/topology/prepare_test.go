package topology_test

import (
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

const shop = `{
	"vhosts": [{"name": "v"}, {"name": "w"}],
	"users": [{"name": "clerk"}],
	"permissions": [{"user": "clerk", "configure": "", "write": "", "read": "^ord"}],
	"policies": [{"name": "ttl", "pattern": "^orders$", "definition": {"message-ttl": 1}},
		{"name": "cap", "pattern": "^tmp", "definition": {"max-length": 1, "federation-upstream-set": "all"}}],
	"exchanges": [{"name": "sales", "type": "topic"}, {"name": "idle", "type": "topic"},
		{"name": "feed", "type": "direct", "arguments": {"x-super-stream": true}}],
	"queues": [{"name": "orders"}, {"name": "audit"}, {"name": "feed-0", "type": "stream"}, {"name": "feed-1", "type": "stream"}],
	"bindings": [{"source": "sales", "destination": "orders", "destination_type": "queue"},
		{"source": "feed", "destination": "feed-0", "destination_type": "queue"},
		{"source": "feed", "destination": "feed-1", "destination_type": "queue"}]}`

var shopQueues = []string{"orders", "audit", "feed-0", "feed-1"}

func prepareShop(t *testing.T, change func(*config.Restore)) *topology.Prepared {
	t.Helper()
	settings, queues := defaults(), recorded("v", shopQueues...)
	queues[0].MessageCount = 5
	queues[0].Segments = []manifest.Segment{{Exchanges: []string{"", "deleted"}}}
	change(&settings)
	return topology.Prepare(parse(t, "v", shop), queues, settings)
}

func TestSelectionsLimitQueuesAndTopology(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		change           func(*config.Restore)
		queues           []string
		exchanges, users int
	}{
		"all":          {func(*config.Restore) {}, shopQueues, 3, 1},
		"include":      {func(r *config.Restore) { r.Queues.Include = []string{"ord*"} }, []string{"orders"}, 1, 0},
		"exclude":      {func(r *config.Restore) { r.Queues.Exclude = []string{"orders"} }, shopQueues[1:], 3, 1},
		"types":        {func(r *config.Restore) { r.Queues.Types = []config.QueueType{config.Stream} }, shopQueues[2:], 3, 1},
		"min_messages": {func(r *config.Restore) { r.Queues.MinMessages = 5 }, []string{"orders"}, 3, 1},
		"vhosts":       {func(r *config.Restore) { r.Queues.Vhosts = []string{"w"} }, nil, 0, 0},
		"both": {func(r *config.Restore) {
			r.DefinitionsSelection.Queues, r.Queues.Exclude = []string{"orders", "audit"}, []string{"audit"}
		}, []string{"orders"}, 1, 0},
		"messages alone": {func(r *config.Restore) {
			r.RestoreDefinitions, r.DefinitionsSelection.Queues = false, []string{"orders"}
		}, []string{"orders"}, 0, 0},
	} {
		p := prepareShop(t, c.change)
		selected := slices.DeleteFunc(slices.Clone(shopQueues), func(q string) bool { return !p.Selects("v", q) })
		if p.Err() != nil || !slices.Equal(selected, c.queues) || p.Summary.Exchanges != c.exchanges || p.Summary.Users != c.users {
			t.Errorf("%s: selected %q with %+v: %v", name, selected, p.Summary, p.Err())
		}
	}
}

func TestMistakesInSettingsComeAtOnce(t *testing.T) {
	t.Parallel()
	p := prepareShop(t, func(r *config.Restore) {
		r.Queues.Exclude = []string{"audti"}
		r.VhostMapping = map[string]string{"v": "w"}
		r.QueueMapping = map[string]string{"ordres": "x", "orders": "audit", "feed-0": "amq.feed"}
		r.ExchangeMapping = map[string]string{"slaes": "x", "sales": "one", "idle": "one", "deleted": "fine"}
	})
	mentions(t, p.Err(), `you mean "audit"?`, `vhost "v" and vhost "w" would both become "w"`, `Did you mean "orders"?`,
		`would both become "audit"`, `only the broker may name a queue "amq.feed"`, `Did you mean "sales"?`, `would both become "one"`)
	omits(t, p.Err(), "deleted")

	unusable := prepareShop(t, func(r *config.Restore) {
		r.QueueMapping, r.ExchangeMapping = map[string]string{"orders": "review\n"}, map[string]string{"sales": "amq.sales"}
	})
	mentions(t, unusable.Err(), "line break", `only the broker may name an exchange "amq.sales"`)

	nameless := prepareShop(t, func(r *config.Restore) { r.ExchangeMapping = map[string]string{"": "named"} })
	mentions(t, nameless.Err(), "the default exchange cannot be renamed")

	disjoint := prepareShop(t, func(r *config.Restore) {
		r.Queues.Include, r.DefinitionsSelection.Queues = []string{"audit"}, []string{"orders"}
	})
	mentions(t, disjoint.Err(), "no queue is in both")
}

func TestSideEffectsOfRenamingAreTold(t *testing.T) {
	t.Parallel()
	p := prepareShop(t, func(r *config.Restore) {
		r.Queues.Exclude = []string{"feed-1"}
		r.QueueMapping = map[string]string{"orders": "audit", "audit": "tmp", "feed-1": "unused"}
	})
	must(t, p.Err())
	mentions(t, p.Warnings, `queue "audit" in vhost "v": had policy "ttl" in the backup and will have no policy`,
		`queue "tmp" in vhost "v": had no policy in the backup and will have policy "cap"`,
		`user "clerk" gave ["read"] on the old name and give []`, "1 of its 2 partitions", `"feed-1" is in the backup but not selected`)
	mentions(t, p.Summary.Changed, `it is "orders" in the backup`, `removed ["federation-upstream-set"]`)
}

func TestQueuesThatOnlyTheManifestHas(t *testing.T) {
	t.Parallel()
	queues := recorded("v", "declared-late", "exclusive")
	queues[1].Status = manifest.Skipped
	if p := topology.Prepare(parse(t, "v", `{"queues": []}`), queues, defaults()); p.Summary.Queues != 1 {
		t.Errorf("with definitions: %+v", p.Summary)
	}
	p := topology.Prepare(nil, queues, defaults())
	mentions(t, p.Warnings, "holds no definitions")
	if p.Summary.Queues != 0 || !p.Selects("v", "declared-late") {
		t.Errorf("without definitions: %+v", p.Summary)
	}
}
