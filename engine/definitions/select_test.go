package definitions_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const shop = `{
	"vhosts": [{"name": "v"}, {"name": "other"}],
	"users": [{"name": "clerk"}, {"name": "stranger"}],
	"permissions": [{"user": "clerk", "configure": "", "write": "", "read": ""}],
	"global_parameters": [{"name": "g", "value": 1}],
	"policies": [
		{"name": "ttl", "pattern": "^orders$", "definition": {"message-ttl": 1}},
		{"name": "spill", "pattern": "^spills$", "definition": {"alternate-exchange": "front"}}],
	"exchanges": [
		{"name": "front", "type": "topic", "arguments": {"alternate-exchange": "unrouted"}}, {"name": "inner", "type": "direct"},
		{"name": "spills", "type": "direct"}, {"name": "unrouted", "type": "fanout"},
		{"name": "feed", "type": "direct", "arguments": {"x-super-stream": true}}],
	"queues": [{"name": "orders"}, {"name": "audit"}, {"name": "feed-0"}, {"vhost": "other", "name": "far"}],
	"bindings": [
		{"source": "front", "destination": "inner", "destination_type": "exchange"},
		{"source": "inner", "destination": "orders", "destination_type": "queue"},
		{"source": "amq.topic", "destination": "orders", "destination_type": "queue"},
		{"source": "front", "destination": "audit", "destination_type": "queue"},
		{"source": "feed", "destination": "feed-0", "destination_type": "queue"}]}`

func contents(doc *definitions.Document) []string {
	var names []string
	for _, o := range doc.Objects {
		if o.Kind == definitions.KindBinding {
			names = append(names, o.Name()+">"+o.Binding().Destination)
		} else {
			names = append(names, o.Name())
		}
	}
	return names
}

func TestSelect(t *testing.T) {
	doc := parse(t, shop)
	for name, c := range map[string]struct {
		selection config.DefinitionsSelection
		want      []string
	}{
		"nothing": {config.DefinitionsSelection{}, contents(doc)},
		"a vhost": {
			config.DefinitionsSelection{Vhosts: []string{"v"}},
			slices.DeleteFunc(contents(doc), func(n string) bool { return slices.Contains([]string{"other", "far", "stranger", "g"}, n) }),
		},
		"a queue": {
			config.DefinitionsSelection{Queues: []string{"orders"}},
			[]string{"v", "ttl", "spill", "front", "inner", "spills", "unrouted", "orders", "front>inner", "inner>orders", "amq.topic>orders"},
		},
		"one exchange":   {config.DefinitionsSelection{Exchanges: []string{"inner"}}, []string{"v", "inner"}},
		"two exchanges":  {config.DefinitionsSelection{Exchanges: []string{"inner", "front"}}, []string{"v", "front", "inner", "unrouted", "front>inner"}},
		"a super stream": {config.DefinitionsSelection{Exchanges: []string{"feed"}}, []string{"v", "feed", "feed-0", "feed>feed-0"}},
	} {
		got, err := doc.Select(c.selection)
		if diff := cmp.Diff(c.want, contents(got)); err != nil || diff != "" {
			t.Errorf("%s: %v %s", name, err, diff)
		}
	}
}

func TestSelectNamesEveryMistake(t *testing.T) {
	_, err := parse(t, shop).Select(config.DefinitionsSelection{
		Vhosts: []string{"v", "othre"}, Queues: []string{"ordres", "far"}, Exchanges: []string{"frnot"},
	})
	mentions(t, err, `Did you mean "other"?`, `Did you mean "orders"?`, `"far" is outside the selected vhosts`,
		`definitions_selection.exchanges: the definitions have no exchange "frnot". Did you mean "front"?`)
}

// Whatever is published to an exchange reaches a selected queue after the
// selection exactly if it could before.
func TestSelectionKeepsEveryRouteToAQueue(t *testing.T) {
	const size = 6
	rapid.Check(t, func(t *rapid.T) {
		doc := &definitions.Document{}
		name := func(prefix string) string { return fmt.Sprint(prefix, rapid.IntRange(0, size-1).Draw(t, prefix)) }
		for i := range size {
			x := definitions.Object{Kind: definitions.KindExchange, Fields: definitions.Table{"vhost": "v", "name": fmt.Sprint("x", i), "type": "fanout"}}
			if rapid.Bool().Draw(t, "has an alternate") {
				x = x.With("arguments", definitions.Table{"alternate-exchange": name("x")})
			}
			doc = doc.With(x, definitions.Queue{Vhost: "v", Name: fmt.Sprint("q", i)}.Object())
		}
		for range size {
			kind, prefix := "queue", "q"
			if rapid.Bool().Draw(t, "to an exchange") {
				kind, prefix = "exchange", "x"
			}
			doc = doc.With(definitions.Object{Kind: definitions.KindBinding, Fields: definitions.Table{
				"vhost": "v", "source": name("x"), "destination": name(prefix), "destination_type": kind,
			}})
		}
		queue := name("q")
		selected, err := doc.Select(config.DefinitionsSelection{Queues: []string{queue}})
		if got := selected.Names(definitions.KindQueue); err != nil || !slices.Equal(got, []string{queue}) {
			t.Fatalf("selected queues %v, %v", got, err)
		}
		for i := range size {
			x := fmt.Sprint("x", i)
			if was, is := reaches(doc.Topology(), x, queue, size), reaches(selected.Topology(), x, queue, size); was != is {
				t.Fatalf("%s reached %s: %t before, %t after", x, queue, was, is)
			}
		}
		for _, o := range selected.All(definitions.KindBinding) {
			if kept := selected.Topology(); !kept.Has(o.Binding().From()) || !kept.Has(o.Binding().To()) {
				t.Fatalf("%s dangles", o)
			}
		}
	})
}

func reaches(t *definitions.Topology, exchange, queue string, hops int) bool {
	x, exists := t.Exchange("v", exchange)
	if !exists || hops == 0 {
		return false
	}
	alternate, has := t.AlternateExchange(x)
	return has && reaches(t, alternate, queue, hops-1) || slices.ContainsFunc(t.BindingsFrom("v", exchange), func(b definitions.Binding) bool {
		return b.Destination == queue || reaches(t, b.Destination, queue, hops-1)
	})
}
