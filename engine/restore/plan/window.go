package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// TimeWindow returns the times from which the settings select records.
func TimeWindow(settings config.Restore) manifest.Window {
	return manifest.Window{Field: settings.TimeField, Start: settings.TimeWindowStart, End: settings.TimeWindowEnd}
}

func checkWindow(found *Findings, field config.TimeField, queues []*Queue, selected int64) {
	var span *manifest.Range
	var undated []QueueName
	for _, q := range queues {
		dated := int64(0)
		for _, segment := range q.Recorded.Segments {
			if times, n := segment.Times(field); times != nil {
				span = span.Extend(times.First).Extend(times.Last)
				dated += n
			}
		}
		if dated < q.Recorded.MessageCount {
			undated = append(undated, q.Source)
		}
	}
	found.warnOf(undated, fmt.Sprintf("messages that have no %s are outside any time window", field))
	if selected > 0 {
		return
	}
	remedy := fmt.Sprintf("no selected message has a %s. Choose another time_field or remove the window", field)
	if span != nil {
		remedy = fmt.Sprintf("the messages' %s runs from %s to %s", field, instant(span.First), instant(span.Last)) +
			". Move the window (numbers are epoch milliseconds) or choose another time_field"
	}
	found.refuse("restore.time_window_start", "the time window selects no message", remedy)
}

func instant(millis int64) string {
	return config.Instant(millis).Time().Format("2006-01-02T15:04:05.000Z07:00")
}
