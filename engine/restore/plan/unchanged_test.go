package plan_test

import (
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
)

func TestAnUnchangedQueueCountsAsBackedUpAtBothTimes(t *testing.T) {
	for window, want := range map[[2]config.Instant]int64{{500, 2500}: 10, {8000, 9500}: 10, {3000, 8000}: 0, {9001, 9500}: 0} {
		f := newFixture(t)
		f.recorded.UnchangedSince, f.recorded.UnchangedAt = "earlier", 9000
		f.settings.TimeWindowStart, f.settings.TimeWindowEnd = &window[0], &window[1]
		var selected int64
		for _, q := range f.build().Work.Queues {
			selected += q.Messages
		}
		if selected != want {
			t.Errorf("the window %v selects %d messages, want %d", window, selected, want)
		}
	}
}
