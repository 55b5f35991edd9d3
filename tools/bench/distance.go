package main

import (
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// farRoundTrip is about that across a continent.
const farRoundTrip = 40 * time.Millisecond

var nearlyAsFast = target{"≤ 2× + 2 s", func(far, near float64) bool { return far <= 2*near+2 }}

func distanceScenarios() []scenario {
	return []scenario{
		distanceScenario(500, workload{queueType: testbed.Classic, size: kib, count: 10}),
		distanceScenario(100, workload{queueType: testbed.Quorum, size: kib, count: 10}),
		distanceScenario(50, workload{queueType: testbed.Stream, size: kib, count: 10}),
		distanceScenario(1, workload{queueType: testbed.Classic, size: kib, count: 100_000}),
		distanceScenario(1, workload{queueType: testbed.Quorum, size: kib, count: 100_000}),
		distanceScenario(1, workload{queueType: testbed.Quorum, size: 128 * kib, count: 2000}),
		distanceScenario(1, workload{queueType: testbed.Stream, size: kib, count: 500_000}),
	}
}

// distanceScenario runs each kind of job through proxies, first with no delay and then with one. Scale applies to the
// number of queues if there are several, and otherwise to the depth.
func distanceScenario(queueCount int, w workload) scenario {
	w.content = jsonContent
	shape := "one"
	if queueCount > 1 {
		shape = "many"
	}
	s := scenario{name: fmt.Sprint("distance/", shape, "/", w), run: func(t *trial) {
		queues, m := queueNames(0, t.scaled(queueCount)), t.generate(w)
		if queueCount > 1 {
			m.count = w.count
		}
		for range t.repeats {
			t.within("near", func() { t.atDistance(0, func() { t.distanceRound(w.queueType, m, queues) }) })
			t.within("far", func() { t.atDistance(farRoundTrip, func() { t.distanceRound(w.queueType, m, queues) }) })
		}
	}}
	steps := []string{"backup-plan", "backup", "restore-plan", "restore"}
	if w.queueType != testbed.Stream {
		steps = append(steps, "drain")
	}
	for _, step := range steps {
		s.compare(step, "far/"+step, duration, nearlyAsFast, "no delay", "near/"+step)
	}
	return s
}

// atDistance puts a proxy before each of the broker's ports, for the product alone.
func (t *trial) atDistance(roundTrip time.Duration, steps func()) {
	t.do(func() error {
		route := *t.broker.Broker
		for _, port := range []*int{&route.AMQPPort, &route.StreamPort, &route.ManagementPort} {
			slow, err := proxy.Start(t.ctx, *port)
			if err != nil {
				return err
			}
			defer slow.Close()
			slow.Delay(roundTrip)
			*port = slow.Port()
		}
		t.route = &route
		steps()
		t.route = nil
		return t.err
	})
}

func (t *trial) distanceRound(queueType string, m messages, queues []string) {
	total, last := m.count*len(queues), queues[len(queues)-1]
	t.declare(queueType, queues...)
	t.publish("", m, queues...)
	if t.wants("backup-plan") {
		dryRun := backup{id: "planned", items: total, settings: testbed.Settings{"storage": t.disk()}}
		t.executor("backup-plan", dryRun, testbed.Settings{"mode": "backup", "source": t.source()}, "backup", "--dry-run")
	}
	b := t.backUp("backup", total, nil)
	t.delete(queues...)
	if t.wants("restore-plan") {
		job := testbed.Settings{"mode": "restore", "target": t.brokerSettings(), "restore": testbed.Settings{"dry_run": true}}
		t.executor("restore-plan", b, job, "restore")
	}
	t.restore(b)
	if queueType != testbed.Stream {
		t.expectDepthOf(last, m.count)
	}
	if t.wants("drain") {
		t.backUp("drain", total, testbed.Settings{"backup": testbed.Settings{"drain": []string{"*"}}})
		t.expectDepthOf(last, 0)
	}
	t.delete(queues...)
	t.clearDisk()
}
