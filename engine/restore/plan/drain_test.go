package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestAnUnfinishedDrainIsRestoredByDefaultAndSaysWhatItHas(t *testing.T) {
	f := newFixture(t)
	f.manifest.Status, f.recorded.Drained = manifest.Running, true
	f.recorded.Conclude(manifest.Truncated, reason.Draining.Because("the drain has not ended"))
	f.recorded.Drain = &manifest.Drain{Depth: 5000, InFlight: []manifest.InFlight{{Stored: make([]byte, 2*manifest.DigestSize)}}}

	built := f.build()
	want := fmt.Sprintf("has the %d messages that were taken, of 5000. The rest stayed in the source queue, which may also still have the last 2", f.recorded.MessageCount)
	if len(built.Problems) > 0 || !strings.Contains(strings.Join(built.Warnings, "\n"), want) {
		t.Errorf("the problems are %v, and the warnings %q", built.Problems, built.Warnings)
	}
}
