package testbed

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// A VHost is a test's own part of a broker. Its helpers connect afresh each time, so they work
// across restarts and leave no connection for the product to see.
type VHost struct {
	Broker *Broker
	Name   string
}

// UniqueName returns prefix with a random suffix, for things that all vhosts share.
func UniqueName(prefix string) string { return prefix + "-" + strings.ToLower(rand.Text()[:10]) }

// VHost creates an empty vhost, and deletes it after the test.
func (b *Broker) VHost(tb testing.TB) *VHost {
	tb.Helper()
	return b.NamedVHost(tb, UniqueName("test"))
}

// NamedVHost is [Broker.VHost] with a given name, such as that of a vhost on another broker.
func (b *Broker) NamedVHost(tb testing.TB, name string) *VHost {
	tb.Helper()
	v := b.ExpectVHost(tb, name)
	check(tb, b.CreateVHost(tb.Context(), name))
	return v
}

// ExpectVHost is for a vhost that the product will create. It only deletes it after the test.
func (b *Broker) ExpectVHost(tb testing.TB, name string) *VHost {
	tb.Helper()
	b.DeleteAfter(tb, Path("vhosts", name))
	return &VHost{Broker: b, Name: name}
}

// DeleteAfter deletes the object at a management path when the test ends. The object may have
// gone by then, and so may the broker.
func (b *Broker) DeleteAfter(tb testing.TB, path string) {
	tb.Helper()
	tb.Cleanup(func() {
		ctx, cancel := context.WithTimeout(context.Background(), Patience/4)
		defer cancel()
		err := b.Call(ctx, http.MethodDelete, path, nil, nil)
		if refusal, ok := errors.AsType[*StatusError](err); err != nil && (!ok || refusal.Status != http.StatusNotFound) {
			tb.Logf("clean up: %v", err)
		}
	})
}

// URL returns the administrator's AMQP URL for the vhost.
func (v *VHost) URL() string { return v.Broker.AMQPURL(v.Name) }

// URLVia is [VHost.URL] through another loopback port, such as a proxy's.
func (v *VHost) URLVia(port int) string { return URL("amqp", Username, Password, port, v.Name) }

// URLFor is [VHost.URL] for another user.
func (v *VHost) URLFor(user User) string {
	return URL("amqp", user.Name, user.Password, v.Broker.AMQPPort, v.Name)
}

// Channel opens a channel on a connection of its own, which is closed after the test.
func (v *VHost) Channel(tb testing.TB) *amqp.Channel {
	tb.Helper()
	conn, err := v.Broker.Dial(v.Name)
	check(tb, err)
	tb.Cleanup(func() { hangUp(conn) })
	ch, err := conn.Channel()
	check(tb, err)
	return ch
}

// Policy sets a policy on the queues whose names match pattern.
func (v *VHost) Policy(tb testing.TB, name, pattern string, definition map[string]any) {
	tb.Helper()
	v.Broker.API(tb, http.MethodPut, Path("policies", v.Name, name), queuePolicy(pattern, definition), nil)
}

// OperatorPolicy sets an operator policy on the queues whose names match pattern.
func (v *VHost) OperatorPolicy(tb testing.TB, name, pattern string, definition map[string]any) {
	tb.Helper()
	v.Broker.API(tb, http.MethodPut, Path("operator-policies", v.Name, name), queuePolicy(pattern, definition), nil)
}

func queuePolicy(pattern string, definition map[string]any) map[string]any {
	return map[string]any{"pattern": pattern, "definition": definition, "apply-to": "queues"}
}

// Definitions returns the broker's export of the vhost.
func (v *VHost) Definitions(tb testing.TB) map[string]any {
	tb.Helper()
	var definitions map[string]any
	v.Broker.API(tb, http.MethodGet, Path("definitions", v.Name), nil, &definitions)
	return definitions
}

// Import posts a JSON document of definitions to the vhost.
func (v *VHost) Import(tb testing.TB, definitions string) {
	tb.Helper()
	v.Broker.API(tb, http.MethodPost, Path("definitions", v.Name), json.RawMessage(definitions), nil)
}

// A User is a login that lasts as long as a test.
type User struct{ Name, Password string }

// Permissions are the patterns of the names that a user may configure, write to and read from.
type Permissions struct {
	Configure string `json:"configure"`
	Write     string `json:"write"`
	Read      string `json:"read"`
}

// FullAccess permits everything in a vhost.
var FullAccess = Permissions{Configure: ".*", Write: ".*", Read: ".*"}

// User creates a user who has the given tags and no permissions.
func (b *Broker) User(tb testing.TB, tags ...string) User {
	tb.Helper()
	user := User{Name: UniqueName("user"), Password: UniqueName("pw")}
	path := Path("users", user.Name)
	b.DeleteAfter(tb, path)
	b.API(tb, http.MethodPut, path, map[string]string{"password": user.Password, "tags": strings.Join(tags, ",")}, nil)
	return user
}

// User creates a user who has the given tags, and permissions in this vhost alone.
func (v *VHost) User(tb testing.TB, permissions Permissions, tags ...string) User {
	tb.Helper()
	user := v.Broker.User(tb, tags...)
	v.Grant(tb, user.Name, permissions)
	return user
}

// Grant sets a user's permissions in the vhost.
func (v *VHost) Grant(tb testing.TB, username string, permissions Permissions) {
	tb.Helper()
	v.Broker.API(tb, http.MethodPut, Path("permissions", v.Name, username), permissions, nil)
}
