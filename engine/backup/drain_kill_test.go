package backup_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	killedDrainVariable = "BACKUP_TEST_KILLED_DRAIN"
	shortClaim          = 30 * time.Millisecond
)

// killedDrain is run by a process that kills itself at one write of a segment or a manifest.
type killedDrain struct {
	Job config.Job
	Dir string
	// Write counts from 1 among the keys that have Name in them. After means once it is durable, and Delay later.
	Name  string
	Write int64
	After bool
	Delay time.Duration
}

func runKilledDrain() {
	var child killedDrain
	if err := json.Unmarshal([]byte(os.Getenv(killedDrainVariable)), &child); err != nil {
		panic(err)
	}
	disk, err := filesystem.New(child.Dir)
	if err != nil {
		panic(err)
	}
	self, _ := os.FindProcess(os.Getpid())
	kill := func() {
		_ = self.Kill()
		select {}
	}
	var writes atomic.Int64
	store := watchedStore{Store: disk, around: func(_ context.Context, key string, write func() error) error {
		due := strings.Contains(key, child.Name) && writes.Add(1) == child.Write
		if due && !child.After {
			kill()
		}
		err := write()
		if due && child.Delay == 0 {
			kill()
		} else if due {
			time.AfterFunc(child.Delay, kill)
		}
		return err
	}}
	_, err = backup.Run(context.Background(), child.Job, store, event.Observer{}, backup.Options{Pace: follow.Pace{ClaimLapse: shortClaim}})
	panic(fmt.Sprint("the drain was not killed: ", err))
}

func TestADrainThatIsKilledAtRandomLosesNothingAndStoresNothingTwice(t *testing.T) {
	t.Parallel()
	const kills, depth = 20, 1500
	f := newFixture(t, testbed.Source(t))
	f.drains("*")
	f.pace.ClaimLapse, f.job.Backup.PrefetchCount, f.job.Backup.MaxConcurrentQueues = shortClaim, 10, 5
	dir := t.TempDir()
	var err error
	f.store, err = filesystem.New(dir)
	must(t, err)
	// A quorum queue that was read before puts the messages of a killed drain behind all the others.
	distinct := map[string]string{"classic": testbed.Classic, "quorum": testbed.Quorum, "quorum-read": testbed.Quorum}
	// The other queues' writes may bring on every kill before a quorum queue has stored anything, and each uses up to two deliveries.
	arguments := map[string]amqp.Table{testbed.Quorum: {"x-delivery-limit": 5 * kills}}
	for queue, queueType := range distinct {
		f.Declare(t, queue, queueType, arguments[queueType])
		f.Fill(t, queue, depth)
	}
	read := &fixture{VHost: f.VHost, job: f.job, store: f.store}
	read.job.BackupID, read.job.Backup.Drain = "earlier", nil
	read.job.Source = &config.Source{Broker: f.job.Source.Broker, Queues: config.Selection{Vhosts: []string{f.Name}, Include: []string{"quorum-read"}}}
	read.backUp(t)
	f.Declare(t, "equal", testbed.Classic, nil)
	f.Publish(t, "", "equal", depth, func(int) amqp.Publishing { return amqp.Publishing{Body: testbed.Body(0, 16)} })

	random := rand.New(rand.NewPCG(1, 19))
	for range kills {
		point := killedDrain{Job: f.job, Dir: dir, Name: manifest.FileName, Write: 2 + random.Int64N(5), After: random.IntN(4) > 0}
		if random.IntN(4) == 0 {
			point.Name = "segment"
		}
		if random.IntN(3) == 0 {
			point.Delay = time.Duration(random.Int64N(int64(3 * time.Millisecond)))
		}
		encoded, err := json.Marshal(point)
		must(t, err)
		child := exec.CommandContext(t.Context(), os.Args[0])
		child.Env = append(os.Environ(), killedDrainVariable+"="+string(encoded))
		if output, _ := child.CombinedOutput(); len(output) > 0 {
			t.Fatalf("%s", output)
		}
		f.wantNothingLost(t, depth, "classic", "quorum", "quorum-read", "equal")
	}

	m := f.backUp(t)
	f.wantDrained(t, m, "classic", depth)
	for _, queue := range []string{"quorum", "quorum-read"} {
		wantSequence(t, "the backup of "+queue+", sorted,", slices.Sorted(slices.Values(f.stored(t, m, queue))), sequence(depth))
	}
	if equal := entryOf(t, m, "equal"); equal.MessageCount < depth || equal.MessageCount-equal.MaybeTwice > depth {
		t.Errorf("%d of %d equal messages are stored, and up to %d are said to be there twice", equal.MessageCount, depth, equal.MaybeTwice)
	}
	for _, entry := range m.Queues {
		f.WaitDepth(t, entry.Name, 0)
	}
}

// wantNothingLost checks that the stored backup is whole, and that each queue gets back at least what the backup lacks.
func (f *fixture) wantNothingLost(t *testing.T, depth int, queues ...string) {
	t.Helper()
	stored := map[string]int{}
	if left, err := f.archive(t).Find(t.Context(), f.job.BackupID); !errors.Is(err, archive.ErrNotFound) {
		must(t, err)
		must(t, left.Restorable())
		must(t, left.CheckStillStored(t.Context()))
		for _, entry := range left.Manifest.Queues {
			stored[entry.Name] = int(entry.MessageCount - entry.MaybeTwice)
		}
	}
	ch := f.Channel(t)
	for _, queue := range queues {
		testbed.Eventually(t, func() error {
			ready, err := testbed.QueueDepth(ch, queue)
			if err == nil && queue != "equal" && ready+stored[queue] < depth {
				err = fmt.Errorf("%s has %d messages and the backup %d, of %d", queue, ready, stored[queue], depth)
			}
			return err
		})
	}
}
