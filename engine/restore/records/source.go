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
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// Source is a backup, as a restore's settings select and edit it.
type Source struct {
	backup     *archive.Backup
	window     manifest.Window
	filter     filter.Filter
	spoolDir   string
	dropUserID bool
}

// NewSource returns the backup's records under the given settings.
func NewSource(backup *archive.Backup, settings config.Restore) Source {
	return Source{
		backup: backup, window: plan.TimeWindow(settings), filter: filter.New(settings.Messages),
		spoolDir: settings.SpoolDir, dropUserID: settings.UserID == config.UserIDDrop,
	}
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

// Editor turns records into the messages to publish, in buffers that it reuses.
// A message that needs no change keeps its bytes.
type Editor struct {
	Message    message.Message
	Properties content.Properties

	// The counts are of the messages that were changed in each way.
	CountersRemoved, UserIDsDropped, Converted int64
	// Lost is all that converting stream entries has cost.
	Lost amqp10.Loss

	source     []byte
	dropUserID bool
	headers    content.Table
	encoded    []byte
}

// NewEditor returns an editor of the queue's records.
func (s Source) NewEditor(q *plan.Queue) *Editor {
	return &Editor{source: []byte(q.Source.Name), dropUserID: s.dropUserID}
}

// Load sets Message and Properties, which borrow from the record.
func (e *Editor) Load(record *message.Message) (err error) {
	switch record.Kind {
	case message.FromAMQP10:
		e.loadSections(record.Body)
		return nil
	case message.FromStream:
		e.convert(record.Body)
	default:
		e.Message = *record
	}
	if e.Properties, err = content.Parse(e.Message.Properties); err != nil {
		return err
	}
	size := len(e.Properties.Headers())
	e.headers = e.Properties.RemoveCounters(e.headers)
	edited := len(e.Properties.Headers()) != size
	if edited {
		e.CountersRemoved++
	}
	if e.dropUserID && e.Properties.Has(content.UserID) {
		e.Properties.Remove(content.UserID)
		e.UserIDsDropped++
		edited = true
	}
	if edited {
		e.encoded = e.Properties.Append(e.encoded[:0])
		e.Message.Properties = e.encoded
	}
	return nil
}

// loadSections leaves the message in AMQP 1.0 form. Properties has only the headers that route it.
func (e *Editor) loadSections(sections []byte) {
	m := amqp10.ParseQueued(sections)
	if m.HasCounters() {
		e.CountersRemoved++
	}
	if _, signed := m.UserID(); signed && e.dropUserID {
		e.UserIDsDropped++
	}
	e.encoded = m.AppendPublished(e.encoded[:0], e.dropUserID)
	e.Message, e.Properties = message.Message{Kind: message.FromAMQP10, Body: e.encoded}, content.Properties{}
	e.Message.Exchange, e.Message.RoutingKey = m.Route()
	e.Properties.SetHeaders(m.RoutingHeaders())
}

func (e *Editor) convert(entry []byte) {
	m := amqp10.ToAMQP091(entry)
	if !m.Routed {
		m.RoutingKey = e.source
	}
	e.Message = m.Message
	e.Lost |= m.Lost
	e.Converted++
}
