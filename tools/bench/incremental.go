package main

import (
	"fmt"
	"io/fs"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// incrementalScenario backs up a stream of 1 GiB that grows by 1% between each two of 30 nights.
func incrementalScenario() scenario {
	const nights = 30
	s := scenario{name: "incremental"}
	s.run = func(t *trial) {
		m := t.generate(workload{queueType: testbed.Stream, size: kib, content: jsonContent, count: 1 << 20})
		// backUp would start a new series each time.
		settings := testbed.Settings{"labels": testbed.Settings{"run": "nightly"}, "backup": testbed.Settings{"incremental": true}}
		for range t.repeats {
			t.declare(testbed.Stream, deep)
			t.fillStream(m)
			t.backUp("first", m.count, settings)
			t.recordStored("first-stored")
			var last backup
			total := m.count
			for range nights - 1 {
				day := m.first(total / 100)
				t.fillStream(day)
				total += day.count
				last = t.backUp("later", total, settings)
			}
			t.recordStored("all-stored")
			// This shows that the last night has all the messages that it is credited with.
			t.delete(deep)
			t.restore(last)
			t.expectStreamLength(total)
			t.delete(deep)
			t.clearDisk()
		}
	}
	s.compare("stored", "all-stored", diskSpace, atMost(1.4), "after the first night", "first-stored")
	s.compare("later-night", "later", duration, atMost(0.1), "the first night", "first")
	return s
}

// recordStored measures the files of all backups on disk.
func (t *trial) recordStored(step string) {
	t.record(step, 0, func() (stored sample, _ error) {
		err := filepath.WalkDir(t.diskPath(), func(_ string, entry fs.DirEntry, err error) error {
			if err != nil || entry.IsDir() {
				return err
			}
			info, err := entry.Info()
			if err == nil {
				stored.StoredBytes += info.Size()
			}
			return err
		})
		return stored, err
	})
}

var diskSpace = unit{
	of:     func(s sample) float64 { return float64(s.StoredBytes) / mib },
	worst:  memory.worst,
	format: func(v float64) string { return fmt.Sprintf("%.1f MiB", v) },
}
