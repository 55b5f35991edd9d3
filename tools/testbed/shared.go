package testbed

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"
)

// A role is one of the shared brokers.
type role struct {
	name    string
	program Program
}

var (
	sourceRole = role{"source", RabbitMQ4}
	targetRole = role{"target", RabbitMQ4}
	legacyRole = role{"legacy", RabbitMQ3}
	// releaseRoles has a broker of each release, newest first.
	releaseRoles = []role{sourceRole, {"4.1", RabbitMQ41}, legacyRole, {"3.12", RabbitMQ312}, {"3.10", RabbitMQ310}}
)

// The servers that this process starts when a test first asks for them.
var (
	sharedBrokers = lazyBrokers(append([]role{targetRole}, releaseRoles...))
	sharedMinIO   = &lazy[*ObjectStore]{start: StartMinIO}
	sharedAzurite = &lazy[*ObjectStore]{start: startAzurite}
)

type lazy[T io.Closer] struct {
	start   func(context.Context) (T, error)
	once    sync.Once
	server  T
	err     error
	running bool
}

func lazyBrokers(roles []role) map[string]*lazy[*Node] {
	brokers := map[string]*lazy[*Node]{}
	for _, role := range roles {
		brokers[role.name] = &lazy[*Node]{start: role.start}
	}
	return brokers
}

func (r role) start(ctx context.Context) (*Node, error) {
	size := 1
	if r == sourceRole && peerRelease != (Program{}) {
		size = clusterSize
	}
	cluster, err := StartCluster(ctx, size, Options{Program: r.program})
	if err != nil {
		return nil, err
	}
	return cluster.Nodes[0], nil
}

func (l *lazy[T]) get(ctx context.Context) (T, error) {
	l.once.Do(func() {
		l.server, l.err = l.start(ctx)
		l.running = l.err == nil
	})
	return l.server, l.err
}

func (l *lazy[T]) must(tb testing.TB) T {
	tb.Helper()
	server, err := l.get(tb.Context())
	check(tb, err)
	return server
}

func (l *lazy[T]) stop() error {
	if !l.running {
		return nil
	}
	return l.server.Close()
}

// Source returns the shared RabbitMQ 4 broker. Other tests use it at the same time, so a test
// must keep to its own vhosts and users.
func Source(tb testing.TB) *Broker {
	tb.Helper()
	return sharedBroker(tb, sourceRole)
}

// Target returns a second shared RabbitMQ 4 broker, unconnected with [Source].
func Target(tb testing.TB) *Broker {
	tb.Helper()
	return sharedBroker(tb, targetRole)
}

// Legacy returns the shared RabbitMQ 3.13 broker.
func Legacy(tb testing.TB) *Broker {
	tb.Helper()
	return sharedBroker(tb, legacyRole)
}

// EachVersion runs test on [Source] and on [Legacy], as parallel subtests named by version.
func EachVersion(t *testing.T, test func(*testing.T, *Broker)) {
	t.Helper()
	runOn(t, []role{sourceRole, legacyRole}, test)
}

// EveryVersion is [EachVersion] on a shared broker of every pinned release, from 3.10 on.
func EveryVersion(t *testing.T, test func(*testing.T, *Broker)) {
	t.Helper()
	runOn(t, releaseRoles, test)
}

func runOn(t *testing.T, roles []role, test func(*testing.T, *Broker)) {
	t.Helper()
	for _, role := range roles {
		t.Run(role.program.Version, func(t *testing.T) {
			t.Parallel()
			test(t, sharedBroker(t, role))
		})
	}
}

func sharedBroker(tb testing.TB, role role) *Broker {
	tb.Helper()
	path := os.Getenv(EnvState)
	if path == "" {
		return sharedBrokers[role.name].must(tb).Broker
	}
	state, err := os.ReadFile(path)
	if err != nil {
		tb.Fatalf("%v: unset %s to let the tests start brokers of their own", err, EnvState)
	}
	var brokers map[string]*Broker
	check(tb, json.Unmarshal(state, &brokers))
	broker := brokers[role.name]
	if broker == nil || broker.Version != role.program.Version {
		tb.Fatalf("%s describes no shared broker of version %s: start the shared brokers again with the same %s as the tests",
			path, role.program.Version, EnvBroker)
	}
	return broker
}

// Main runs a package's tests and then stops the shared servers that they started:
//
//	func TestMain(m *testing.M) { testbed.Main(m) }
func Main(m interface{ Run() int }) {
	code := m.Run()
	if err := StopShared(); err != nil {
		fmt.Fprintln(os.Stderr, "testbed:", err)
		code = max(code, 1)
	}
	os.Exit(code)
}

// Share starts all the shared brokers and describes them to state. Other processes use them when
// [EnvState] names that file. The caller must call [StopShared], also after an error.
func Share(ctx context.Context, state io.Writer) error {
	group, ctx := errgroup.WithContext(ctx)
	for _, node := range sharedBrokers {
		group.Go(func() error {
			_, err := node.get(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	brokers := map[string]*Broker{}
	for name, node := range sharedBrokers {
		brokers[name] = node.server.Broker
	}
	return json.NewEncoder(state).Encode(brokers)
}

// StopShared stops the shared servers that this process started.
func StopShared() error {
	errs := []error{sharedMinIO.stop(), sharedAzurite.stop()}
	for _, node := range sharedBrokers {
		errs = append(errs, node.stop())
	}
	return errors.Join(errs...)
}
