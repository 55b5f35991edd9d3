package main

import "terraform-provider-rabbitmqbackup/tools/testbed"

const (
	backupResource  = "rabbitmqbackup_backup"
	restoreResource = "rabbitmqbackup_restore"
)

// terraformScenario uses few messages, so that the broker's own variation does not drown a fixed cost.
func terraformScenario() scenario {
	s := scenario{name: "terraform", run: func(t *trial) {
		m := t.generate(workload{size: kib, content: jsonContent, count: 20_000})
		t.declare(testbed.Classic, deep)
		t.publish("", m, deep)
		for range t.repeats {
			t.roundTrip("executor", m.count, nil)
			id := testbed.UniqueName("backup")
			backup := testbed.Settings{"backup_id": id, "queues": testbed.Settings{"vhosts": []string{t.vhost}}}
			t.terraform("backup", m.count, backupResource, backup, "apply", "-auto-approve")
			t.delete(deep)
			t.terraform("restore", m.count, restoreResource, testbed.Settings{"backup_id": id}, "apply", "-auto-approve")
			t.expectDepth(m.count)
		}
	}}
	for _, step := range []string{"backup", "restore"} {
		s.compare("apply-"+step, step, duration, atMostLonger(1), "the executor", "executor/"+step)
	}
	return s
}

func planScenario() scenario {
	s := scenario{name: "plan", run: func(t *trial) {
		m := t.generate(workload{size: kib, content: jsonContent, count: 1})
		backUpMore := func(from, to int) backup {
			t.declare(testbed.Classic, queueNames(from, to)...)
			t.publish("", m.first(1), queueNames(from, to)...)
			return t.backUp("", to, nil)
		}
		tenth := backUpMore(0, t.scaled(1000))
		all := backUpMore(tenth.items, tenth.items*10)
		plan := func(step string, b backup) {
			t.terraform(step, b.items, restoreResource, testbed.Settings{"backup_id": b.id, "vhost_mapping": t.elsewhere()}, "plan")
		}
		for range t.repeats {
			plan("tenth", tenth)
			plan("all", all)
		}
	}}
	s.compare("many-queues", "all", duration, under(10, duration), "")
	s.compare("growth", "all", duration, atMost(10), "a tenth of the queues", "tenth")
	return s
}
