package display_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/executor/display"
)

func TestSummaryCountsDefinitionsBeforeTheFirstQueue(t *testing.T) {
	var progress event.Progress
	for _, n := range []int{500, 20} {
		progress.Observe(event.Event{Kind: event.DefinitionsWritten, Definitions: n})
	}
	if got, want := display.Summary(progress.Totals()), "520 definitions written"; got != want {
		t.Errorf("the summary is %q, want %q", got, want)
	}
}
