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
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Source is a backup, as a restore's settings select and edit it.
type Source struct {
	backup *archive.Backup
	// selects is asked only about the messages of a [plan.Part] that is Filtered.
	selects    func(*message.Message) bool
	spoolDir   string
	dropUserID bool
}

// NewSource returns the backup's records under the given settings.
func NewSource(backup *archive.Backup, settings config.Restore) Source {
	return Source{backup: backup, selects: plan.TimeWindow(settings).Contains, spoolDir: settings.SpoolDir, dropUserID: settings.UserID == config.UserIDDrop}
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

// Visit passes visit every message of a segment, selected or not.
func (s Source) Visit(ctx context.Context, segment manifest.Segment, visit func(*message.Message)) error {
	reader, err := s.backup.OpenSegment(ctx, segment, s.spoolDir)
	if err != nil {
		return err
	}
	defer func() { _ = reader.Close() }() // The segment was only read.
	for {
		m, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		visit(m)
	}
}

// Measure measures the selected messages of a segment.
func (s Source) Measure(ctx context.Context, segment manifest.Segment) (extent plan.Extent, err error) {
	err = s.Visit(ctx, segment, func(m *message.Message) {
		if size := int64(len(m.Body)); s.selects(m) {
			extent = plan.Extent{Messages: extent.Messages + 1, Bytes: extent.Bytes + size, Largest: max(extent.Largest, size)}
		}
	})
	return extent, err
}
