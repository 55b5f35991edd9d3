package clitest

import (
	"fmt"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

func TestEightShardsTakeEachQueueOnceAndRestoreSideBySide(t *testing.T) {
	t.Parallel()
	const shards, depth, deep = 8, 5, 3000
	s, source := withOrders(t, deep)
	var queues []string
	for n := range 18 {
		queues = append(queues, fmt.Sprint("queue-", n))
		fill(t, source, []string{testbed.Classic, testbed.Classic, testbed.Quorum}[n%3], depth, queues[n])
	}
	s.write("backup.yaml", backupYAML+"    shard: ${SHARD}/8\nbackup: {allow_partial_queues: [queue-1]}\n")
	backUp := func(shard int, flags string) *process {
		s.export("SHARD", shard)
		return s.start(fmt.Sprint("backup -c backup.yaml -b shard-", shard, flags))
	}
	killed := slices.IndexFunc([]int{0, 1, 2, 3, 4, 5, 6, 7}, func(shard int) bool {
		return contains(backUp(shard, " --dry-run").wait(0).stdout.String(), "orders") == nil
	})

	// The others finish while this shard hangs with a queue half read, so they did not wait for its lock.
	front := proxy.New(t, source.Broker.AMQPPort)
	front.StallAfter(proxy.ToClient, 100<<10)
	s.export("SOURCE_ADDRESS", front.Addr())
	hanging := backUp(killed, "")
	testbed.Eventually(t, func() error { return contains(fmt.Sprint(front.Stalled()), "true") })
	s.use("SOURCE", source)
	var jobs []*process
	for shard := range shards {
		if shard != killed {
			jobs = append(jobs, backUp(shard, ""))
		}
	}
	for _, job := range jobs {
		wantNoText(t, job.wait(0).stderr.String(), "matches no", "waiting for another backup")
	}
	hanging.kill()
	front.Close()
	s.run("status -p backups", 1, fmt.Sprintf("these shards of its set have no backup: %d/8.", killed))
	source.WaitDepth(t, "orders", deep)
	backUp(killed, "").wait(0)
	s.run("status -p backups", 0)
	wantText(t, s.read("backups/shard-0/manifest.json"), `"format_version": 2`)

	target := s.newTarget()
	s.run("restore -c restore.yaml -b latest", 1, "only a part of the queues", "shard=0/8 to shard=7/8")
	jobs = nil
	for shard := range shards {
		s.export("SHARD", shard)
		s.write(fmt.Sprint(shard, ".yaml"), restoreYAML+"labels: {shard: '${SHARD}/8'}\n")
		jobs = append(jobs, s.start(fmt.Sprint("restore -b latest -c ", shard, ".yaml")))
	}
	for _, job := range jobs {
		job.wait(0)
	}
	for _, v := range []*testbed.VHost{source, target} {
		v.DrainInOrder(t, "orders", deep)
		for _, queue := range queues {
			v.DrainInOrder(t, queue, depth)
		}
	}
}
