package topology_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// outcomes has what is special about a file; any other must import whole. The
// names that start with "case" or "failing" are those of RabbitMQ's own import
// tests, in the folder that RABBITMQBACKUP_TEST_DEFINITIONS may name.
var outcomes = []outcome{
	{files: []string{"mirrored", "case1"}, reported: `removed ["ha-mode"`},
	{files: []string{"federated", "case10b"}, reported: `of component "federation-upstream" in vhost "/": it would connect`},
	{files: []string{"reserved", "case11"}, reported: `left out exchange "amq.`},
	{files: []string{"typed_otherwise", "case13a"}, refused: `type is "quorum" on the target, not "stream"`},
	{files: []string{"unknown_exchange", "failing_case12"}, refused: "which the target does not know"},
	{files: []string{"nameless_policy", "failing_case17"}, refused: `entry 1 of "policies" has no "name"`},
	{files: []string{"malformed", "failing_case20"}, refused: "not valid JSON at line"},
	{files: []string{"single_vhost", "failing_case21"}, refused: "--vhost", vhost: "given"},
}

type outcome struct {
	files             []string
	reported, refused string
	// vhost lets a refused file through.
	vhost string
}

const importLimit = 64 << 10

// These change users and global parameters, so they have a broker to themselves.
func TestWholeBroker(t *testing.T) {
	t.Parallel()
	b := testbed.PrivateBroker(t, testbed.Options{
		Config:  []string{fmt.Sprint("management.http.max_body_size = ", importLimit), "management.disable_stats = true"},
		Plugins: []string{"rabbitmq_event_exchange"},
	}).Broker
	identity := func() string {
		return fmt.Sprint(get(t, b, "cluster-name"), get(t, b, "global-parameters", "internal_cluster_id"))
	}
	before := identity()

	folders := []string{"testdata"}
	if folder := os.Getenv("RABBITMQBACKUP_TEST_DEFINITIONS"); folder != "" {
		folders = append(folders, folder)
	}
	for _, folder := range folders {
		files, err := filepath.Glob(filepath.Join(folder, "*.json"))
		if err != nil || len(files) == 0 {
			t.Fatalf("no definitions files in %s: %v", folder, err)
		}
		for _, file := range files {
			t.Run(filepath.Base(file), func(t *testing.T) { testFile(t, b, file) })
		}
	}
	if after := identity(); after != before {
		t.Errorf("the cluster was %s, and is now %s", before, after)
	}
	t.Run("the broker imports our export", func(t *testing.T) { testExportIsAccepted(t, b) })
	t.Run("past the import limit, with a dropped connection", func(t *testing.T) { testLargeImport(t, b) })
	t.Run("a shovel, with statistics off", func(t *testing.T) { testShovelIsRestored(t, b, b.ManagementURL()) })
	t.Run("a binding from a plugin's exchange", func(t *testing.T) { testEventBinding(t, b) })
}

func testFile(t *testing.T, b *testbed.Broker, path string) {
	var want outcome
	for _, o := range outcomes {
		if slices.Contains(o.files, strings.TrimSuffix(filepath.Base(path), ".json")) {
			want = o
		}
	}
	file, err := os.ReadFile(path)
	must(t, err)
	endpoint := connect(t, b, admin)
	// Several files set these limits, each otherwise.
	if exists(t, b, "parameters", "vhost-limits", "/", "limits") {
		b.API(t, http.MethodDelete, testbed.Path("parameters", "vhost-limits", "/", "limits"), nil, nil)
	}

	if want.refused != "" {
		before := brokersOwnExport(t, b)
		_, err := brokerio.Import(t.Context(), endpoint, file, "", defaults(), event.Observer{})
		mentions(t, err, want.refused)
		if asJSON(t, before) != asJSON(t, brokersOwnExport(t, b)) {
			t.Error("a refused file changed the target")
		}
		if want.vhost == "" {
			return
		}
	}
	result, err := brokerio.Import(t.Context(), endpoint, file, want.vhost, defaults(), event.Observer{})
	must(t, err)
	diff := text(t, result.Diff)
	mentions(t, diff, want.reported)

	found := brokersOwnExport(t, b)
	for section, objects := range sectionsOf(t, file) {
		for _, object := range objects {
			name, _ := object["name"].(string)
			if section == "queues" && object["durable"] == false && b.AtLeast(4, 3) {
				mentions(t, diff, "made durable")
				object["durable"] = true
			}
			if strings.HasPrefix(name, "amq.") || object["component"] == "federation-upstream" || strings.Contains(name, "cluster_") {
				mentions(t, diff, fmt.Sprintf("%q", name))
			} else if !slices.ContainsFunc(found[section], func(other map[string]any) bool { return describes(object, other, want.vhost) }) {
				t.Errorf("the target's %s lack %v", section, object)
			}
		}
	}
}

func describes(wanted, found map[string]any, vhost string) bool {
	fields := []string{
		"name", "user", "component", "source", "destination", "routing_key", "exchange", "pattern", "priority",
		"value", "configure", "write", "read", "durable", "auto_delete",
	}
	return (vhost == "" || found["vhost"] == vhost) && cmp.Or(wanted["vhost"], found["vhost"]) == found["vhost"] &&
		!slices.ContainsFunc(fields, func(f string) bool { return wanted[f] != nil && fmt.Sprint(wanted[f]) != fmt.Sprint(found[f]) })
}

func sectionsOf(t *testing.T, file []byte) map[string][]map[string]any {
	t.Helper()
	var top map[string]json.RawMessage
	must(t, json.Unmarshal(file, &top))
	sections := map[string][]map[string]any{}
	for name, raw := range top {
		var objects []map[string]any
		if json.Unmarshal(raw, &objects) == nil {
			sections[name] = objects
		}
	}
	return sections
}

func brokersOwnExport(t *testing.T, b *testbed.Broker) map[string][]map[string]any {
	t.Helper()
	var export json.RawMessage
	b.API(t, http.MethodGet, "/definitions", nil, &export)
	return sectionsOf(t, export)
}

func testExportIsAccepted(t *testing.T, b *testbed.Broker) {
	// The broker's own export of such a binding is refused by its own import.
	ch := b.VHost(t).Channel(t)
	serverNamed, err := ch.QueueDeclare("", true, false, false, false, nil)
	must(t, err)
	must(t, ch.QueueBind(serverNamed.Name, "", "amq.fanout", false, nil))
	// An import sets limits before queues, so a vhost above its own cannot be imported.
	b.API(t, http.MethodDelete, testbed.Path("vhost-limits", "shop", "max-queues"), nil, nil)

	export, err := brokerio.Export(t.Context(), connect(t, b, admin), nil, event.Observer{})
	must(t, err)
	omits(t, string(export), "internal_cluster_id", `"destination": "amq.gen`)
	b.API(t, http.MethodDelete, testbed.Path("vhosts", "shop"), nil, nil)
	b.API(t, http.MethodDelete, testbed.Path("users", "clerk"), nil, nil)

	b.API(t, http.MethodPost, "/definitions", json.RawMessage(export), nil)
	mentions(t, get(t, b, "vhosts", "shop"), "default_queue_type:quorum", "description:The shop")
	mentions(t, get(t, b, "queues", "shop", "orders"), "type:quorum", "operator_policy:cap")
	connection, err := connect(t, b, testbed.User{Name: "clerk", Password: "in-the-clear"}).Dial(t.Context(), "shop")
	must(t, err)
	connection.Close()
}

// interceptImports returns a management API that lets intercept answer each import.
func interceptImports(t *testing.T, b *testbed.Broker, intercept func(n int64, w http.ResponseWriter, forward func(http.ResponseWriter))) string {
	t.Helper()
	address, err := url.Parse(b.ManagementURL())
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(address)
	var imports atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method != http.MethodPost {
			proxy.ServeHTTP(w, r)
			return
		}
		intercept(imports.Add(1), w, func(w http.ResponseWriter) { proxy.ServeHTTP(w, r) })
	}))
	t.Cleanup(server.Close)
	return server.URL
}

func testLargeImport(t *testing.T, b *testbed.Broker) {
	const count = 12
	padding := strings.Repeat("x", importLimit/count)
	file := fmt.Sprintf(`{"bindings": [%s], "queues": [%s], "exchanges": [%s]}`,
		repeat(count, `{"source": "x%[1]d", "destination": "q%[1]d", "destination_type": "queue"}`),
		repeat(count, `{"name": "q%d", "arguments": {"padding": "`+padding+`"}}`),
		repeat(count, `{"name": "x%d", "type": "fanout", "arguments": {"padding": "`+padding+`"}}`))

	var dropped atomic.Bool
	flaky := interceptImports(t, b, func(_ int64, w http.ResponseWriter, forward func(http.ResponseWriter)) {
		if dropped.Load() {
			forward(w)
			return
		}
		answer := httptest.NewRecorder()
		forward(answer)
		if answer.Code == http.StatusNoContent {
			dropped.Store(true)
			panic(http.ErrAbortHandler)
		}
		w.WriteHeader(answer.Code)
	})
	v := b.ExpectVHost(t, "large")
	_, err := brokerio.Import(t.Context(), connectVia(t, flaky, b, admin, admin), []byte(file), v.Name, config.Default().Restore, event.Observer{})
	must(t, err)

	found := v.Definitions(t)
	for _, section := range []string{"exchanges", "queues", "bindings"} {
		if objects, _ := found[section].([]any); len(objects) != count {
			t.Errorf("the target has %d %s, want %d", len(objects), section, count)
		}
	}
	if !dropped.Load() {
		t.Error("no connection was dropped")
	}
}

func TestFullExportWhileVhostsComeAndGo(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "stays", testbed.Classic, nil)
		monitor := v.User(t, testbed.FullAccess, "monitoring")
		passing := b.ExpectVHost(t, testbed.UniqueName("passing"))
		churned := make(chan error)
		go func() {
			err := b.CreateVHost(t.Context(), passing.Name)
			churned <- cmp.Or(err, b.Call(t.Context(), http.MethodDelete, testbed.Path("vhosts", passing.Name), nil, nil))
		}()
		for _, user := range []testbed.User{admin, monitor} {
			export, err := brokerio.Export(t.Context(), connect(t, b, user), nil, event.Observer{})
			if err != nil {
				t.Error(err)
			}
			mentions(t, string(export), `"stays"`)
		}
		must(t, <-churned)
	})
}

func TestHandWrittenFile(t *testing.T) {
	t.Parallel()
	b := testbed.Target(t)
	v, user := b.ExpectVHost(t, testbed.UniqueName("hand")), testbed.UniqueName("hand")
	b.DeleteAfter(t, testbed.Path("users", user))
	file := "\ufeff" + strings.NewReplacer("\n", "\r\n", "USER", user, "VHOST", v.Name).Replace(`{
		"vhosts": [{"name": "VHOST", "description": "", "tracing": false}],
		"users": [{"name": "USER", "password_hash": "...", "tags": "management"}],
		"permissions": [{"user": "USER", "vhost": "VHOST", "conf": "^a", "write": ".*", "read": ".*"}],
		"exchanges": [{"vhost": "VHOST", "name": "amq.direct", "type": "direct"}],
		"queus": [{"vhost": "VHOST", "name": "misspelt"}],
		"policies": [{"vhost": "VHOST", "name": "p", "pattern": ".*", "apply_to": "queues", "definition": {"max-length": 5}}]
	}`)

	_, err := importInto(t, v, file, defaults())
	mentions(t, err, "password_hash that is not base64")
	if exists(t, b, "vhosts", v.Name) {
		t.Fatal("a refused file created its vhost")
	}

	result := mustImport(t, v, strings.Replace(file, `"password_hash": "..."`, `"password": "secret"`, 1), defaults())
	mentions(t, result.Warnings, `list "queus"`)
	mentions(t, get(t, b, "permissions", v.Name, user), "configure:^a")
	mentions(t, get(t, b, "policies", v.Name, "p"), "apply-to:queues")
	mentions(t, get(t, b, "users", user), "tags:[management]")

	_, err = brokerio.Import(t.Context(), connect(t, b, admin), []byte(file), "elsewhere", defaults(), event.Observer{})
	mentions(t, err, "--vhost does not apply", "vhost_mapping")
}
