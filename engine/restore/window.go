package restore

import (
	"context"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// measureStraddlers opens the segments that an end of the time window falls in.
func (r *restore) measureStraddlers(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(r.settings.MaxConcurrentQueues)
	for _, t := range r.transfers {
		for i := range t.parts {
			if p := &t.parts[i]; p.straddles {
				group.Go(func() error { return r.measure(ctx, p) })
			}
		}
	}
	return group.Wait()
}

func (r *restore) measure(ctx context.Context, p *part) error {
	reader, err := r.backup.OpenSegment(ctx, p.Segment, r.settings.SpoolDir)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }() // It was only read.
	p.messages, p.bytes, p.largest = 0, 0, 0
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return err
		case r.window.Contains(record):
			size := int64(len(record.Body))
			p.messages++
			p.bytes += size
			p.largest = max(p.largest, size)
		}
	}
}

func (r *restore) checkWindow() {
	if r.window.Unbounded() {
		return
	}
	var span *archive.Range
	var undated []QueueName
	for _, t := range r.transfers {
		dated := int64(0)
		for _, segment := range t.queue.Segments {
			if times, n := segment.Times(r.settings.TimeField); times != nil {
				span = span.Extend(times.First).Extend(times.Last)
				dated += n
			}
		}
		if dated < t.queue.MessageCount {
			undated = append(undated, t.Source)
		}
	}
	r.warnOf(undated, fmt.Sprintf("messages that have no %s are outside any time window", r.settings.TimeField))
	if r.plan.Contents.TotalMessages > 0 {
		return
	}
	remedy := fmt.Sprintf("no selected message has a %s, so choose another time_field or remove the window", r.settings.TimeField)
	if span != nil {
		remedy = fmt.Sprintf("their %s runs from %s to %s", r.settings.TimeField, instant(span.First), instant(span.Last)) +
			", so move the window (numbers are epoch milliseconds) or choose another time_field"
	}
	r.refuse("restore.time_window_start", "the time window selects no message", remedy)
}

func instant(millis int64) string {
	return config.Instant(millis).Time().Format("2006-01-02T15:04:05.000Z07:00")
}
