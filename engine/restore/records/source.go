// Package records reads a planned queue's messages from the backup.
package records

import (
	"context"
	"errors"
	"io"
	"iter"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Source is a backup, as a restore's settings select and edit it.
type Source struct {
	backup     *archive.Backup
	window     manifest.Window
	spoolDir   string
	dropUserID bool
}

// NewSource returns the backup's records under the given settings.
func NewSource(backup *archive.Backup, settings config.Restore) Source {
	return Source{backup: backup, window: plan.TimeWindow(settings), spoolDir: settings.SpoolDir, dropUserID: settings.UserID == config.UserIDDrop}
}

// Messages yields an editor loaded with each of the queue's messages, from
// number from up to number to. It ends after an error.
func (s Source) Messages(ctx context.Context, q *plan.Queue, from, to int64) iter.Seq2[*Editor, error] {
	return func(yield func(*Editor, error) bool) {
		feed, editor := s.NewFeed(ctx, q, from), s.NewEditor(q)
		defer feed.Close()
		for range to - from {
			record, err := feed.Next(nil)
			if err == nil {
				err = editor.Load(record)
			}
			if !yield(editor, err) || err != nil {
				return
			}
		}
	}
}

// Measure opens a segment, and measures its records that are in the time window.
func (s Source) Measure(ctx context.Context, segment manifest.Segment) (extent plan.Extent, _ error) {
	reader, err := s.backup.OpenSegment(ctx, segment, s.spoolDir)
	if err != nil {
		return extent, err
	}
	defer func() { _ = reader.Close() }() // It was only read.
	for {
		record, err := reader.Next()
		switch {
		case errors.Is(err, io.EOF):
			return extent, nil
		case err != nil:
			return extent, err
		case s.window.Contains(record):
			size := int64(len(record.Body))
			extent = plan.Extent{Messages: extent.Messages + 1, Bytes: extent.Bytes + size, Largest: max(extent.Largest, size)}
		}
	}
}
