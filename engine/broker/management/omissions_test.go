package management_test

import (
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// emptied answers the first requests for one kind of listing, by any route, with an empty list.
func emptied(kind string, count int) proxy.Rule {
	return func(_ int, request *http.Request) proxy.Fault {
		if !strings.HasPrefix(request.URL.Path, "/api/"+kind) || count == 0 {
			return proxy.Pass
		}
		count--
		return proxy.EmptyList
	}
}

func TestListingThatIsEmptyOnBothRoutesIsNotBelieved(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Policy(t, "ttl", "^orders$", map[string]any{"message-ttl": 60000})
		v.OperatorPolicy(t, "plan", "^orders$", map[string]any{"max-length": 100})
		v.Declare(t, "orders", testbed.Classic, nil)
		v.Declare(t, "classic", testbed.Classic, nil)
		v.Declare(t, "quorum", testbed.Quorum, nil)
		v.Declare(t, "stream", testbed.Stream, nil)
		v.Exchange(t, "events", "topic")
		v.Bind(t, "orders", "events", "eu.#")
		user := v.User(t, testbed.Permissions{}, "monitoring")
		kinds := map[string]string{"exchanges": `"events"`, "queues": `"quorum"`, "bindings": `"eu.#"`, "policies": `"message-ttl"`}
		if b.AtLeast(4, 2) { // Earlier listings do not name a queue's operator policy.
			kinds["operator-policies"] = `"max-length"`
		}

		// The cases wait out their rechecks together.
		var cases sync.WaitGroup
		defer cases.Wait()
		for kind, evidence := range kinds {
			front := proxy.NewManagement(t, b.ManagementPort)
			client := clientAt(t, front.URL(), user)
			export := func(rule proxy.Rule) (string, error) {
				front.SetRule(rule)
				text, _, err := client.ExportDefinitions(t.Context(), []string{v.Name})
				return string(text), err
			}
			cases.Go(func() {
				want, err := export(nil)
				if err != nil || !strings.Contains(want, evidence) || strings.Contains(want, `"state"`) || strings.Contains(want, `"policy":`) {
					t.Errorf("a sound proxy gave %s, %v", want, err)
				}
				if got, err := export(emptied(kind, 2)); err != nil || got != want {
					t.Errorf("%s empty once on each route: %s, %v, want %s", kind, got, err, want)
				}
				if _, err := export(emptied(kind, -1)); !errors.Is(err, management.ErrInconsistent) || !strings.Contains(err.Error(), "/api/"+kind) {
					t.Errorf("%s always empty: %v, want that listing blamed", kind, err)
				}
			})
		}
	})
}

func TestObjectThatGoesBetweenListingsIsNoContradiction(t *testing.T) {
	t.Parallel()
	b := testbed.Source(t)
	v := b.VHost(t)
	v.Declare(t, "brief", testbed.Classic, nil)
	front, ch := proxy.NewManagement(t, b.ManagementPort), v.Channel(t)
	client := clientAt(t, front.URL(), v.User(t, testbed.FullAccess, "management"))
	// Only the cluster's listing of queues sees it.
	front.SetRule(func(_ int, request *http.Request) proxy.Fault {
		switch request.URL.Path {
		case "/api/bindings":
			return proxy.EmptyList
		case "/api/vhosts":
			if _, err := ch.QueueDelete("brief", false, false, false); err != nil {
				t.Error(err)
			}
		}
		return proxy.Pass
	})
	if _, _, err := client.ExportDefinitions(t.Context(), []string{v.Name}); err != nil {
		t.Error(err)
	}
}
