package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// readContents makes the part of the plan that needs no broker.
func (r *restore) readContents(ctx context.Context) error {
	manifest := r.backup.Manifest
	readable := true
	var document *definitions.Document
	if err := r.backup.Restorable(ctx); err != nil {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		r.refuse("", err.Error(), "")
		readable = false
	} else if document, err = r.readDefinitions(ctx); err != nil {
		return err
	}

	r.prepared = topology.Prepare(document, manifest.Queues, r.settings)
	r.lacksDefinitions = r.settings.RestoreDefinitions && document == nil && manifest.Definitions != nil
	if !r.lacksDefinitions {
		r.adopt(r.prepared.Problems, r.prepared.Warnings)
	}
	if r.settings.RestoreDefinitions && document != nil {
		r.plan.Contents.Definitions = &r.prepared.Summary
	}
	r.selectQueues()
	r.checkUnrecorded()
	r.checkUnreadVhosts()
	intact, err := r.checkObjects(ctx)
	if err != nil {
		return err
	}
	if r.readable = readable && intact; r.readable {
		if err := r.measureStraddlers(ctx); err != nil {
			return err
		}
	}
	r.total()
	if r.readable {
		r.checkWindow()
	}
	return nil
}

func (r *restore) readDefinitions(ctx context.Context) (*definitions.Document, error) {
	if r.backup.Manifest.Definitions == nil {
		return nil, nil // A backup need not have definitions.
	}
	data, err := r.backup.Definitions(ctx)
	var document *definitions.Document
	if err == nil {
		document, err = definitions.Parse(data)
	}
	switch {
	case ctx.Err() != nil:
		return nil, context.Cause(ctx)
	case err != nil && r.settings.RestoreDefinitions:
		r.refuse("restore.restore_definitions", "the backup's definitions cannot be read: "+err.Error(),
			"use another backup, or set restore_definitions: false and create_missing_queues: true")
	case err != nil:
		r.warn("the backup's definitions cannot be read: %v", err)
	}
	return document, nil
}

func (r *restore) selectQueues() {
	var skipped []QueueName
	for i := range r.backup.Manifest.Queues {
		queue := &r.backup.Manifest.Queues[i]
		if !r.prepared.Selects(queue.Vhost, queue.Name) {
			continue
		}
		t := newTransfer(queue, r.prepared.Mapping, r.window)
		// Only the broker can create such a queue, and its client has gone.
		unnamed := definitions.Reserved(t.Target.Name) && queue.MessageCount == 0
		if queue.Status == archive.Skipped || unnamed {
			skipped = append(skipped, t.Source)
			continue
		}
		r.checkCaptured(t)
		r.warnOfStreamCaveats(t)
		r.transfers = append(r.transfers, t)
	}
	slices.SortFunc(r.transfers, func(a, b *transfer) int {
		return cmp.Or(cmp.Compare(a.Source.Vhost, b.Source.Vhost), cmp.Compare(a.Source.Name, b.Source.Name))
	})
	r.warnOf(skipped, "these queues are left out, as they belonged to a client's connection")
}

// checkUnrecorded keeps a queue that the backup never read from passing for an
// empty one: definitions cover more than the queues that a backup selects.
func (r *restore) checkUnrecorded() {
	var unread []QueueName
	for _, key := range slices.SortedFunc(slices.Values(r.prepared.Unrecorded), definitions.Key.Compare) {
		queue := QueueName{Vhost: key.Vhost, Name: key.Name}
		if !r.settings.AllowPartial && slices.Contains(r.settings.Queues.Include, queue.Name) && !r.hasTransferFrom(queue.Name) {
			r.refuse("restore.allow_partial", fmt.Sprintf("the backup did not select queue %s, and has only its definition", queue),
				"use a backup that has its messages, or set allow_partial: true")
		} else {
			unread = append(unread, queue)
		}
	}
	r.warnOf(unread, "these queues get no messages, as the backup did not select them")
}

// checkUnreadVhosts keeps a restore of everything from passing without them.
func (r *restore) checkUnreadVhosts() {
	for _, vhost := range r.backup.Manifest.UnreadVhosts {
		omits := func(vhosts []string) bool { return len(vhosts) > 0 && !slices.Contains(vhosts, vhost.Name) }
		cause := fmt.Sprintf("the backup did not capture vhost %q (%q)", vhost.Name, vhost.Reason)
		switch {
		case omits(r.settings.Queues.Vhosts), omits(r.settings.DefinitionsSelection.Vhosts):
		case r.settings.AllowPartial:
			r.warn("%s", cause)
		default:
			r.refuse("restore.allow_partial", cause, "set allow_partial: true to restore what it has, or name the others in restore.queues.vhosts")
		}
	}
}

func (r *restore) hasTransferFrom(name string) bool {
	return slices.ContainsFunc(r.transfers, func(t *transfer) bool { return t.Source.Name == name })
}

func (r *restore) checkCaptured(t *transfer) {
	if unseen := t.queue.UnseenMessages; unseen > 0 {
		t.note("%d messages were with the application during the backup, and are not in it", unseen)
	}
	if t.queue.Status == archive.Captured {
		return
	}
	cause := fmt.Sprintf("the backup did not capture queue %s whole (%q)", t.Source, t.queue.Reason)
	if !r.settings.AllowPartial {
		r.refuse("restore.allow_partial", cause, "set allow_partial: true to restore what it has, or leave the queue out with restore.queues.exclude")
		return
	}
	r.warn("%s", cause)
	t.note("the backup did not capture it whole")
}

// checkObjects reports whether every segment to restore is there, at its size.
func (r *restore) checkObjects(ctx context.Context) (bool, error) {
	var objects []archive.Object
	for _, t := range r.transfers {
		for _, p := range t.parts {
			objects = append(objects, p.Object)
		}
	}
	damages, err := r.backup.CheckObjects(ctx, objects)
	for _, damage := range damages {
		r.refuse("backup_id", damage.Error(), "")
	}
	return len(damages) == 0, err
}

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

func (r *restore) total() {
	contents := &r.plan.Contents
	contents.Queues = make([]Transfer, len(r.transfers))
	for i, t := range r.transfers {
		t.parts = slices.DeleteFunc(t.parts, func(p part) bool { return p.messages == 0 })
		for _, p := range t.parts {
			t.Messages += p.messages
		}
		t.OutsideWindow = t.queue.MessageCount - t.Messages
		contents.Queues[i] = t.Transfer
		contents.TotalMessages += t.Messages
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
			if times, n := timesOf(segment, r.settings.TimeField); times != nil {
				span = widen(span, *times)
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

// timesOf returns a segment's span on one clock, and how many records have it.
func timesOf(segment archive.Segment, field config.TimeField) (*archive.Range, int64) {
	switch field {
	case config.PublishedAt:
		return segment.Timestamps, segment.TimestampedCount
	case config.StoredAt:
		return segment.StoredAt, segment.RecordCount
	default:
		return &segment.BackedUpAt, segment.RecordCount
	}
}

func widen(span *archive.Range, by archive.Range) *archive.Range {
	if span == nil {
		return &by
	}
	return &archive.Range{First: min(span.First, by.First), Last: max(span.Last, by.Last)}
}

func instant(millis int64) string {
	return config.Instant(millis).Time().Format("2006-01-02T15:04:05.000Z07:00")
}
