package backup_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// withSecondVhost fills a queue "fine", and a queue "troubled" in another vhost that is selected too.
func withSecondVhost(t *testing.T, b *testbed.Broker) (*fixture, *testbed.VHost) {
	t.Helper()
	f, other := newFixture(t, b), b.VHost(t)
	for name, v := range map[string]*testbed.VHost{"fine": f.VHost, "troubled": other} {
		v.Declare(t, name, testbed.Classic, nil)
		v.Fill(t, name, 3)
	}
	f.job.Source.Queues.Vhosts = []string{other.Name, f.Name}
	return f, other
}

func TestAVhostThatTheUserSeesButCannotEnterIsNamed(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f, closed := withSecondVhost(t, b)
		loginWith := func(tag string) {
			user := f.User(t, testbed.FullAccess, tag)
			f.loginAs(user)
			// A URL without a vhost means "/", which is closed to this user too.
			f.job.Source.AMQPURL = config.Secret(testbed.URL("amqp", user.Name, user.Password, b.AMQPPort, "/"))
		}

		loginWith("administrator")
		m := f.backUp(t)
		wantUnread(t, m, "troubled", "permission")
		f.wantCaptured(t, m, "fine", 3)

		// This user is not even shown the vhost's queues.
		loginWith("monitoring")
		_, err := f.try(t.Context())
		wantWords(t, fmt.Sprint(err), closed.Name, "permissions")
		f.job.Source.Queues.Vhosts = nil
		m = f.backUp(t)
		if m.Status != archive.Partial {
			t.Errorf("the backup is %s without vhost %s", m.Status, closed.Name)
		}
		wantWords(t, fmt.Sprint(m.UnreadVhosts), closed.Name, "set_permissions")
		f.wantCaptured(t, m, "fine", 3)
	})
}

func TestAUserOfNoVhostGetsNoEmptyBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	user := f.Broker.User(t, "management")
	f.loginAs(user)
	f.job.Source.AMQPURL = config.Secret(testbed.URL("amqp", user.Name, user.Password, f.Broker.AMQPPort, "/"))
	f.job.Source.Queues.Vhosts = nil
	_, err := f.try(t.Context())
	wantWords(t, fmt.Sprint(err), "no vhost")
}

func TestAVhostThatTakesNoConnectionsLeavesTheOthersCaptured(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		f, full := withSecondVhost(t, b)
		b.API(t, http.MethodPut, testbed.Path("vhost-limits", full.Name, "max-connections"), map[string]any{"value": 0}, nil)
		f.patience = time.Second

		refused, m := f.plan(t).Refused(), f.backUp(t)

		wantUnread(t, m, "troubled", "connection limit")
		f.wantCaptured(t, m, "fine", 3)
		if len(refused) != 1 || refused[0].Reason != entryOf(t, m, "troubled").Reason {
			t.Errorf("the plan refuses %+v", refused)
		}
	})
}

func TestMetricsThatFailAndListingsThatFalterDoNotFailTheBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 200)
	api, err := url.Parse(f.Broker.ManagementURL())
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(api)
	var asked sync.Map
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A node that has just started fails to list nodes.
		_, again := asked.LoadOrStore(r.URL.String(), true)
		listing := slices.Contains([]string{"/api/nodes", "/api/vhosts", "/api/queues/" + f.Name}, r.URL.Path)
		if listing && !again || strings.HasSuffix(r.URL.Path, "/q") || strings.HasSuffix(r.URL.Path, "/memory") {
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer broken.Close()
	f.job.Source.ManagementURL = broken.URL

	f.wantCaptured(t, f.backUp(t), "q", 200)
}

func TestQueuesOfAnyNameAreCaptured(t *testing.T) {
	t.Parallel()
	names := []string{".", "..", "a/b?c#d%2F e+f", "ü\t'\"\\", strings.Repeat("n", 200)}
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		for _, name := range names {
			f.Declare(t, name, queueType, nil)
			f.Fill(t, name, 101) // Deep enough for its metrics to be asked for.
		}
		m := f.backUp(t)
		for _, name := range names {
			f.wantCaptured(t, m, name, 101)
		}
	})
}

func TestAQueueThatAMQPCannotNameIsNotTakenForDeleted(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	// Only an import can make these.
	for _, name := range []string{strings.Repeat("n", 300), "line\nbreak"} {
		f.Broker.API(t, http.MethodPost, testbed.Path("definitions", f.Name), map[string]any{
			"queues": []any{map[string]any{"name": name, "durable": true, "auto_delete": false, "arguments": map[string]any{}}},
		}, nil)
		wantUnread(t, f.backUp(t), name, "cannot name")
	}
}

func TestMessagesThatADeadBackupStillHoldsAreWaitedFor(t *testing.T) {
	t.Parallel()
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", 10)
		// Its lock has gone, and the broker has yet to give up its other connection.
		dead := f.Channel(t)
		_, err := dead.Consume("q", broker.ConsumerTagPrefix+"0", false, false, false, false, nil)
		must(t, err)
		testbed.Eventually(t, func() error {
			var metrics struct {
				Consumers []any `json:"consumer_details"`
			}
			if f.Broker.API(t, http.MethodGet, testbed.Path("queues", f.Name, "q"), nil, &metrics); len(metrics.Consumers) != 1 {
				return fmt.Errorf("the metrics show %d consumers", len(metrics.Consumers))
			}
			return nil
		})

		manifests := f.backUpMeanwhile(t)
		f.awaitLog(t, "waiting for another backup to release")
		must(t, dead.Close())

		if m := next(t, manifests); m.Status != archive.Complete || m.TotalMessages != 10 {
			t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
		}
	})
}
