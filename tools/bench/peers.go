package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// Other people's tools for the same jobs. They are timed when they are on PATH.
const (
	dumpQueue = "rabbitmq-dump-queue"
	rabtap    = "rabtap"
)

// peerMessages is far fewer than the product gets, or a peer would take a quarter of an hour.
const peerMessages = 2000

func (s *scenario) comparePeers(queueType string) {
	goal := 5.0
	if queueType == testbed.Quorum {
		goal = 100
	}
	s.compare("backup-vs-peer", "backup", speed, atLeast(goal), dumpQueue+" -full, if on PATH", "peer/dump")
	s.compare("restore-vs-peer", "restore", speed, atLeast(15), rabtap+" pub --confirms, if on PATH", "peer/replay")
}

func (t *trial) timePeers(queueType string, m messages) {
	m = m.first(t.scaled(peerMessages))
	uri, count, dir := t.broker.AMQPURL(t.vhost), strconv.Itoa(m.count), filepath.Join(t.dir, "peer")
	withPeer := func(peer string, steps func()) {
		if _, err := exec.LookPath(peer); err != nil {
			fmt.Fprintf(t.progress, "%s is not on PATH, so it is not timed\n", peer)
			return
		}
		t.do(func() error { return os.Mkdir(dir, 0o700) })
		t.declare(queueType, deep)
		t.publish("", m, deep)
		steps()
		t.delete(deep)
		t.do(func() error { return os.RemoveAll(dir) })
	}
	withPeer(dumpQueue, func() {
		t.command("dump", m.count, exec.CommandContext(t.ctx, dumpQueue,
			"-uri="+uri, "-queue="+deep, "-max-messages="+count, "-output-dir="+dir, "-full"))
	})
	withPeer(rabtap, func() {
		t.command("", m.count, exec.CommandContext(t.ctx, rabtap, "sub", deep, "--uri="+uri, "--saveto="+dir, "--limit="+count, "--silent"))
		t.purge(deep)
		t.command("replay", m.count, exec.CommandContext(t.ctx, rabtap,
			"pub", "--uri="+uri, dir, "--exchange=", "--routingkey="+deep, "--confirms", "--delay=0s"))
		t.expectDepth(m.count)
	})
}
