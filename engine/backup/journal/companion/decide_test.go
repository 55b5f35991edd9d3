package companion

import (
	"encoding/json"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// These are the cases that would each need a cluster, a plugin or a release of their own.
func TestDecisions(t *testing.T) {
	t.Parallel()
	c := Config{ID: "0123456789ab", Journal: config.Journal{Queues: []string{"orders"}, MaxBytes: 1 << 20}}
	name := c.ID.Companion("orders")
	replicas := func(state string, members ...string) func(*facts) {
		return func(f *facts) { f.queues[name] = management.Queue{Name: name, State: state, Members: members} }
	}
	exchange := func(kind, delayed string) func(*facts) {
		return func(f *facts) {
			f.exchanges["shop"] = management.Exchange{Name: "shop", Type: kind, Arguments: map[string]json.RawMessage{"x-delayed-type": []byte(`"` + delayed + `"`)}}
		}
	}
	policies := func(text string) func(*facts) {
		return func(f *facts) {
			document, err := definitions.Parse([]byte(text))
			if err != nil {
				t.Fatal(err)
			}
			f.setPolicies(document)
		}
	}
	operator := func(pattern, definition string) func(*facts) {
		return policies(`{"parameters": [{"component": "operator_policy", "vhost": "/", "name": "op",
			"value": {"pattern": "` + pattern + `", "apply-to": "queues", "priority": 0, "definition": ` + definition + `}}]}`)
	}
	cases := map[string]struct {
		edit            func(*facts)
		refusal, bypass reason.Code
	}{
		"one node":                    {edit: func(f *facts) { f.nodes = []string{"a"} }},
		"two nodes":                   {edit: func(f *facts) { f.nodes = []string{"a", "b"} }, refusal: reason.JournalReplicas},
		"three replicas":              {edit: replicas("running", "a", "b", "c")},
		"one replica, elsewhere":      {edit: replicas("running", "b"), refusal: reason.JournalReplicas},
		"electing a leader":           {edit: replicas("down", "a", "b", "c")},
		"no majority":                 {edit: replicas("minority", "a", "b", "c"), refusal: reason.Unavailable},
		"3.12":                        {edit: func(f *facts) { f.version = broker.Version{Major: 3, Minor: 12} }, refusal: reason.JournalRelease},
		"random exchange":             {edit: exchange("x-random", ""), refusal: reason.JournalExchange},
		"local random exchange":       {edit: exchange("x-local-random", ""), refusal: reason.JournalExchange},
		"sharding exchange":           {edit: exchange("x-modulus-hash", ""), refusal: reason.JournalExchange},
		"delayed topic exchange":      {edit: exchange("x-delayed-message", "topic")},
		"delayed hash exchange":       {edit: exchange("x-delayed-message", "x-consistent-hash"), refusal: reason.JournalExchange},
		"operator's delivery limit":   {edit: operator(".*", `{"delivery-limit": 20}`), refusal: reason.JournalPolicy},
		"operator's short expiry":     {edit: operator("^rabbitmq", `{"expires": 60000}`), refusal: reason.JournalPolicy},
		"operator's delayed retry":    {edit: operator(".*", `{"delayed-retry-type": "failed", "delayed-retry-min": 1}`), refusal: reason.JournalPolicy},
		"operator's retry at once":    {edit: operator(".*", `{"delayed-retry-type": "disabled"}`)},
		"operator's policy elsewhere": {edit: operator("^orders", `{"message-ttl": 1}`)},
		"federated queue": {bypass: reason.JournalBypassed, edit: policies(
			`{"policies": [{"vhost": "/", "name": "p", "pattern": ".*", "apply-to": "all", "definition": {"federation-upstream-set": "all"}}]}`)},
		"dead letters by the default exchange": {bypass: reason.JournalBypassed, edit: func(f *facts) {
			f.queues["retry"] = management.Queue{Name: "retry", Arguments: map[string]json.RawMessage{
				"x-dead-letter-exchange": []byte(`""`), "x-dead-letter-routing-key": []byte(`"orders"`),
			}}
		}},
	}
	for what, want := range cases {
		f := facts{
			clusterFacts: clusterFacts{version: broker.Version{Major: 4, Minor: 2}, setsPolicies: true}, vhost: "/",
			queues:    map[string]management.Queue{"orders": {Vhost: "/", Name: "orders", Type: config.Classic, Durable: true, Node: "a"}},
			bindings:  map[string][]management.ListedBinding{"orders": {{Source: "shop"}}},
			exchanges: map[string]management.Exchange{"shop": {Name: "shop", Type: "fanout"}},
		}
		f.setPolicies(&definitions.Document{})
		want.edit(&f)
		got := decide(c, f).changes[0]
		if got.Refusal.Code != want.refusal || got.Bypass.Code != want.bypass || (len(got.bind) > 0) != (want.refusal == "") {
			t.Errorf("%s: refusal %q, bypass %q and bindings %v; want refusal %q and bypass %q", what, got.Refusal.Code, got.Bypass.Code, got.bind, want.refusal, want.bypass)
		}
	}
}
