package topology_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync/atomic"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func withLinks() config.Restore {
	settings := defaults()
	settings.RestoreLinks = true
	return settings
}

// awaitPlugins waits for a new broker's first statistics, without which a plan cannot tell that a plugin is missing.
func awaitPlugins(t *testing.T, b *testbed.Broker) {
	t.Helper()
	client := connect(t, b, admin).Management
	testbed.Eventually(t, func() error {
		if plugins, err := client.Plugins(t.Context(), nil); len(plugins) == 0 {
			return errors.Join(errors.New("the broker has not listed its plugins yet"), err)
		}
		return nil
	})
}

func testEventBinding(t *testing.T, b *testbed.Broker) {
	v := &testbed.VHost{Broker: b, Name: "/"}
	mustImport(t, v, `{"queues": [{"name": "audit"}], "bindings": [
		{"source": "amq.rabbitmq.event", "destination": "audit", "destination_type": "queue", "routing_key": "user.created"}]}`, defaults())
	b.User(t)
	v.WaitDepth(t, "audit", 1)

	export, err := brokerio.Export(t.Context(), connect(t, b, admin), []string{v.Name}, event.Observer{})
	must(t, err)
	mentions(t, string(export), `"source": "amq.rabbitmq.event"`)
	omits(t, string(export), `"name": "amq.rabbitmq.event"`)
}

func testShovelIsRestored(t *testing.T, b *testbed.Broker, managementURL string) {
	v := b.VHost(t)
	v.Declare(t, "from", testbed.Classic, nil)
	v.Declare(t, "to", testbed.Classic, nil)
	v.Fill(t, "from", 3)
	file := fmt.Sprintf(`{"parameters": [{"component": "shovel", "name": "s", "value": {
		"src-uri": "amqp:///%s", "src-queue": "from", "dest-uri": "amqp:///%[1]s", "dest-queue": "to"}}]}`, v.Name)
	_, err := brokerio.Import(t.Context(), connectVia(t, managementURL, b, admin, admin), []byte(file), v.Name, withLinks(), event.Observer{})
	must(t, err)
	v.DrainInOrder(t, "to", 3)
}

// A node's list of plugins is as old as its last statistics.
func TestShovelIsRestoredWhileTheListOfPluginsLags(t *testing.T) {
	t.Parallel()
	const early = `"name": "n", "uptime": 1, "applications": [{"name": "rabbitmq_management"}]`
	for name, answer := range map[string]string{
		"no statistics yet": `[{"name": "n"}]`,
		"booting":           `[{` + early + `, "enabled_plugins": ["rabbitmq_management", "rabbitmq_shovel_management"]}]`,
		"just enabled":      `[{` + early + `, "enabled_plugins": ["rabbitmq_management"]}]`,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			b := testbed.Target(t)
			address, err := url.Parse(b.ManagementURL())
			must(t, err)
			forward := httputil.NewSingleHostReverseProxy(address)
			var asked atomic.Int64
			front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				if r.URL.Path == "/api/nodes" && (name != "just enabled" || asked.Add(1) <= 2) {
					fmt.Fprint(w, answer)
					return
				}
				forward.ServeHTTP(w, r)
			}))
			t.Cleanup(front.Close)
			testShovelIsRestored(t, b, front.URL)
		})
	}
}

func TestBrokersReasonIsShownWithoutSecrets(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v, address := b.VHost(t), testbed.Addr(b.AMQPPort)
		// The plan does not know every key of a shovel, nor every part of a URI.
		for extra, reason := range map[string]string{
			`"src-uri": "amqp://", "src-pasword": "hunter2"`:                  "src-pasword",
			`"src-uri": "amqp://", "tokens": ["x\nhunter2"]`:                  "Unrecognised terms",
			`"src-uri": "amqp://u:x%40hunter2@` + address + `/x/y"`:           "not a valid URI",
			`"src-uri": "amqp://u:hunter2@` + address + `?heartbeat=hunter2"`: "not a valid URI",
		} {
			_, err := importInto(t, v, `{"parameters": [{"component": "shovel", "name": "s", "value": {
				"src-queue": "from", "dest-uri": "amqp://", `+extra+`}}]}`, withLinks())
			mentions(t, err, `parameter "s"`, reason, "Correct that definition")
			omits(t, err, "hunter2", "continue from here")
		}
	})
}
