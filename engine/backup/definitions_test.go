package backup_test

import (
	"context"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func newDefinitionsFixture(t *testing.T, b *testbed.Broker) *fixture {
	t.Helper()
	f := newFixture(t, b)
	f.job.Backup.IncludeDefinitions = true
	return f
}

func (f *fixture) definitionsText(t *testing.T, m *manifest.Manifest) []byte {
	t.Helper()
	text, err := f.open(t, m.BackupID).Definitions(t.Context())
	must(t, err)
	return text
}

func (f *fixture) definitionsOf(t *testing.T, m *manifest.Manifest) *definitions.Document {
	t.Helper()
	document, err := definitions.Parse(f.definitionsText(t, m))
	must(t, err)
	return document
}

// restoreDefinitions imports the backup's definitions into a vhost of another name.
func (f *fixture) restoreDefinitions(t *testing.T, m *manifest.Manifest, target *testbed.VHost) (*topology.Result, error) {
	t.Helper()
	endpoint, err := amqp091.NewClient(streamtest.Settings(target))
	must(t, err)
	defer endpoint.Close()
	settings := config.Default().Restore
	settings.VhostMapping = map[string]string{f.Name: target.Name}
	return brokerio.Import(t.Context(), endpoint, f.definitionsText(t, m), "", settings, event.Observer{})
}

func wantWholeBackup(t *testing.T, m *manifest.Manifest) {
	t.Helper()
	if m.Status != manifest.Complete {
		t.Errorf("the backup is %s, want it complete: %q", m.Status, m.Shortfalls())
	}
}

func TestDefinitionsHaveWhatTheBrokersExportOmits(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newDefinitionsFixture(t, b)
		f.job.Source.Queues = config.Selection{Include: []string{f.Name}}
		settings := map[string]any{"description": "the shop", "tags": "eu,live", "default_queue_type": "quorum"}
		b.API(t, http.MethodPut, testbed.Path("vhosts", f.Name), settings, nil)
		f.Declare(t, f.Name, testbed.Classic, nil)
		ch := f.Channel(t)
		const ledger = "rabbitmq-backup.sample"
		for _, name := range []string{"inner", ledger} {
			must(t, ch.ExchangeDeclare(name, amqp.ExchangeFanout, true, false, true, false, nil))
			f.Bind(t, f.Name, name, "")
		}
		must(t, ch.ExchangeBind(ledger, "", "inner", false, nil))

		m := f.backUp(t)
		wantWholeBackup(t, m)
		if text := string(f.definitionsText(t, m)); strings.Contains(text, `"rabbitmq-backup.`) {
			t.Error("the definitions have objects of the tool's own")
		}
		stored := f.definitionsOf(t, m).Topology()
		if inner, _ := stored.Exchange(f.Name, "inner"); !inner.Internal || len(stored.BindingsFrom(f.Name, "inner")) != 1 {
			t.Errorf("the internal exchange is %+v with bindings %v", inner, stored.BindingsFrom(f.Name, "inner"))
		}
		vhost, _ := stored.Find(definitions.VhostKey(f.Name))
		wantWords(t, vhost.Fields.JSON(), `"description":"the shop"`, `"tags":["eu","live"]`)
		if b.AtLeast(3, 11) {
			wantWords(t, vhost.Fields.JSON(), `"default_queue_type":"quorum"`)
		}
	})
}

func TestNoWrongAnswerShortensTheDefinitions(t *testing.T) {
	t.Parallel()
	// A broker of its own, because every run lists the whole cluster.
	b := testbed.PrivateBroker(t, testbed.Options{}).Broker
	f := newDefinitionsFixture(t, b)
	b.API(t, http.MethodPut, testbed.Path("vhosts", f.Name), map[string]any{"description": "the shop"}, nil)
	f.Import(t, `{"exchanges": [{"name": "inner", "type": "headers", "durable": true, "auto_delete": false, "internal": true}],
		"queues": [{"name": "orders", "durable": true, "auto_delete": false}]}`)
	must(t, f.Channel(t).QueueBind("orders", "", "inner", false, amqp.Table{"present": nil}))
	f.Policy(t, "ttl", "^later", map[string]any{"message-ttl": 60000})
	f.OperatorPolicy(t, "plan", "^later", map[string]any{"max-length": 100})
	b.API(t, http.MethodPut, testbed.Path("vhost-limits", f.Name, "max-queues"), map[string]any{"value": 30}, nil)
	shovel := map[string]any{"src-uri": "amqp:///" + f.Name, "src-queue": "from", "dest-uri": "amqp:///" + f.Name, "dest-queue": "from"}
	f.Declare(t, "from", testbed.Classic, nil)
	b.API(t, http.MethodPut, testbed.Path("parameters", "shovel", f.Name, "move"), map[string]any{"value": shovel}, nil)
	f.job.Source.Queues.Include = []string{"orders"}
	front := proxy.NewManagement(t, b.ManagementPort)
	f.job.Source.ManagementURL = front.URL()
	users := map[string]testbed.User{}
	for _, tag := range []string{"administrator", "policymaker", "management"} {
		users[tag] = f.User(t, testbed.FullAccess, tag)
	}
	b.API(t, http.MethodPut, testbed.Path("topic-permissions", f.Name, testbed.Username),
		map[string]any{"exchange": "amq.topic", "read": "a", "write": "b"}, nil)

	for tag, user := range users {
		f.loginAs(user)
		var paths []string
		front.SetRule(func(_ int, request *http.Request) proxy.Fault {
			paths = append(paths, request.URL.Path)
			return proxy.Pass
		})
		want := f.definitionsOf(t, f.backUp(t))
		front.SetRule(nil)
		whole := 0
		// The client's own tests cover the faults that it retries.
		for _, fault := range []proxy.Fault{proxy.BrokerNotFound, proxy.ProxyNotFound, proxy.Unauthorized, proxy.EmptyList} {
			for _, path := range slices.Compact(slices.Sorted(slices.Values(paths))) {
				front.SetRule(faultAtPath(path, fault))
				result, err := f.try(t.Context())
				if err != nil || result.Manifest.Status != manifest.Complete {
					continue
				}
				whole++
				if lost := lostObjects(want, f.definitionsOf(t, result.Manifest)); len(lost) > 0 {
					t.Errorf("%s, %s at %s: the backup is complete without %v", tag, fault, path, lost)
				}
			}
		}
		if whole == 0 {
			t.Errorf("%s: no run was complete, so none was compared", tag)
		}
	}
}

func faultAtPath(path string, fault proxy.Fault) proxy.Rule {
	return func(_ int, request *http.Request) proxy.Fault {
		if request.URL.Path == path {
			return fault
		}
		return proxy.Pass
	}
}

// lostObjects returns the objects of want that got lacks, or has otherwise.
func lostObjects(want, got *definitions.Document) []definitions.Object {
	index := got.Topology()
	return want.Filter(func(o definitions.Object) bool {
		found, ok := index.Find(o.Key())
		return !ok || len(definitions.Compare(o, found)) > 0
	}).Objects
}

func TestClosedVhostIsNotTakenForDeleted(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		open, closed := b.VHost(t), b.VHost(t)
		settings, user := streamtest.Settings(open), open.User(t, testbed.FullAccess, "monitoring")
		settings.ManagementUsername, settings.ManagementPassword = user.Name, config.Secret(user.Password)
		endpoint, err := amqp091.NewClient(settings)
		must(t, err)
		defer endpoint.Close()

		_, notes, err := endpoint.Management.ExportDefinitions(t.Context(), nil)
		must(t, err)
		wantWords(t, strings.Join(notes, "\n"), fmt.Sprintf("no permissions on vhost %q", closed.Name))
		_, _, err = endpoint.Management.ExportDefinitions(t.Context(), []string{open.Name, closed.Name})
		wantWords(t, fmt.Sprint(err), fmt.Sprintf("no permissions on vhost %q", closed.Name))
	})
}

func TestBindingsWithTypedArgumentsRouteAsBefore(t *testing.T) {
	t.Parallel()
	siblings := amqp.Table{
		"present": nil, "x-match": "any", "flag": true, "empty": "", "small": int16(-7), "large": int64(math.MaxInt64),
		"negative": int32(-1 << 30), "a name longer than a block": float32(0.1),
	}
	cases := map[string]struct{ bound, matching, other amqp.Table }{
		"void":     {amqp.Table{"k": nil}, amqp.Table{"k": "anything"}, amqp.Table{"j": "undefined"}},
		"text":     {amqp.Table{"t": "undefined"}, amqp.Table{"t": "undefined"}, amqp.Table{"t": "anything"}},
		"binary":   {amqp.Table{"b": slices.Repeat([]byte{0xff}, 99)}, amqp.Table{"b": slices.Repeat([]byte{0xff}, 99)}, amqp.Table{"b": []byte{0xfe}}},
		"decimal":  {amqp.Table{"d": amqp.Decimal{Scale: 2, Value: 310}}, amqp.Table{"d": amqp.Decimal{Scale: 2, Value: 310}}, amqp.Table{"d": 2.31}},
		"double":   {amqp.Table{"f": 2.31}, amqp.Table{"f": 2.31}, amqp.Table{"f": amqp.Decimal{Scale: 2, Value: 31}}},
		"siblings": {siblings, amqp.Table{"present": 1}, amqp.Table{"flag": false}},
	}
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newDefinitionsFixture(t, b)
		ch := f.Channel(t)
		for name, c := range cases {
			f.Declare(t, name, testbed.Classic, nil)
			must(t, ch.QueueBind(name, "", "amq.headers", false, c.bound))
		}
		m := f.backUp(t)
		wantWholeBackup(t, m)

		target := b.ExpectVHost(t, testbed.UniqueName("target"))
		_, err := f.restoreDefinitions(t, m, target)
		must(t, err)
		for _, c := range cases {
			for _, headers := range []amqp.Table{c.other, c.matching} {
				target.Publish(t, "amq.headers", "", 1, func(int) amqp.Publishing {
					return amqp.Publishing{Headers: headers, Body: fmt.Append(nil, headers)}
				})
			}
		}
		for name, c := range cases {
			if depth := target.Depth(t, name); depth != 1 {
				t.Errorf("queue %s has %d messages, want 1", name, depth)
			} else if got := string(target.Drain(t, name, 1)[0].Body); got != fmt.Sprint(c.matching) {
				t.Errorf("queue %s got %s, want %v", name, got, c.matching)
			}
		}
		if again, err := f.restoreDefinitions(t, m, target); err != nil || again.Written > 0 {
			t.Errorf("a second restore gave %+v, %v, want nothing written", again, err)
		}

		forbidden := b.VHost(t)
		forbidden.Grant(t, testbed.Username, testbed.Permissions{Configure: ".*"})
		if refused, err := f.restoreDefinitions(t, m, forbidden); err == nil || refused.Written > 0 {
			t.Errorf("without permissions a restore gave %+v, %v, want it refused before a write", refused, err)
		}
	})
}

func TestArgumentsOfUnknownTypeAreNamed(t *testing.T) {
	t.Parallel()
	f := newDefinitionsFixture(t, testbed.Source(t))
	f.Declare(t, "orders", testbed.Classic, amqp.Table{"owner": []byte{0xff}})
	for _, exchange := range []string{"amq.headers", "amq.topic"} {
		must(t, f.Channel(t).QueueBind("orders", "", exchange, false, amqp.Table{"nested": amqp.Table{"k": nil}}))
	}

	m := f.backUp(t)
	if m.Status != manifest.Partial || len(m.Lacks) != 1 || m.Lacks[0].Code != reason.BindingUncertain {
		t.Fatalf("the backup is %s and lacks %v, want it partial for the headers binding alone", m.Status, m.Lacks)
	}
	wantWords(t, m.Lacks[0].Text, "amq.headers", `["nested"]`)
	wantWords(t, strings.Join(m.Notes, "\n"), `["owner"]`)
	result, err := f.restoreDefinitions(t, m, f.Broker.VHost(t))
	must(t, err)
	wantWords(t, strings.Join(result.Warnings, "\n"), `["nested"]`, `["owner"]`)
}

func TestUncertainBindingToAQueueThatIsLeftOutIsANote(t *testing.T) {
	t.Parallel()
	f := newDefinitionsFixture(t, testbed.Source(t))
	for _, name := range []string{"orders", "odd"} {
		f.Declare(t, name, testbed.Classic, nil)
	}
	f.Fill(t, "orders", 1)
	ch, nested := f.Channel(t), amqp.Table{"nested": amqp.Table{"k": nil}}
	must(t, ch.QueueBind("odd", "", "amq.headers", false, nested))
	if m := f.backUp(t); len(m.Lacks) != 1 || !strings.Contains(m.Lacks[0].Text, "excludes this queue") {
		t.Errorf("with the queue selected the backup lacks %v, want the binding and its remedy", m.Lacks)
	}

	for _, selection := range []config.Selection{{Exclude: []string{"odd"}}, {Include: []string{"orders"}}, {MinMessages: 1}} {
		selection.Vhosts = []string{f.Name}
		f.job.Source.Queues = selection
		m := f.backUp(t)
		wantWholeBackup(t, m)
		wantWords(t, strings.Join(m.Notes, "\n"), `"odd"`, `["nested"]`)
	}

	must(t, ch.ExchangeBind("amq.fanout", "", "amq.headers", false, nested))
	if m := f.backUp(t); len(m.Lacks) != 1 || !strings.Contains(m.Lacks[0].Text, "amq.fanout") {
		t.Errorf("the backup lacks %v, want only the binding to the exchange", m.Lacks)
	}
}

func TestWhatNoClientCanReadIsNamed(t *testing.T) {
	t.Parallel()
	node := testbed.PrivateBroker(t, testbed.Options{
		Program: testbed.RabbitMQ3,
		Plugins: []string{"rabbitmq_mqtt", "rabbitmq_recent_history_exchange"},
		Config:  []string{"mqtt.listeners.tcp.1 = " + testbed.Addr(testbed.FreePort(t))},
	})
	testbed.Eventually(t, func() error { // Plugins start one after another.
		return node.Call(t.Context(), http.MethodGet, "/health/checks/protocol-listener/mqtt", nil, nil)
	})
	f := newDefinitionsFixture(t, node.Broker)
	f.Exchange(t, "news", "x-recent-history")
	f.loginAs(f.User(t, testbed.FullAccess, "management"))

	m := f.backUp(t)
	wantWholeBackup(t, m)
	wantWords(t, strings.Join(m.Notes, "\n"), "retained messages", `exchange "news"`)
	result, err := f.restoreDefinitions(t, m, node.VHost(t))
	must(t, err)
	wantWords(t, strings.Join(result.Warnings, "\n"), "retained messages", `exchange "news"`)

	if warnings := newDefinitionsFixture(t, testbed.Source(t)).backUp(t).Notes; strings.Contains(fmt.Sprint(warnings), "MQTT") {
		t.Errorf("a broker without MQTT got the warnings %q", warnings)
	}
}

func TestQueueThatWasAwayDuringTheExportIsDefined(t *testing.T) {
	t.Parallel()
	for name, secondExport := range map[string]proxy.Fault{"read again": proxy.Pass, "unreadable": proxy.Unauthorized} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newDefinitionsFixture(t, testbed.Source(t))
			f.Declare(t, "orders", testbed.Classic, nil)
			front, ch := proxy.NewManagement(t, f.Broker.ManagementPort), f.Channel(t)
			f.job.Source.ManagementURL = front.URL()
			exported := false
			front.SetRule(func(_ int, request *http.Request) proxy.Fault {
				if request.URL.Path != "/api/definitions" {
					return proxy.Pass
				}
				if exported {
					return secondExport
				}
				if _, err := ch.QueueDelete("orders", false, false, false); err != nil {
					t.Error(err)
				}
				return proxy.Pass
			})
			declareAgain := sync.OnceFunc(func() {
				f.Declare(t, "orders", testbed.Classic, nil)
				f.Bind(t, "orders", "amq.topic", "eu.#")
				exported = true
			})
			f.store = hookedStore{Store: f.store, beforeCreate: func(_ context.Context, key string) error {
				if strings.Contains(key, "/definitions/") {
					declareAgain()
				}
				return nil
			}}

			m := f.backUp(t)
			stored := f.definitionsOf(t, m).Topology()
			if _, ok := stored.Queue(f.Name, "orders"); !ok {
				t.Error("the captured queue is not defined")
			}
			bound, saysSo := len(stored.BindingsFrom(f.Name, "amq.topic")) == 1, len(m.Lacks) == 1 && m.Lacks[0].Code == reason.DefinitionsMissing
			if bound != (secondExport == proxy.Pass) || bound == saysSo {
				t.Errorf("the binding is defined: %t; the backup lacks %v", bound, m.Lacks)
			}
		})
	}
}

func TestChangingTopologyLeavesTheDefinitionsWhole(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f := newDefinitionsFixture(t, b)
		f.Declare(t, "orders", testbed.Classic, nil)
		f.Bind(t, "orders", "amq.topic", "eu.#")
		f.job.Source.Queues.Include = []string{"orders"}
		ctx, stop := context.WithCancel(t.Context())
		var application sync.WaitGroup
		defer application.Wait()
		defer stop()
		ch := f.Channel(t)
		application.Go(func() {
			for i := 0; ctx.Err() == nil; i++ {
				name := fmt.Sprint("temporary-", i)
				_, err := ch.QueueDeclare(name, true, false, i%2 == 0, false, nil)
				if err == nil {
					err = ch.QueueBind(name, "", "amq.headers", false, amqp.Table{"n": i})
				}
				if err == nil {
					_, err = ch.QueueDelete(fmt.Sprint("temporary-", i-3), false, false, false)
				}
				if err != nil {
					t.Error(err)
					return
				}
			}
		})

		for _, tag := range []string{"administrator", "management", "administrator", "management"} {
			f.loginAs(f.User(t, testbed.FullAccess, tag))
			m := f.backUp(t)
			wantWholeBackup(t, m)
			if bindings := f.definitionsOf(t, m).Topology().BindingsFrom(f.Name, "amq.topic"); len(bindings) != 1 {
				t.Errorf("as %s the lasting bindings are %v, want one", tag, bindings)
			}
		}
	})
}
