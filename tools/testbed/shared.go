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

// The roles of the shared brokers.
const (
	sourceRole = "source"
	targetRole = "target"
	legacyRole = "legacy"
)

// shared holds the brokers that this process started because nobody offered it any.
var shared = map[string]*lazyBroker{
	sourceRole: {program: RabbitMQ4},
	targetRole: {program: RabbitMQ4},
	legacyRole: {program: RabbitMQ3},
}

type lazyBroker struct {
	program Program
	once    sync.Once
	node    *Node
	err     error
}

func (l *lazyBroker) get(ctx context.Context) (*Broker, error) {
	l.once.Do(func() { l.node, l.err = StartBroker(ctx, Options{Program: l.program}) })
	if l.err != nil {
		return nil, l.err
	}
	return l.node.Broker, nil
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
	for _, role := range []string{sourceRole, legacyRole} {
		t.Run(shared[role].program.Version, func(t *testing.T) {
			t.Parallel()
			test(t, sharedBroker(t, role))
		})
	}
}

func sharedBroker(tb testing.TB, role string) *Broker {
	tb.Helper()
	path := os.Getenv(EnvState)
	if path == "" {
		broker, err := shared[role].get(tb.Context())
		check(tb, err)
		return broker
	}
	state, err := os.ReadFile(path)
	if err != nil {
		tb.Fatalf("%v: unset %s to let the tests start brokers of their own", err, EnvState)
	}
	var brokers map[string]*Broker
	check(tb, json.Unmarshal(state, &brokers))
	return brokers[role]
}

// Main runs a package's tests and then stops the shared brokers that they started:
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
	for _, lazy := range shared {
		group.Go(func() error {
			_, err := lazy.get(ctx)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	brokers := map[string]*Broker{}
	for role, lazy := range shared {
		brokers[role] = lazy.node.Broker
	}
	return json.NewEncoder(state).Encode(brokers)
}

// StopShared stops the shared brokers that this process started.
func StopShared() error {
	var errs []error
	for _, lazy := range shared {
		if lazy.node != nil {
			errs = append(errs, lazy.node.Close())
		}
	}
	return errors.Join(errs...)
}
