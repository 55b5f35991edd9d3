package backup_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestAnInterruptAtAnyStepKeepsTheOrder(t *testing.T) {
	t.Parallel()
	const depth = 4000
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.backUp(t) // Only a queue that was read before can be rotated.
		f.removeToken(t)
		f.job.BackupID = "b"
		for _, step := range []event.Kind{event.QueueStarted, event.Read, event.Released} {
			ctx, interrupt := context.WithCancel(t.Context())
			f.onEvent = func(e event.Event) {
				if e.Kind == step {
					interrupt()
				}
			}
			if _, err := f.try(ctx); !errors.Is(err, context.Canceled) {
				t.Fatalf("interrupted at %s, the backup gave %v", step, err)
			}
			interrupt()
			f.wantNoManifest(t)
		}
		f.onEvent = nil
		f.wantCaptured(t, f.backUp(t), "q", depth)
		f.DrainInOrder(t, "q", depth)
	})
}

func TestADroppedConnectionIsReadAgain(t *testing.T) {
	t.Parallel()
	const depth = 3000
	everyQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Publish(t, "", "q", depth, testbed.Numbered(0, 1000))
		network := proxy.New(t, f.Broker.AMQPPort)
		network.DropAfter(proxy.ToClient, 1_000_000)
		f.job.Source.AMQPURL = config.Secret(f.URLVia(network.Port()))

		f.wantCaptured(t, f.backUp(t), "q", depth)

		wantWords(t, f.log.String(), "the read was cut off")
		f.DrainInOrder(t, "q", depth)
	})
}

func TestAReadThatIsCutOffSaysThatItMayHaveReorderedTheQueue(t *testing.T) {
	t.Parallel()
	const depth = 3000
	f := newFixture(t, testbed.Legacy(t))
	f.Declare(t, "q", testbed.Quorum, nil)
	f.Publish(t, "", "q", depth, testbed.Numbered(0, 1000))
	if effects := entryOf(t, f.backUp(t), "q").Effects; len(effects) > 0 {
		t.Errorf("an undisturbed read had the effects %+v", effects)
	}
	f.removeToken(t)
	network := proxy.New(t, f.Broker.AMQPPort)
	network.DropAfter(proxy.ToClient, 200_000)
	f.job.Source.AMQPURL = config.Secret(f.URLVia(network.Port()))

	wantEffect(t, f.backUp(t), "q", reason.Reordered)
	f.wantAllOf(t, "q", depth)
}

func TestMetricsThatFailAndListingsThatDropOutDoNotFailTheBackup(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	f.Declare(t, "q", testbed.Classic, nil)
	f.Fill(t, "q", 200)
	api, err := url.Parse(f.Broker.ManagementURL())
	must(t, err)
	forward := httputil.NewSingleHostReverseProxy(api)
	var asked sync.Map
	var failures atomic.Int64
	broken := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A node that has just started fails to list nodes.
		_, again := asked.LoadOrStore(r.URL.String(), true)
		listing := slices.Contains([]string{"/api/nodes", "/api/vhosts", "/api/queues/" + f.Name}, r.URL.Path)
		if listing && !again || strings.HasSuffix(r.URL.Path, "/q") || strings.HasSuffix(r.URL.Path, "/memory") {
			failures.Add(1)
			w.WriteHeader(http.StatusInternalServerError)
			return
		}
		forward.ServeHTTP(w, r)
	}))
	defer broken.Close()
	f.job.Source.ManagementURL = broken.URL

	f.wantCaptured(t, f.backUp(t), "q", 200)
	if failures.Load() == 0 {
		t.Error("the backup asked for nothing that fails, so this tests too little")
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

		// The broker gives it up between the second survey's count and its metrics.
		var surveys int
		api := proxy.NewManagement(t, f.Broker.ManagementPort)
		api.SetRule(func(_ int, request *http.Request) proxy.Fault {
			if strings.HasSuffix(request.URL.Path, "/q") && request.URL.RawQuery == "" {
				if surveys++; surveys == 2 {
					_ = dead.Close() // If it fails, the backup waits in vain.
				}
			}
			return proxy.Pass
		})
		f.job.Source.ManagementURL = api.URL()
		finish := f.start(t.Context(), t)
		f.awaitLog(t, "waiting for another backup to release")

		if m := finish(); m.Status != manifest.Complete || m.TotalMessages != 10 {
			t.Errorf("the backup is %s with %d messages", m.Status, m.TotalMessages)
		}
	})
}

func TestAStorageFailureLeavesTheSourceWholeAndARerunCompletes(t *testing.T) {
	t.Parallel()
	const depth = 5000
	eachQueueType(t, func(t *testing.T, f *fixture, queueType string) {
		f.Declare(t, "q", queueType, nil)
		f.Fill(t, "q", depth)
		f.backUp(t) // Only a queue that was read before can be rotated.
		f.removeToken(t)
		f.job.BackupID, f.job.Backup.SegmentMaxBytes = "b", 2000

		f.failAt(t, "segment-0002", storage.ErrDenied.Error(), `"q"`)

		f.wantCaptured(t, f.backUp(t), "q", depth)
		f.DrainInOrder(t, "q", depth)
	})
}
