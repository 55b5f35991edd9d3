package topology_test

import (
	"errors"
	"fmt"
	"net/http"
	"os"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// backupHash is of no password that a test logs in with.
const backupHash = "AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB"

func userJSON(name string) string {
	return fmt.Sprintf(`{"name": %q, "password_hash": %q, "hashing_algorithm": "rabbit_password_hashing_sha256"}`, name, backupHash)
}

func permissionJSON(name, pattern string) string {
	return fmt.Sprintf(`{"user": %q, "configure": %q, "write": %[2]q, "read": %[2]q}`, name, pattern)
}

func TestLoginsKeepTheirPasswordsAndEnterNewVhosts(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		manager, publisher := b.User(t, "administrator"), b.User(t)
		endpoint := connectVia(t, b.ManagementURL(), b, manager, publisher)
		settings := defaults()
		settings.OverwriteUsers = true
		// A run that was killed at once leaves a vhost with its creator's permission alone.
		for _, halfCreated := range []bool{false, true} {
			v := b.ExpectVHost(t, testbed.UniqueName("new"))
			if halfCreated {
				must(t, endpoint.Management.Put(t.Context(), testbed.Path("vhosts", v.Name), struct{}{}))
			}
			doc := parse(t, v.Name, fmt.Sprintf(`{"users": [%s, %s], "permissions": [%s], "queues": [{"name": "q"}]}`,
				userJSON(manager.Name), userJSON(publisher.Name), permissionJSON(publisher.Name, "^nothing$")))
			for run := range 2 {
				plan, err := brokerio.NewPlan(t.Context(), endpoint, topology.Prepare(doc, recorded(v.Name, "q"), settings), settings)
				must(t, err)
				result, err := brokerio.Apply(t.Context(), endpoint, plan, nil, event.Observer{})
				must(t, err)
				if run == 0 {
					mentions(t, text(t, plan.Diff), fmt.Sprintf("+ create permission of %q", publisher.Name), "narrow it again")
				} else if result.Written > 0 {
					t.Errorf("a second run wrote:\n%s", text(t, plan.Diff))
				}
				omits(t, asJSON(t, result), backupHash)
			}
			mentions(t, get(t, b, "permissions", v.Name, publisher.Name), "write:.*")
			connection, err := endpoint.Dial(t.Context(), v.Name)
			must(t, err)
			connection.Close()
		}
	})
}

func TestExistingUsersAndTheSnapshot(t *testing.T) {
	t.Parallel()
	b := testbed.Target(t)
	v := b.VHost(t)
	v.Declare(t, "earlier", testbed.Classic, nil)
	member, outsider, bystander := v.User(t, testbed.FullAccess), b.User(t), v.User(t, testbed.FullAccess)
	hashOf := func(user testbed.User) string { return fmt.Sprint(get(t, b, "users", user.Name)["password_hash"]) }
	original := hashOf(member)
	file := fmt.Sprintf(`{"users": [%s, %s], "permissions": [%s, %s], "queues": [{"name": "q"}]}`,
		userJSON(member.Name), userJSON(outsider.Name), permissionJSON(member.Name, "^q$"), permissionJSON(outsider.Name, ".*"))
	settings := defaults()
	settings.RollbackPath = t.TempDir()
	snapshotOf := func(result *topology.Result) string {
		snapshot, err := os.ReadFile(result.Rollback)
		must(t, err)
		return string(snapshot)
	}

	kept := mustImport(t, v, file, settings)
	mentions(t, text(t, kept.Diff), "password differs", "overwrite_users")
	mentions(t, get(t, b, "permissions", v.Name, member.Name), "write:.*")
	if hashOf(member) != original || exists(t, b, "permissions", v.Name, outsider.Name) {
		t.Error("an existing user's password or permissions changed")
	}
	mentions(t, snapshotOf(kept), `"earlier"`)
	omits(t, snapshotOf(kept), "password_hash", `"name":"q"`)

	settings.OverwriteUsers = true
	overwritten := mustImport(t, v, file, settings)
	mentions(t, hashOf(member), backupHash)
	mentions(t, get(t, b, "permissions", v.Name, member.Name), "write:^q$")
	omits(t, snapshotOf(overwritten), hashOf(bystander))
	omits(t, asJSON(t, overwritten), original, backupHash)

	settings.RollbackPath = ""
	mustImport(t, v, snapshotOf(overwritten), settings)
	mentions(t, hashOf(member), original)
	mentions(t, get(t, b, "permissions", v.Name, member.Name), "write:.*")
}

func TestNothingIsWrittenWithoutTheSnapshot(t *testing.T) {
	t.Parallel()
	v := testbed.Target(t).VHost(t)
	prepared := topology.Prepare(parse(t, v.Name, `{"queues": [{"name": "q"}]}`), nil, defaults())
	endpoint := connect(t, v.Broker, admin)
	plan, err := brokerio.NewPlan(t.Context(), endpoint, prepared, defaults())
	must(t, err)
	readOnly := errors.New("storage is read-only")
	_, err = brokerio.Apply(t.Context(), endpoint, plan, func([]byte) (string, error) { return "", readOnly }, event.Observer{})
	if !errors.Is(err, readOnly) || exists(t, v.Broker, "queues", v.Name, "q") {
		t.Errorf("got %v; want the storage's error, and no queue", err)
	}
}

func TestUserWithOnlyTheManagementTag(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		source, target := b.VHost(t), b.VHost(t)
		source.Import(t, `{
			"exchanges": [{"name": "a/b c", "type": "topic", "durable": true, "auto_delete": false},
				{"name": "inner", "type": "headers", "durable": true, "auto_delete": false, "internal": true}],
			"queues": [{"name": "q?#%", "durable": true, "auto_delete": false, "arguments": {"x-max-length": 7}}],
			"bindings": [{"source": "a/b c", "destination": "inner", "destination_type": "exchange", "routing_key": "#"},
				{"source": "inner", "destination": "q?#%", "destination_type": "queue", "routing_key": "", "arguments": {"k": 1}}]}`)
		source.Policy(t, "ttl", "^later", map[string]any{"message-ttl": 60000})
		source.OperatorPolicy(t, "plan", ".*", map[string]any{"max-length": 100})
		b.API(t, http.MethodPut, testbed.Path("vhost-limits", source.Name, "max-queues"), map[string]any{"value": 30}, nil)
		ch := source.Channel(t)
		_, err := ch.QueueDeclare("exclusive", false, false, true, false, nil)
		must(t, err)
		must(t, ch.QueueBind("exclusive", "", "amq.fanout", false, nil))

		export, notes, err := connect(t, b, source.User(t, testbed.FullAccess, "management")).Management.ExportDefinitions(t.Context(), nil)
		must(t, err)
		mentions(t, notes, "administrator tag")
		omits(t, string(export), "exclusive", target.Name)

		tenant, settings := connect(t, b, target.User(t, testbed.FullAccess, "management")), defaults()
		_, err = brokerio.Import(t.Context(), tenant, export, "", settings, event.Observer{})
		mentions(t, err, "has no permissions on it", "vhost_mapping")
		_, _, err = tenant.Management.ExportDefinitions(t.Context(), []string{source.Name})
		mentions(t, err, "found no vhost")

		settings.VhostMapping = map[string]string{source.Name: target.Name}
		result, err := brokerio.Import(t.Context(), tenant, export, "", settings, event.Observer{})
		must(t, err)
		mentions(t, text(t, result.Diff), `left out policy "ttl"`, `left out operator policy "plan"`, `left out parameter "limits"`, "policymaker")
		mentions(t, target.Definitions(t), "name:a/b c", "x-max-length:7", "destination:inner", "arguments:map[k:1]")
		// Some releases leave internal exchanges out of their export.
		mentions(t, get(t, b, "exchanges", target.Name, "inner"), "internal:true")

		policymaker := connect(t, b, target.User(t, testbed.FullAccess, "policymaker"))
		_, err = brokerio.Import(t.Context(), policymaker, export, "", settings, event.Observer{})
		must(t, err)
		mentions(t, get(t, b, "policies", target.Name, "ttl"), "message-ttl:60000")
	})
}

func TestPlainPasswordIsComparedWithTheTargetsHash(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v, user := b.VHost(t), b.User(t)
		withPassword := func(password string) string {
			return text(t, mustImport(t, v, fmt.Sprintf(`{"users": [{"name": %q, "password": %q}]}`, user.Name, password), defaults()).Diff)
		}
		mentions(t, withPassword(user.Password), "already there user")
		mentions(t, withPassword(user.Password+"x"), "password differs")
	})
}

func TestUserLimitThatIsNotANumberIsRefusedInThePlan(t *testing.T) {
	t.Parallel()
	b := testbed.Target(t)
	v, user := b.ExpectVHost(t, testbed.UniqueName("limited")), testbed.UniqueName("limited")
	_, err := importInto(t, v, fmt.Sprintf(`{"queues": [{"name": "q"}],
		"users": [{"name": %q, "password": "hunter2", "limits": {"max-connections": "10"}}]}`, user), defaults())
	mentions(t, err, `"max-connections" that is not a whole number`)
	if exists(t, b, "vhosts", v.Name) || exists(t, b, "users", user) {
		t.Error("a refused file changed the target")
	}
}
