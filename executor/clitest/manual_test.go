package clitest

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// lastNight takes the backup that the runbooks restore.
const lastNight = "backup --config backup.yaml --backup-id nightly-20270105T020000Z"

// TestTheGuidesCommandsWork runs every console block of the guides. With -v it logs the real
// output, from which a block can be brought up to date.
func TestTheGuidesCommandsWork(t *testing.T) {
	t.Parallel()
	m := readManual(t)
	tasks := []struct {
		name   string
		broker func(testing.TB) *testbed.Broker
		do     func(*testing.T, *estate)
	}{
		{"nightly", testbed.Source, setUpTheNightlyJob},
		{"from a backup", testbed.Source, recoverFromABackup},
		{"from the journal", testbed.Source, recoverFromTheJournal},
		{"lost broker", testbed.Source, recoverALostBroker},
		{"backlog", testbed.Source, moveABacklog},
		{"migration", testbed.Legacy, migrate},
	}
	var mu sync.Mutex
	unfollowed, done := maps.Clone(m.commands), 0
	for _, task := range tasks {
		t.Run(task.name, func(t *testing.T) {
			t.Parallel()
			e := newEstate(t, m, task.broker(t))
			task.do(t, e)

			mu.Lock()
			defer mu.Unlock()
			for _, section := range e.followed {
				delete(unfollowed, section)
			}
			if done++; done == len(tasks) {
				wantEqual(t, "sections whose commands no task runs", slices.Sorted(maps.Keys(unfollowed)), nil)
			}
		})
	}
}

func setUpTheNightlyJob(t *testing.T, e *estate) {
	e.useGrants()
	e.follow("prepare: Find the queues that need attention")
	e.run("backup --config backup.yaml --backup-id nightly-20270104T020000Z", 0)
	e.shop.Drain(t, "orders", 100)
	e.order(20)
	e.follow("nightly: With the executor")
	e.follow("monitoring: Check last night's backup")
	e.run(lastNight, 0)
	e.order(5)
	e.run("backup --config backup.yaml --backup-id nightly-20270106T020000Z", 0)
	e.follow("compliance: See what is stored")
	e.follow("compliance: Validation")
	e.follow("compliance: Export")
	e.follow("storage: Copy a backup")
	e.follow("compliance: Retention")
	e.shop.WaitDepth(t, "orders", 25)
	e.shop.DrainInOrder(t, "mail", 40)
}

func recoverFromABackup(t *testing.T, e *estate) {
	e.useGrants()
	e.run(lastNight, 0)
	e.purge("mail")
	e.follow("incident-runbook: Without a journal")
	e.shop.DrainInOrder(t, "mail", 40)

	e.purge("orders")
	e.follow("incident-runbook: Put back one customer's messages")
	wantOrders(t, e.shop, 11, 61)
}

func recoverFromTheJournal(t *testing.T, e *estate) {
	e.useGrants()
	job := startJournal(e)
	e.order(20)
	beforePurge := quietSecond()
	e.purge("orders")
	deployed := quietSecond()
	e.order(3)
	e.shop.Drain(t, "orders", 3)
	rolledBack := quietSecond()
	awaitJournal(e, rolledBack)
	e.follow("journal: Start the job")

	e.follow("incident-runbook: A queue was purged", beforePurge)
	e.shop.WaitDepth(t, "orders", 120)
	e.purge("orders")
	e.follow("incident-runbook: A bad deploy dropped messages", deployed, rolledBack)
	wantOrders(t, e.shop, 120, 121, 122)

	job.signal(syscall.SIGTERM)
	job.wait(0)
	e.follow("journal: Stop journaling")
}

func recoverALostBroker(t *testing.T, e *estate) {
	e.shop.Policy(t, "limit", "^mail$", map[string]any{"max-length": 1000})
	e.shop.Declare(t, "retired", testbed.Classic, nil)
	job := e.start("backup --config journal.yaml")
	e.awaitFiles("backups/live/manifest.json")
	// The journal must follow what changes after its start, and outlast the nightly backup's policy.
	_, err := e.shop.Channel(t).QueueDelete("retired", false, false, false)
	must(t, err)
	awaitJournal(e, time.Now())
	e.run(lastNight, 0)
	e.shop.Policy(t, "limit", "^mail$", map[string]any{"max-length": 123456})
	e.order(20)
	awaitJournal(e, quietSecond())
	testbed.Eventually(t, func() error {
		if !strings.Contains(e.run("definitions-export --path backups --backup-id live", 0).stdout.String(), "123456") {
			return errors.New("the journal has the old policy")
		}
		return nil
	})
	job.kill()

	rebuilt := e.newCluster()
	e.follow("incident-runbook: The broker is lost")
	rebuilt.WaitDepth(t, "orders", 120)
	rebuilt.DrainInOrder(t, "mail", 40)
	if defined := fmt.Sprint(rebuilt.Definitions(t)); !strings.Contains(defined, "max-length:123456") || strings.Contains(defined, "retired") {
		t.Errorf("the new broker lacks the newest definitions: %s", defined)
	}
}

func moveABacklog(t *testing.T, e *estate) {
	e.useGrants()
	e.follow("moving-messages: Move it off")
	e.shop.WaitDepth(t, "mail", 0)
	e.follow("moving-messages: Put it back")
	e.shop.DrainInOrder(t, "mail", 40)
}

func migrate(t *testing.T, e *estate) {
	migrated := e.newCluster()
	e.follow("migration: With the executor")
	e.shop.WaitDepth(t, "orders", 0)
	e.shop.WaitDepth(t, "mail", 0)
	e.order(2)
	e.shop.Declare(t, "late", testbed.Classic, nil)
	e.shop.Fill(t, "late", 3)
	e.follow("migration: Stragglers")
	migrated.WaitDepth(t, "orders", 102)
	migrated.Declare(t, "late", testbed.Quorum, map[string]any{"x-delivery-limit": -1})
	migrated.DrainInOrder(t, "late", 3)
	migrated.Declare(t, "mail", testbed.Quorum, map[string]any{"x-delivery-limit": -1})
	migrated.DrainInOrder(t, "mail", 40)
}

func startJournal(e *estate) *process {
	job := e.start("backup --config journal.yaml")
	e.awaitFiles("backups/live/manifest.json")
	awaitJournal(e, time.Now())
	return job
}

// awaitJournal waits until the queues are captured, and the stored journal reaches a time.
func awaitJournal(e *estate, until time.Time) {
	testbed.Eventually(e.t, func() error {
		stored := decode[struct {
			Queues  []struct{}
			Journal struct {
				Queues []struct{ Covered struct{ Last int64 } }
			}
		}](e.t, e.read("backups/live/manifest.json"))
		if queues := stored.Journal.Queues; len(stored.Queues) == 0 || len(queues) == 0 || queues[0].Covered.Last < until.UnixMilli() {
			return fmt.Errorf("the journal has %+v, and does not reach %v", queues, until)
		}
		return nil
	})
}

// quietSecond returns a whole second, as a reader would type it, and lets nothing happen near it.
// The journal knows an arrival's time only to within a fraction of a second.
func quietSecond() time.Time {
	const margin = time.Second
	second := time.Now().Add(margin + time.Second).Truncate(time.Second)
	time.Sleep(time.Until(second.Add(margin)))
	return second
}

func wantOrders(t *testing.T, v *testbed.VHost, numbers ...int) {
	t.Helper()
	v.WaitDepth(t, "orders", len(numbers))
	for i, delivery := range v.Drain(t, "orders", len(numbers)) {
		wantEqual(t, "message id", delivery.MessageId, fmt.Sprint("order-", numbers[i]))
	}
}
