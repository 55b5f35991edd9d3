package backup_test

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// survive backs up while fault strikes, reruns the job if it fails, and checks that the manifest is true.
func (f *fixture) survive(t *testing.T, queues []string, depth int, fault func()) {
	t.Helper()
	f.job.BackupID = testbed.UniqueName("faulted")
	f.whileHeld(fault)
	result, err := f.try(t.Context())
	if err != nil {
		f.wantNoManifest(t)
		result, err = f.try(t.Context())
	}
	must(t, err)
	for _, name := range queues {
		numbers, entry := f.stored(t, result.Manifest, name), entryOf(t, result.Manifest, name)
		if whole := len(numbers) == depth; whole != (entry.Status == manifest.Captured) {
			t.Errorf("%q is %s with %d of %d messages: %s", name, entry.Status, len(numbers), depth, entry.Reason)
		}
	}
	f.job.BackupID, f.onEvent = "", nil
}

func TestABrokerRestartLosesNothing(t *testing.T) {
	t.Parallel()
	const depth = 2000
	node := testbed.PrivateBroker(t, testbed.Options{})
	f := newFixture(t, node.Broker)
	queues := []string{testbed.Classic, testbed.Quorum}
	for _, name := range queues {
		f.Declare(t, name, name, nil)
		f.Fill(t, name, depth)
	}
	// A lone node that is killed forgets a quorum queue declared just before, backup or no backup.
	must(t, node.Restart(t.Context()))

	restarted := make(chan error, 1)
	f.survive(t, queues, depth, func() {
		node.Kill()
		go func() { restarted <- node.Start(t.Context()) }()
	})

	must(t, next(t, restarted))
	for _, name := range queues {
		f.wantAllOf(t, name, depth)
	}
}

func TestLosingOneNodeOfThreeLosesNothing(t *testing.T) {
	t.Parallel()
	const depth, homeless = 2000, 4
	cluster := testbed.PrivateCluster(t, testbed.Options{})
	f, lost := newFixture(t, cluster.Nodes[0].Broker), cluster.Nodes[1]
	declareOnLost := func(name, queueType string, args amqp.Table) {
		args["x-queue-leader-locator"] = "client-local"
		must(t, lost.WithChannel(f.Name, func(ch *amqp.Channel) error { return testbed.DeclareQueue(ch, name, queueType, args) }))
	}
	declareOnLost("q", testbed.Quorum, amqp.Table{})
	f.Fill(t, "q", depth)
	// With its only member down it answers as an empty queue does, and its limit rules out a trial read.
	declareOnLost("down-quorum", testbed.Quorum, amqp.Table{"x-quorum-initial-group-size": 1, "x-delivery-limit": 1})
	f.Fill(t, "down-quorum", 5)
	for i := range homeless {
		declareOnLost(fmt.Sprint("down-", i), testbed.Classic, amqp.Table{})
	}
	f.job.Source.Queues.Include = []string{"q"}
	before := f.backUp(t)
	f.removeToken(t)

	// Nothing but a change of leader will happen to this queue.
	parked := newFixture(t, f.Broker)
	must(t, lost.WithChannel(parked.Name, func(ch *amqp.Channel) error {
		return testbed.DeclareQueue(ch, "q", testbed.Quorum, amqp.Table{"x-queue-leader-locator": "client-local"})
	}))
	parked.Fill(t, "q", 3)
	underOldLeader := parked.backUpParked(t)
	parked.wantUnchanged(t, parked.backUp(t), underOldLeader, 3)

	// The node dies under two reads: it leads the queue of one, and the other has dialled it.
	stranded := newFixture(t, f.Broker)
	stranded.Declare(t, "q", testbed.Quorum, nil)
	stranded.Fill(t, "q", depth)
	stranded.job.BackupID, stranded.outageTimeout = "moved", time.Second
	stranded.job.Source.AMQPURL = config.Secret(stranded.URLVia(lost.AMQPPort))
	stranded.whileHeld(lost.Kill)
	f.survive(t, []string{"q"}, depth, func() {
		_, err := stranded.try(t.Context())
		wantWords(t, fmt.Sprint(err), "run the job again")
	})

	// Through another node it is still the same cluster, with the same ledger.
	f.job.Source.ManagementURL = cluster.Nodes[2].ManagementURL()
	after := f.backUp(t)
	if after.SourceCluster != before.SourceCluster || after.Status != manifest.Complete || after.TotalMessages != depth {
		t.Errorf("then a %s backup of %d messages from %q, at first %q", after.Status, after.TotalMessages, after.SourceCluster, before.SourceCluster)
	}

	parked.wantRead(t, parked.backUp(t), sequence(3))

	// Only the first of the queues that went with the node is waited for.
	f.job.Source.Queues.Include, f.job.Backup.MaxConcurrentQueues, f.outageTimeout = nil, 1, 2*time.Second
	logged := len(f.log.String())
	m := f.backUp(t)
	wantUnread(t, m, "down-quorum", "no leader")
	for i := range homeless {
		wantUnread(t, m, fmt.Sprint("down-", i), "once its node")
	}
	waitedFor := regexp.MustCompile(`trying again" vhost=\S+ queue=\S+`).FindAllString(f.log.String()[logged:], -1)
	if waitedFor = slices.Compact(waitedFor); len(waitedFor) != 1 {
		t.Errorf("these queues were waited for: %q", waitedFor)
	}

	// The job that had dialled the node resumes through another, past the lock that it left there.
	stranded.job.Source.AMQPURL, stranded.onEvent = config.Secret(stranded.URL()), nil
	stranded.wantCaptured(t, stranded.backUp(t), "q", depth)
	stranded.wantAllOf(t, "q", depth)
	f.wantAllOf(t, "q", depth)
}
