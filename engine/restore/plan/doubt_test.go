package plan_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Version 1 recorded neither whether all that it sent was confirmed, nor whether it appended.
func TestAnEntryOfVersion1IsInDoubtAndSkipsNothingByItsDepth(t *testing.T) {
	f := newFixture(t)
	f.interrupted(4)
	f.queue.Depth.Ready, f.settings.OnNonemptyQueue = 7, config.NonemptyAppend
	built := f.build()
	if q := built.Work.Queues[0]; !q.InDoubt || !q.Start.Appended || built.ResumedMessages != 4 {
		t.Errorf("the plan resumes after %d messages, with %+v", built.ResumedMessages, q)
	}
}
