package companion_test

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

// leastPermissions are those that the guide asks for.
var leastPermissions = testbed.Permissions{Configure: `^rabbitmq-backup\.`, Write: `^rabbitmq-backup\.`, Read: ".*"}

// job is one journal in one vhost.
type job struct {
	*companion.Keeper

	broker *discover.Broker
	config companion.Config
}

func newJob(tb testing.TB, v *testbed.VHost, queues ...string) *job {
	tb.Helper()
	return newJobAs(tb, v, v.User(tb, leastPermissions, "policymaker"), queues...)
}

func newJobAs(tb testing.TB, v *testbed.VHost, user testbed.User, queues ...string) *job {
	tb.Helper()
	source := &config.Source{Queues: config.Selection{Vhosts: []string{v.Name}}, Broker: config.Broker{
		AMQPURL: config.Secret(v.URLFor(user)), ManagementURL: v.Broker.ManagementURL(),
		ManagementUsername: user.Name, ManagementPassword: config.Secret(user.Password),
	}}
	b, err := discover.Connect(tb.Context(), source, event.Observer{}, func(string) {})
	must(tb, err)
	tb.Cleanup(b.Close)
	id, err := companion.ClaimID(tb.Context(), memory.New(), "journal")
	must(tb, err)
	j := &job{broker: b, config: companion.Config{
		ID: id, Selection: source.Queues, Journal: config.Journal{Queues: queues, MaxBytes: 1 << 20}, SettleTime: time.Nanosecond,
	}}
	return j.restart()
}

// restart forgets all that is not on the broker.
func (j *job) restart() *job {
	j.Keeper = companion.NewKeeper(j.broker, j.config)
	return j
}

// sync returns the states by queue, from a check that began after the call did.
func (j *job) sync(tb testing.TB) map[string]companion.State {
	tb.Helper()
	called, byName := time.Now(), map[string]companion.State{}
	testbed.Eventually(tb, func() error {
		states, err := j.Sync(tb.Context())
		must(tb, err)
		if len(states) > 0 && states[0].CheckedAt.Before(called) {
			return fmt.Errorf("the vhost was last checked at %v", states[0].CheckedAt)
		}
		for _, s := range states {
			byName[s.Queue.Name] = s
		}
		return nil
	})
	return byName
}

// sourcesOf returns the sorted exchanges that a queue is bound to.
func sourcesOf(t *testing.T, v *testbed.VHost, queue string) []string {
	t.Helper()
	var bindings []struct{ Source string }
	v.Broker.API(t, http.MethodGet, testbed.Path("queues", v.Name, queue, "bindings"), nil, &bindings)
	var sources []string
	for _, b := range bindings {
		if b.Source != "" {
			sources = append(sources, b.Source)
		}
	}
	slices.Sort(sources)
	return sources
}

// send publishes one message with a confirm.
func send(t *testing.T, v *testbed.VHost, exchange, key, body string, headers amqp.Table) {
	t.Helper()
	v.Publish(t, exchange, key, 1, func(int) amqp.Publishing { return amqp.Publishing{Body: []byte(body), Headers: headers} })
}

func bodies(deliveries []amqp.Delivery) (texts []string) {
	for _, d := range deliveries {
		texts = append(texts, string(d.Body))
	}
	return texts
}
