package main

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	memoryLimitMiB = 256
	// flatness is how much more memory a job may use at ten times the depth.
	flatness = 1.25
)

// A scenario sets up one workload and times steps on it, each under a name that rows refer to.
type scenario struct {
	name string
	run  func(*trial)
	rows []row
}

// steps returns the full names of some of the scenario's steps.
func (s *scenario) steps(names ...string) (steps []string) {
	for _, name := range names {
		steps = append(steps, s.name+"/"+name)
	}
	return steps
}

// compare adds a row that sets one step against the worst of the baseline steps.
func (s *scenario) compare(name, step string, u unit, goal target, against string, baseline ...string) {
	s.rows = append(s.rows, row{
		name: s.name + "/" + name, product: s.steps(step), baseline: s.steps(baseline...),
		against: against, unit: u, target: goal,
	})
}

// limitMemory adds a row for the greatest peak of the steps.
func (s *scenario) limitMemory(w workload, steps ...string) {
	r := row{name: s.name + "/memory", product: s.steps(steps...), unit: memory}
	if w.size <= mib {
		r.target = under(memoryLimitMiB, memory)
	}
	s.rows = append(s.rows, r)
}

// keepMemoryFlat adds rows that set the peaks of a backup and a restore against those at a tenth of the depth.
func (s *scenario) keepMemoryFlat() {
	for _, step := range []string{"backup", "restore"} {
		s.compare(step+"-memory-growth", step, memory, atMost(flatness), "a tenth of the depth", "tenth/"+step)
	}
}

// A workload is the content of one queue.
type workload struct {
	queueType string
	size      int
	content   content
	count     int
	// headline marks the workloads that get every kind of row.
	headline bool
}

func (w workload) String() string {
	size := fmt.Sprint(w.size, "B")
	switch {
	case w.size >= mib:
		size = fmt.Sprint(w.size/mib, "MiB")
	case w.size >= kib:
		size = fmt.Sprint(w.size/kib, "KiB")
	}
	return fmt.Sprintf("%s/%s/%s", w.queueType, size, w.content)
}

func scenarios() []scenario {
	var all []scenario
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		for _, w := range workloads(queueType, 50_000, 200_000) {
			all = append(all, queueScenario(w))
		}
	}
	for _, w := range workloads(testbed.Stream, 250_000, 1_000_000) {
		all = append(all, streamScenario(w))
	}
	return slices.Concat(all, drainScenarios(), journalScenarios(), distanceScenarios(), memoryScenarios(), []scenario{
		shallowScenario(), storageScenario(), listScenario(), terraformScenario(), planScenario(),
		continuousScenario(), incrementalScenario(), variantsScenario(), shardsScenario(),
	})
}

// workloads returns one workload for each kind of body. Those of large bodies hold 256 MiB.
func workloads(queueType string, small, headline int) []workload {
	return []workload{
		{queueType, 100, jsonContent, small, false},
		{queueType, kib, jsonContent, headline, true},
		{queueType, kib, randomContent, small, false},
		{queueType, 64 * kib, jsonContent, 4096, false},
		{queueType, 64 * kib, randomContent, 4096, false},
		{queueType, mib, randomContent, 256, false},
		{queueType, 8 * mib, jsonContent, 32, false},
		{queueType, 8 * mib, randomContent, 32, false},
	}
}
