package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestOnlyASelectedUncertainBindingNeedsAllowPartial(t *testing.T) {
	const binding = `{"vhost": "shop", "source": "amq.headers", "destination": %q, "destination_type": "queue",
		"routing_key": "", "arguments": {"n": {"k": "undefined"}}, "uncertain_arguments": ["n"]}`
	document := fmt.Sprintf(`{"vhosts": [{"name": "shop"}], "queues": [{"vhost": "shop", "name": "orders"}, {"vhost": "shop", "name": "odd"},
		{"vhost": "shop", "name": "other"}], "bindings": [`+binding+`,`+binding+`]}`, "odd", "other")
	cases := map[string]struct {
		change  func(*fixture)
		refused []string
	}{
		"everything":     {func(*fixture) {}, []string{"odd", "other"}},
		"one excluded":   {func(f *fixture) { f.settings.Queues.Exclude = []string{"odd"} }, []string{"other"}},
		"another queue":  {func(f *fixture) { f.settings.Queues.Include = []string{"orders"} }, nil},
		"by definitions": {func(f *fixture) { f.settings.DefinitionsSelection.Queues = []string{"orders"} }, nil},
		"no definitions": {func(f *fixture) { f.settings.RestoreDefinitions = false }, nil},
		"allowed":        {func(f *fixture) { f.settings.AllowPartial = true }, nil},
		"one left out by the backup": {func(f *fixture) {
			f.manifest.Queues, f.manifest.Lacks = f.manifest.Queues[:2], f.manifest.Lacks[:1]
		}, []string{"odd"}},
		"unreadable definitions": {func(f *fixture) { f.document = nil }, []string{"odd", "other"}},
	}
	for name, c := range cases {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			f.document, f.settings.RestoreDefinitions = f.parse(document), true
			f.manifest.Lacks = f.document.UncertainBindings()
			for _, queue := range []string{"odd", "other"} {
				f.manifest.Queues = append(f.manifest.Queues, manifest.Queue{Vhost: "shop", Name: queue, QueueType: config.Classic, Status: manifest.Captured})
			}
			c.change(f)

			problems := f.build().Problems
			if len(problems) != len(c.refused) {
				t.Fatalf("the problems are %v, want one for each of %q", problems, c.refused)
			}
			for i, queue := range c.refused {
				if problems[i].Setting != "restore.allow_partial" || !strings.Contains(problems[i].Cause, `\"`+queue+`\"`) {
					t.Errorf("got %+v, want allow_partial for the binding to %q", problems[i], queue)
				}
			}
		})
	}
}
