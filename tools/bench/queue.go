package main

import (
	"fmt"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// deep is the name of the queue in scenarios that have just one.
const deep = "deep"

const (
	againstHolding    = "hold, discard and release"
	againstPublishing = "publish prepared frames"
)

// queueScenario reads each filling of the queue once, because a second read is faster than the
// first. The bare publisher fills it for the backup, and the restore for the bare reader.
func queueScenario(w workload) scenario {
	s := scenario{name: w.String(), run: func(t *trial) {
		m := t.generate(w)
		for range t.repeats {
			t.queueRound(w.queueType, m)
			t.within("tenth", func() { t.queueRound(w.queueType, m.first(m.count/10)) })
			t.within("peer", func() { t.timePeers(w.queueType, m) })
		}
	}}
	if w.size <= kib {
		s.compare("backup", "backup", speed, atLeast(0.85), againstHolding, "hold")
	} else {
		s.compare("backup", "backup", speed, atLeast(0.85), "the slower of holding, and compress and hash", "hold", "compress")
	}
	s.compare("restore", "restore", speed, atLeast(0.85), againstPublishing, "publish")
	s.limitMemory(w, "backup", "restore")
	if w.headline {
		s.compare("backup-time", "backup", duration, atMost(1.3), againstHolding, "hold")
		s.compare("restore-time", "restore", duration, atMost(1.3), againstPublishing, "publish")
		s.keepMemoryFlat()
		s.compareReadBack()
		s.comparePeers(w.queueType)
	}
	return s
}

func (t *trial) queueRound(queueType string, m messages) {
	t.declare(queueType, deep)
	t.publish("publish", m, deep)
	b := t.backUp("backup", m.count, nil)
	t.delete(deep)
	t.restore(b)
	t.expectDepth(m.count)
	if t.wants("hold") {
		t.hold("hold", m.count, deep)
	}
	t.delete(deep)
	t.compress("compress", m, zstd.SpeedDefault)
	t.readBack(b)
	t.clearDisk()
}

// shallowScenario keeps each round's backup: ext4 is slow to create files just after many were deleted.
func shallowScenario() scenario {
	const depth = 10
	s := scenario{name: "shallow", run: func(t *trial) {
		queues := queueNames(0, t.scaled(5000))
		m := t.generate(workload{size: kib, content: jsonContent, count: 5000 * depth}).first(depth)
		t.declare(testbed.Classic, queues...)
		for range t.repeats {
			t.publish("publish", m, queues...)
			b := t.backUp("backup", m.count*len(queues), nil)
			if t.wants("plan") {
				t.plan("plan", b)
			}
			t.purge(queues...)
			t.restore(b)
			t.hold("hold", m.count, queues...)
			t.purge(queues...)
		}
	}}
	s.compare("backup", "backup", duration, atMost(1.5), againstHolding+", four connections", "hold")
	s.compare("restore", "restore", duration, atMost(1.5), againstPublishing+", four connections", "publish")
	s.compare("plan", "plan", duration, target{}, "the restore", "restore")
	s.limitMemory(workload{size: kib}, "backup", "restore")
	return s
}

func queueNames(from, to int) (names []string) {
	for i := from; i < to; i++ {
		names = append(names, fmt.Sprintf("queue-%05d", i))
	}
	return names
}
