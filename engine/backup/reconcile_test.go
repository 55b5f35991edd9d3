package backup_test

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// estate is two vhosts behind a proxy to the management API.
type estate struct {
	*fixture

	api    *proxy.Management
	depths map[string]int
}

// newEstate draws its depths from the seed. An administrator's job names the
// vhosts; the other user's finds them.
func newEstate(t *testing.T, seed uint64, administrator bool) *estate {
	t.Helper()
	e := &estate{fixture: newFixture(t, testbed.Source(t)), depths: map[string]int{}}
	other, random := e.Broker.VHost(t), rand.New(rand.NewPCG(seed, 0))
	for _, q := range []struct {
		vhost           *testbed.VHost
		name, queueType string
		args            amqp.Table
	}{
		{e.VHost, "orders", testbed.Classic, nil},
		{e.VHost, "payments", testbed.Quorum, amqp.Table{"x-delivery-limit": 10_000}},
		{other, "mail", testbed.Classic, nil},
	} {
		q.vhost.Declare(t, q.name, q.queueType, q.args)
		e.depths[q.name] = 1 + random.IntN(150)
		q.vhost.Fill(t, q.name, e.depths[q.name])
		q.vhost.Exchange(t, "to-"+q.name, "topic")
		q.vhost.Bind(t, q.name, "to-"+q.name, "key-of-"+q.name)
		q.vhost.Policy(t, "policy-of-"+q.name, "^"+q.name+"$", map[string]any{"max-length": 100_000})
	}
	e.job.Source.Queues.Vhosts = []string{e.Name, other.Name}
	if !administrator {
		user := e.User(t, testbed.FullAccess, "management")
		other.Grant(t, user.Name, testbed.FullAccess)
		e.loginAs(user)
		e.job.Source.Queues = config.Selection{}
	}
	e.api = proxy.NewManagement(t, e.Broker.ManagementPort)
	e.job.Source.ManagementURL, e.job.Backup.IncludeDefinitions, e.outageTimeout = e.api.URL(), true, time.Second
	return e
}

// wantNoFalseComplete accepts a failure and a partial backup, and reports whether the backup was complete.
func (e *estate) wantNoFalseComplete(t *testing.T, when string) bool {
	t.Helper()
	e.store = memory.New() // With no earlier backup to copy from, every run reads the quorum queue.
	result, err := e.try(t.Context())
	if err != nil || result.Manifest.Status != manifest.Complete {
		return false
	}
	definitions, err := e.open(t, result.Manifest.BackupID).Definitions(t.Context())
	must(t, err)
	for name, depth := range e.depths {
		if !slices.ContainsFunc(result.Manifest.Queues, func(q manifest.Queue) bool { return q.Name == name && q.MessageCount == int64(depth) }) {
			t.Errorf("%s, a complete backup lacks messages of %q: %+v", when, name, result.Manifest.Queues)
		}
		for _, prefix := range []string{"", "to-", "key-of-", "policy-of-"} {
			if !strings.Contains(string(definitions), `"`+prefix+name+`"`) {
				t.Errorf("%s, a complete backup's definitions lack %q", when, prefix+name)
			}
		}
	}
	return true
}

func TestNoWrongAnswerOfTheManagementAPIGivesAShortCompleteBackup(t *testing.T) {
	t.Parallel()
	for i, fault := range proxy.Faults() {
		// An answer that could be believed is tried on both users. The others are errors for either, so they take turns.
		users := []bool{i%2 == 0}
		if fault == proxy.BrokerNotFound || fault == proxy.EmptyList {
			users = []bool{false, true}
		}
		for _, administrator := range users {
			t.Run(fmt.Sprint(fault, ", administrator ", administrator), func(t *testing.T) {
				t.Parallel()
				e := newEstate(t, uint64(i), administrator)
				if !e.wantNoFalseComplete(t, "with no fault") {
					t.Fatalf("the backup is not complete with no fault:\n%s", e.log.String())
				}
				for n := range e.api.Requests() {
					e.api.SetRule(func(this int, _ *http.Request) proxy.Fault {
						if this == n {
							return fault
						}
						return proxy.Pass
					})
					e.wantNoFalseComplete(t, fmt.Sprint("with a fault in request ", n))
				}
				e.DrainInOrder(t, "payments", e.depths["payments"])
			})
		}
	}
}

func TestNoPathThatAlwaysAnswersWronglyGivesAShortCompleteBackup(t *testing.T) {
	t.Parallel()
	for i, fault := range []proxy.Fault{proxy.BrokerNotFound, proxy.Unauthorized, proxy.EmptyList} {
		t.Run(string(fault), func(t *testing.T) {
			t.Parallel()
			e, paths := newEstate(t, uint64(i), false), map[string]bool{}
			e.api.SetRule(func(_ int, request *http.Request) proxy.Fault {
				paths[request.URL.Path] = true
				return proxy.Pass
			})
			e.backUp(t)
			for path := range paths {
				e.api.SetRule(func(_ int, request *http.Request) proxy.Fault {
					if request.URL.Path == path {
						return fault
					}
					return proxy.Pass
				})
				e.wantNoFalseComplete(t, "with a fault in "+path)
			}
		})
	}
}

func TestAVhostThatAnswersNotFoundIsBelievedDeletedOnlyIfAMQPAgrees(t *testing.T) {
	t.Parallel()
	e := newEstate(t, 1, false)
	e.api.SetRule(func(_ int, request *http.Request) proxy.Fault {
		if strings.Contains(request.URL.Path, e.Name) {
			return proxy.BrokerNotFound
		}
		return proxy.Pass
	})
	e.job.Backup.IncludeDefinitions = false
	m := e.backUp(t)
	if m.Status != manifest.Partial || len(m.UnreadVhosts) != 1 || m.UnreadVhosts[0].Name != e.Name {
		t.Errorf("the backup is %s without %+v", m.Status, m.UnreadVhosts)
	}
	e.job.Source.Queues.Vhosts = []string{e.Name}
	_, err := e.try(t.Context())
	wantWords(t, fmt.Sprint(err), e.Name, "set_permissions")
}

func TestAVhostThatIsDeletedDuringTheBackupLeavesItComplete(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		f, other := withSecondVhost(t, b)
		f.onEvent = func(e event.Event) {
			if e.Kind == event.QueueFinished && e.Queue == "troubled" {
				b.API(t, http.MethodDelete, testbed.Path("vhosts", other.Name), nil, nil)
			}
		}
		if m := f.backUp(t); m.Status != manifest.Complete || m.TotalMessages != 6 {
			t.Errorf("the backup is %s with %d messages: %v", m.Status, m.TotalMessages, m.Shortfalls())
		}
	})
}

func TestAQueueThatIsDeclaredAgainWithAnotherTypeIsCapturedOrPartial(t *testing.T) {
	t.Parallel()
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		otherType := map[string]string{testbed.Classic: testbed.Quorum, testbed.Quorum: testbed.Classic}[queueType]
		for _, name := range []string{"a-read", "b-trigger", "c-unread"} {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, 5)
		}
		f.job.Backup.MaxConcurrentQueues = 1
		ch := f.Channel(t)
		f.onEvent = func(e event.Event) {
			if e.Kind != event.QueueStarted || e.Queue != "b-trigger" {
				return
			}
			for _, name := range []string{"a-read", "c-unread", "d-new"} {
				_, err := ch.QueueDelete(name, false, false, false)
				must(t, err)
				f.Declare(t, name, otherType, nil)
				f.Fill(t, name, 3000)
			}
		}

		m := f.backUp(t)

		wantShort(t, m, "a-read", reason.Replaced)
		wantSequence(t, "the old queue", f.stored(t, m, "a-read"), sequence(5))
		for _, name := range []string{"c-unread", "d-new"} {
			if f.wantCaptured(t, m, name, 3000); string(entryOf(t, m, name).QueueType) != otherType {
				t.Errorf("%q is recorded as %s", name, entryOf(t, m, name).QueueType)
			}
			f.DrainInOrder(t, name, 3000)
		}
	})
}

func TestABrokerThatCannotBeAskedAfterTheReadsLeavesAPartialBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 5)
	api := proxy.NewManagement(t, f.Broker.ManagementPort)
	f.job.Source.ManagementURL, f.outageTimeout = api.URL(), time.Second
	f.whileHeld(api.Close)

	m := f.backUp(t)

	f.wantCaptured(t, m, "q", 5)
	if m.Status != manifest.Partial || len(m.Lacks) != 1 || m.Lacks[0].Code != reason.Unreconciled {
		t.Errorf("the backup is %s, and lacks %+v", m.Status, m.Lacks)
	}
}
