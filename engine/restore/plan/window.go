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

func (b *builder) checkWindow() {
	if b.plan.Window == nil {
		return
	}
	var span *manifest.Range
	var undated []QueueName
	for _, q := range b.work.Queues {
		dated := int64(0)
		for _, segment := range q.Recorded.Segments {
			if times, n := segment.Times(b.settings.TimeField); times != nil {
				span = span.Extend(times.First).Extend(times.Last)
				dated += n
			}
		}
		if dated < q.Recorded.MessageCount {
			undated = append(undated, q.Source)
		}
	}
	b.warnOf(undated, fmt.Sprintf("messages that have no %s are outside any time window", b.settings.TimeField))
	if b.plan.Contents.TotalMessages > 0 {
		return
	}
	remedy := fmt.Sprintf("no selected message has a %s, so choose another time_field or remove the window", b.settings.TimeField)
	if span != nil {
		remedy = fmt.Sprintf("their %s runs from %s to %s", b.settings.TimeField, instant(span.First), instant(span.Last)) +
			", so move the window (numbers are epoch milliseconds) or choose another time_field"
	}
	b.refuse("restore.time_window_start", "the time window selects no message", remedy)
}

func instant(millis int64) string {
	return config.Instant(millis).Time().Format("2006-01-02T15:04:05.000Z07:00")
}
