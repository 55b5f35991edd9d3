package backup_test

import (
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp10/amqp10test"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestABrokerWithLittleHeadroomNeverGoesIntoAlarm(t *testing.T) {
	t.Parallel()
	const fits, tooDeep = 20_000, 70_000
	node := testbed.PrivateBroker(t, testbed.Options{})
	f := newFixture(t, node.Broker)
	depths := map[string]int{"a": fits, "b": fits, "deep": tooDeep}
	for name, depth := range depths {
		f.Declare(t, name, testbed.Classic, nil)
		f.Publish(t, "", name, depth, testbed.Numbered(0, 1024))
	}
	// A restart sheds what filling cost. Then there is room for one queue at a time.
	must(t, node.Restart(t.Context()))
	leaveHeadroom(t, f, 235<<20)

	m := f.backUp(t)

	wantUnread(t, m, "deep", "70000 messages", "MiB to spare", "vm_memory_high_watermark")
	for _, name := range []string{"a", "b"} {
		f.wantCaptured(t, m, name, fits)
	}
	wantWords(t, f.log.String(), "waiting for room")
	if log, err := node.Log(); err != nil || strings.Contains(log, "vm_memory_high_watermark set") {
		t.Errorf("the broker raised a memory alarm (%v)", err)
	}
	for name, depth := range depths {
		f.WaitDepth(t, name, depth)
	}
}

func leaveHeadroom(t *testing.T, f *fixture, headroom int64) {
	t.Helper()
	endpoint, err := amqp091.NewClient(f.job.Source.Broker)
	must(t, err)
	defer endpoint.Close()
	var limit int64
	testbed.Eventually(t, func() error {
		nodes, err := endpoint.Management.Memory(t.Context())
		if err != nil {
			return err
		}
		if limit == 0 {
			limit = nodes[0].Used + headroom
			_, err = f.Broker.Ctl(t.Context(), "set_vm_memory_high_watermark", "absolute", fmt.Sprint(limit))
			must(t, err)
		}
		if nodes[0].Limit != limit {
			return fmt.Errorf("the limit is reported as %d, want %d", nodes[0].Limit, limit)
		}
		return nil
	})
}

func TestAFixedBudgetAppliesWhereHeadroomCannotBeRead(t *testing.T) {
	t.Parallel()
	f := newFixture(t, testbed.Source(t))
	for name, size := range map[string]int{"small": 10, "large": 16_000} {
		f.Declare(t, name, testbed.Classic, nil)
		f.Publish(t, "", name, 100, testbed.Numbered(0, size))
	}
	f.loginAs(f.User(t, testbed.FullAccess, "management"))
	// Enough for either by its depth alone; only reading shows that one is too large.
	f.job.Backup.MaxHeldBytes = 1 << 20

	m := f.backUp(t)

	f.wantCaptured(t, m, "small", 100)
	wantUnread(t, m, "large", "monitoring tag", "max_held_bytes")
	f.DrainInOrder(t, "large", 100)
}

func TestTheRulesHoldWithManagementMetricsOff(t *testing.T) {
	t.Parallel()
	for _, program := range []testbed.Program{testbed.RabbitMQ4, testbed.RabbitMQ3} {
		t.Run(program.Version, func(t *testing.T) {
			t.Parallel()
			node := testbed.PrivateBroker(t, testbed.Options{Program: program, Config: []string{
				"management_agent.disable_metrics_collector = true", "management.disable_stats = true",
			}})
			f := newFixture(t, node.Broker)
			f.OperatorPolicy(t, "limit", "^q$", map[string]any{"delivery-limit": 6})
			f.Declare(t, "q", testbed.Quorum, nil)
			f.Declare(t, "classic", testbed.Classic, nil)
			f.Declare(t, "bounded", testbed.Classic, amqp.Table{"x-max-length": 250})
			f.attach(t, "bounded", false)
			for _, name := range []string{"q", "classic", "bounded"} {
				f.Fill(t, name, 200)
			}

			used := 3
			if returnsAreFree(node.Broker) {
				used = 0
			}
			for run := range 5 {
				f.removeToken(t)
				m := f.backUp(t)
				f.wantCaptured(t, m, "classic", 200)
				wantUnread(t, m, "bounded", "max-length")
				if run < used || used == 0 {
					f.wantCaptured(t, m, "q", 200)
				} else {
					wantUnread(t, m, "q", "returned 3 times", "limit of 6")
				}
			}
			f.wantDeliveryCount(t, 200, int64(used))

			if node.AtLeast(4, 1) {
				fed := newFixture(t, node.Broker)
				fed.Declare(t, "q", testbed.Classic, nil)
				amqp10test.Connect(t, fed.VHost).Send(t, amqp10test.Queue("q"), amqp10test.Numbered(0, 3)...)
				fed.wantOverAMQP10(t, fed.backUp(t), "q", 3)
			}

			unseen := newFixture(t, node.Broker)
			for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
				unseen.Declare(t, queueType, queueType, nil)
				unseen.Fill(t, queueType, 30)
				unseen.Hold(t, queueType, 20)
			}
			m := unseen.backUp(t)
			wantUnseen(t, m, testbed.Classic, 10, reason.WithConsumers, 20)
			wantUnseen(t, m, testbed.Quorum, 10, reason.WithConsumers, 20)

			// These change the whole broker, so they take turns on it.
			t.Run("alarm", func(t *testing.T) { testBackupInAlarm(t, node) })
			t.Run("consumer timeout", func(t *testing.T) { testConsumerTimeout(t, node) })
		})
	}
}

// testBackupInAlarm has the alarm start during one read, and last through another backup.
func testBackupInAlarm(t *testing.T, node *testbed.Node) {
	const deep = 40_000
	f := newFixture(t, node.Broker)
	f.Declare(t, "deep", testbed.Quorum, nil)
	f.Declare(t, "last", testbed.Quorum, amqp.Table{"x-delivery-limit": 4})
	f.Fill(t, "deep", deep)
	f.Fill(t, "last", 3)
	f.useDeliveries(t, "last", 3, 4, func(number int) bool { return number == 2 })

	backlog, diskBacklog := fillBacklog(t, node.Broker), fillBacklog(t, node.Broker)

	f.job.Source.Queues.Include = []string{"deep"}
	alarmReported := f.watchAlarmReports(t)
	f.whileHeld(func() {
		must(t, node.SetMemoryAlarm(t.Context(), true))
		next(t, alarmReported)
	})
	m := f.backUp(t)
	entry := entryOf(t, m, "deep")
	if m.Status != manifest.Partial || entry.Status != manifest.Truncated || entry.MessageCount >= deep {
		t.Errorf("the backup is %s, and the queue %s with %d messages", m.Status, entry.Status, entry.MessageCount)
	}
	wantWords(t, entry.Reason, "memory alarm")
	wantSequence(t, "the backup", f.stored(t, m, "deep"), sequence(int(entry.MessageCount)))
	f.WaitDepth(t, "deep", deep)

	// A forced read goes on through an alarm, and says that it began.
	must(t, node.SetMemoryAlarm(t.Context(), false))
	f.job.Backup.ForceQueues = []string{"deep"}
	f.whileHeld(func() { must(t, node.SetMemoryAlarm(t.Context(), true)) })
	wantEffect(t, f.backUp(t), "deep", reason.MemoryAlarm)

	// No message could be put back now, so a queue with a delivery limit is left alone.
	f.job.Source.Queues.Include, f.onEvent = []string{"last"}, nil
	wantUnread(t, f.backUp(t), "last", "an alarm blocks publishers")
	wantWords(t, backlog.plan(t).Queues[0].Reason, "backup.drain")
	wantDrainInAlarm(t, backlog)

	// If the alarm begins during the read, a last delivery waits for it to clear.
	must(t, node.SetMemoryAlarm(t.Context(), false))
	f.whileHeld(func() { must(t, node.SetMemoryAlarm(t.Context(), true)) })
	finish := f.start(t.Context(), t)
	f.awaitLog(t, "until the broker's alarm clears")
	must(t, node.SetMemoryAlarm(t.Context(), false))
	f.wantCaptured(t, finish(), "last", 3)
	f.wantAllOf(t, "last", 3)

	setDiskAlarm(t, node, true)
	wantDrainInAlarm(t, diskBacklog)
	setDiskAlarm(t, node, false)
}

// setDiskAlarm moves the limit of free space, and waits for the alarm to follow.
func setDiskAlarm(t *testing.T, node *testbed.Node, on bool) {
	t.Helper()
	_, err := node.Ctl(t.Context(), "set_disk_free_limit", map[bool]string{true: "1000000GB", false: "1MB"}[on])
	must(t, err)
	testbed.Eventually(t, func() error {
		if err := node.Call(t.Context(), http.MethodGet, testbed.Path("health", "checks", "alarms"), nil, nil); (err != nil) != on {
			return errors.Join(fmt.Errorf("the disk alarm is not %t", on), err)
		}
		return nil
	})
}

// watchAlarmReports returns a channel that gets a value when the management API has told the job of an alarm.
func (f *fixture) watchAlarmReports(t *testing.T) <-chan struct{} {
	t.Helper()
	target, err := url.Parse(f.job.Source.ManagementURL)
	must(t, err)
	reported, forward := make(chan struct{}, 1), httputil.NewSingleHostReverseProxy(target)
	report := sync.OnceFunc(func() { reported <- struct{}{} })
	forward.ModifyResponse = func(answer *http.Response) error {
		if strings.HasSuffix(answer.Request.URL.Path, "/alarms") && answer.StatusCode == http.StatusServiceUnavailable {
			report()
		}
		return nil
	}
	server := httptest.NewServer(forward)
	t.Cleanup(server.Close)
	f.job.Source.ManagementURL = server.URL
	return reported
}

func testConsumerTimeout(t *testing.T, node *testbed.Node) {
	const depth = 600
	_, err := node.Ctl(t.Context(), "eval", "application:set_env(rabbit, channel_tick_interval, 100).")
	must(t, err)
	f := newFixture(t, node.Broker)
	f.Policy(t, "impatient", ".*", map[string]any{"consumer-timeout": 200})
	f.Declare(t, "q", testbed.Quorum, nil)
	f.Fill(t, "q", depth)
	if node.AtLeast(4, 3) {
		// The read's own timeout replaces the queue's, so a hold longer than that is no harm.
		f.job.Source.Queues.Include = []string{"q"}
		f.Declare(t, "control", testbed.Quorum, nil)
		f.Fill(t, "control", 1)
		f.whileHeld(func() {
			f.Hold(t, "control", 1)
			f.WaitDepth(t, "control", 1) // The same timeout has taken this message back.
		})
		f.wantCaptured(t, f.backUp(t), "q", depth)
		f.DrainInOrder(t, "q", depth)
		return
	}
	f.whileHeld(func() {
		testbed.Eventually(t, func() error {
			if log, err := node.Log(); err != nil || !strings.Contains(log, "delivery acknowledgement on channel") {
				return errors.Join(errors.New("the broker has not logged the timeout"), err)
			}
			return nil
		})
	})

	m := f.backUp(t)

	entry := entryOf(t, m, "q")
	if entry.Status != manifest.Truncated || !strings.Contains(entry.Reason, "consumer-timeout") {
		t.Errorf("got %s: %s", entry.Status, entry.Reason)
	}
	wantSequence(t, "the backup", f.stored(t, m, "q"), sequence(int(entry.MessageCount)))
	f.wantAllOf(t, "q", depth)
}
