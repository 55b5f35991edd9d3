package main

import (
	"path/filepath"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// variantsScenario sets other ways to move one queue's messages against its default backup and restore.
func variantsScenario() scenario {
	s := scenario{name: "variants", run: func(t *trial) {
		m := t.generate(workload{size: kib, content: jsonContent, count: 100_000})
		t.declare(testbed.Quorum, deep)
		t.publish("", m, deep)
		for range t.repeats {
			t.roundTrip("default", m.count, nil)
			t.within("filter", func() {
				b := t.backUp("", m.count, nil)
				// Every message is tested and matches, so both restores publish the same.
				b.settings["restore"] = testbed.Settings{"messages": testbed.Settings{"routing_keys": []string{"*"}}}
				t.delete(deep)
				t.restore(b)
				t.expectDepth(m.count)
			})
			t.within("copy", func() {
				b := t.backUp("", m.count, nil)
				t.inspect("copy", b, "copy", "--backup-id", b.id, "--to", filepath.Join(t.diskPath(), "copies"))
			})
			t.clearDisk()
		}
		// Later backups of the queue keep to this protocol, so it comes last.
		for range t.repeats {
			t.roundTrip("amqp10", m.count, testbed.Settings{"backup": testbed.Settings{"amqp10_queues": []string{deep}}})
		}
	}}
	s.compare("filter", "filter/restore", duration, atMost(1.2), "no filter", "default/restore")
	s.compare("copy", "copy/copy", duration, atMost(1), "the backup", "default/backup")
	for _, step := range []string{"backup", "restore"} {
		s.compare("amqp10-"+step, "amqp10/"+step, speed, target{}, "AMQP 0-9-1", "default/"+step)
	}
	s.limitMemory(workload{size: kib}, "filter/restore", "copy/copy", "amqp10/backup", "amqp10/restore")
	return s
}
