package topology_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

var admin = testbed.User{Name: testbed.Username, Password: testbed.Password}

func defaults() config.Restore { return config.Default().Restore }

func onConflict(rule config.ConflictRule) config.Restore {
	settings := defaults()
	settings.OnConflict = rule
	return settings
}

func connectVia(t *testing.T, managementURL string, b *testbed.Broker, manager, publisher testbed.User) *amqp091.Client {
	t.Helper()
	endpoint, err := amqp091.NewClient(config.Broker{
		AMQPURL:            config.Secret(testbed.URL("amqp", publisher.Name, publisher.Password, b.AMQPPort, "/")),
		ManagementURL:      managementURL,
		ManagementUsername: manager.Name,
		ManagementPassword: config.Secret(manager.Password),
	})
	must(t, err)
	t.Cleanup(endpoint.Close)
	return endpoint
}

func connect(t *testing.T, b *testbed.Broker, user testbed.User) *amqp091.Client {
	t.Helper()
	return connectVia(t, b.ManagementURL(), b, user, user)
}

func importInto(t *testing.T, v *testbed.VHost, file string, settings config.Restore) (*topology.Result, error) {
	t.Helper()
	return brokerio.Import(t.Context(), connect(t, v.Broker, admin), []byte(file), v.Name, settings, event.Observer{})
}

func mustImport(t *testing.T, v *testbed.VHost, file string, settings config.Restore) *topology.Result {
	t.Helper()
	result, err := importInto(t, v, file, settings)
	must(t, err)
	return result
}

// parse reads definitions that name no vhost into the given one.
func parse(tb testing.TB, vhost, file string) *definitions.Document {
	tb.Helper()
	doc, err := definitions.Parse([]byte(file))
	must(tb, err)
	return doc.InVhost(vhost)
}

func recorded(vhost string, names ...string) []manifest.Queue {
	var queues []manifest.Queue
	for _, name := range names {
		queues = append(queues, manifest.Queue{Vhost: vhost, Name: name, QueueType: config.Classic, Durable: true, Status: manifest.Captured})
	}
	return queues
}

// get reads one object past the code under test.
func get(t *testing.T, b *testbed.Broker, path ...string) map[string]any {
	t.Helper()
	var object map[string]any
	b.API(t, http.MethodGet, testbed.Path(path...)+"?disable_stats=true", nil, &object)
	return object
}

func exists(t *testing.T, b *testbed.Broker, path ...string) bool {
	t.Helper()
	return b.Call(t.Context(), http.MethodGet, testbed.Path(path...)+"?disable_stats=true", nil, nil) == nil
}

func text(t *testing.T, diff topology.Diff) string {
	t.Helper()
	var out strings.Builder
	must(t, diff.WriteText(&out))
	return fmt.Sprintf("%s%s\n%v", &out, strings.Join(diff.Warnings, "\n"), diff.Err())
}

func asJSON(t *testing.T, value any) string {
	t.Helper()
	encoded, err := json.Marshal(value)
	must(t, err)
	return string(encoded)
}

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func mentions(t *testing.T, got any, wanted ...string) {
	t.Helper()
	for _, want := range wanted {
		if !strings.Contains(fmt.Sprint(got), want) {
			t.Errorf("no %q in:\n%v", want, got)
		}
	}
}

func omits(t *testing.T, got any, unwanted ...string) {
	t.Helper()
	for _, text := range unwanted {
		if strings.Contains(fmt.Sprint(got), text) {
			t.Errorf("%q is in:\n%v", text, got)
		}
	}
}

// repeat joins a JSON template filled with 0 to n-1.
func repeat(n int, template string) string {
	entries := make([]string, n)
	for i := range entries {
		entries[i] = fmt.Sprintf(template, i)
	}
	return strings.Join(entries, ",")
}
