// Package export writes a backup's messages as JSON lines.
package export

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	// readAhead is how many segments download while one is being written out.
	readAhead         = 4
	outputBufferBytes = 256 << 10
)

// Options says which messages to export. An empty field selects all.
type Options struct {
	// Queues and Vhosts select as in a [config.Selection].
	Queues   []string             `json:"queues,omitempty"`
	Vhosts   []string             `json:"vhosts,omitempty"`
	Window   manifest.Window      `json:"window"`
	Messages config.MessageFilter `json:"messages,omitzero"`
	SpoolDir string               `json:"spool_dir,omitempty"`
}

// Result says what an export wrote.
type Result struct {
	Messages int64 `json:"messages"`
	// Warnings say what the backup lacks of the selection, and why a filter found too little.
	Warnings []string `json:"warnings,omitempty"`
}

// part is a segment to export.
type part struct {
	queue   *manifest.Queue
	segment manifest.Segment

	opening sync.WaitGroup
	reader  *segment.Reader
	err     error
}

// Write writes the selected messages to w as JSON, one a line, each queue's in
// order. A segment is verified before any of its messages is written. A queue
// or vhost that is named and not in the backup is a [config.FieldError].
func Write(ctx context.Context, b *archive.Backup, options Options, w io.Writer) (Result, error) {
	selection := config.Selection{Include: options.Queues, Vhosts: options.Vhosts}
	if err := cmp.Or(b.Restorable(), checkSelection(b.Manifest, selection)); err != nil {
		return Result{}, err
	}

	out := bufio.NewWriterSize(w, outputBufferBytes)
	e := exporter{options: options, encoder: json.NewEncoder(out), tally: filter.New(options.Messages).NewTally()}
	e.encoder.SetEscapeHTML(false)
	err := e.writeAll(ctx, b, e.plan(b.Manifest, selection))
	if err == nil && !options.Messages.IsZero() {
		e.explainFilter()
	}
	return e.result, cmp.Or(err, out.Flush())
}

// checkSelection refuses a misspelt name, which would look like "no such messages".
func checkSelection(m *manifest.Manifest, selection config.Selection) error {
	var vhosts []string
	var queues []config.QueueRef
	for _, queue := range m.Queues {
		vhosts = append(vhosts, queue.Vhost)
		queues = append(queues, config.QueueRef{Vhost: queue.Vhost, Name: queue.Name, Type: queue.QueueType})
	}
	err := selection.Check("export", slices.Compact(vhosts), queues)
	for _, problem := range config.FieldErrors(err) {
		if problem.Path == "export.vhosts" {
			problem.Path = "vhost"
		} else {
			problem.Path = "queue"
		}
	}
	return err
}

type exporter struct {
	options Options
	encoder *json.Encoder
	tally   *filter.Tally
	line    line
	result  Result
}

// plan returns the segments that may hold a selected message.
func (e *exporter) plan(m *manifest.Manifest, selection config.Selection) []*part {
	for _, vhost := range m.UnreadVhosts {
		if len(selection.Vhosts) == 0 || slices.Contains(selection.Vhosts, vhost.Name) {
			e.warn("the backup did not capture %s", vhost)
		}
	}
	for _, lack := range m.Lacks {
		e.warn("the backup is partial: %s", lack.Text)
	}
	selected := func(q manifest.JournaledQueue) bool { return selection.Matches(q.Vhost, q.Name, q.QueueType) }
	if m.Journal != nil && slices.ContainsFunc(m.Journal.Queues, selected) {
		e.warn("this exports only what the queues held when the backup began. For the messages that its journal has recorded, use --time-field arrived_at")
	}
	var parts []*part
	for i := range m.Queues {
		queue := &m.Queues[i]
		if !selection.Matches(queue.Vhost, queue.Name, queue.QueueType) {
			continue
		}
		if queue.Status != manifest.Captured {
			e.warn("queue %q of vhost %q was not captured whole: %s", queue.Name, queue.Vhost, queue.Reason)
		}
		if remark := queue.UnseenRemark(); remark != "" {
			e.warn("queue %q of vhost %q: %s", queue.Name, queue.Vhost, remark)
		}
		for _, segment := range queue.Segments {
			if e.options.Window.For(queue).Classify(segment) != manifest.Outside {
				parts = append(parts, &part{queue: queue, segment: segment})
			}
		}
	}
	return parts
}

func (e *exporter) explainFilter() {
	if cause, remedy := e.tally.WhyNone(); cause != "" {
		e.warn("%s", terminal.Sentences(cause, remedy))
	} else if missing := e.tally.MissingIDs(); missing != "" {
		e.warn("%s", missing)
	}
}

func (e *exporter) warn(format string, args ...any) {
	e.result.Warnings = append(e.result.Warnings, fmt.Sprintf(format, args...))
}

// writeAll writes the parts in order, and opens the next few meanwhile.
func (e *exporter) writeAll(ctx context.Context, b *archive.Backup, parts []*part) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	started := 0
	for i, current := range parts {
		for ; err == nil && started < min(len(parts), i+1+readAhead); started++ {
			next := parts[started]
			next.opening.Go(func() { next.reader, next.err = b.OpenSegment(ctx, next.segment, e.options.SpoolDir) })
		}
		// After a failure, the loop continues only to close the parts that were opened.
		current.opening.Wait()
		if err = cmp.Or(err, current.err); err == nil {
			err = e.write(ctx, current)
		}
		if err != nil {
			cancel()
		}
		if current.reader != nil {
			_ = current.reader.Close()
			current.reader = nil
		}
	}
	return err
}

func (e *exporter) write(ctx context.Context, part *part) error {
	for ctx.Err() == nil {
		record, err := part.reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !e.options.Window.For(part.queue).Contains(record) || !e.tally.Add(record) {
			continue
		}
		e.line.describe(part.queue, record)
		if err := e.encoder.Encode(&e.line); err != nil {
			return fmt.Errorf("write the export: %w", err)
		}
		e.result.Messages++
	}
	return ctx.Err()
}
