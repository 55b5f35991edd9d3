package main

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// shardsScenario runs the shards one after another: processor time is what a machine of its own would spend.
func shardsScenario() scenario {
	const shards, queueCount, depth = 8, 400, 1000
	s := scenario{name: "shards", run: func(t *trial) {
		queues := queueNames(0, max(queueCount/shards, t.scaled(queueCount)))
		m := t.generate(workload{size: kib, content: jsonContent, count: queueCount * depth}).first(depth)
		t.declare(testbed.Classic, queues...)
		t.publish("", m, queues...)
		total := m.count * len(queues)
		for range t.repeats {
			t.backUp("whole", total, nil)
			for shard := range shards {
				source := t.source()
				source["queues"] = testbed.Settings{"vhosts": []string{t.vhost}, "shard": fmt.Sprint(shard, "/", shards)}
				t.backUp("shard", total/shards, testbed.Settings{"source": source})
			}
			t.clearDisk()
		}
	}}
	s.compare("cpu", "shard", processorTime, atMost(1.5/shards), "one job for all eight", "whole")
	return s
}

var processorTime = unit{
	of:     func(s sample) float64 { return s.CPU.Seconds() },
	worst:  duration.worst,
	format: duration.format,
}
