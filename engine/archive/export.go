package archive

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// exportReadAhead is how many segments download while one is being written out.
const exportReadAhead = 4

// ExportOptions says which messages to export. An empty field selects all.
type ExportOptions struct {
	// Queues and Vhosts select as in a [config.Selection].
	Queues     []string `json:"queues,omitempty"`
	Vhosts     []string `json:"vhosts,omitempty"`
	Window     Window   `json:"window"`
	MessageIDs []string `json:"message_ids,omitempty"`
	SpoolDir   string   `json:"spool_dir,omitempty"`
}

// ExportResult says what an export wrote.
type ExportResult struct {
	Messages int64 `json:"messages"`
	// Warnings say what the backup lacks of the selection.
	Warnings []string `json:"warnings,omitempty"`
}

// exportPart is a segment to export.
type exportPart struct {
	queue   *Queue
	segment Segment

	opened chan struct{}
	reader *SegmentReader
	err    error
}

// Export writes the selected messages to w as JSON, one a line, each queue's in
// order. A segment is verified before any of its messages is written. A queue
// or vhost that is named and not in the backup is a [config.FieldError].
func (b *Backup) Export(ctx context.Context, options ExportOptions, w io.Writer) (ExportResult, error) {
	selection := config.Selection{Include: options.Queues, Vhosts: options.Vhosts}
	if err := cmp.Or(b.Restorable(), b.checkSelection(selection)); err != nil {
		return ExportResult{}, err
	}

	out := bufio.NewWriterSize(w, readBufferBytes)
	e := exporter{options: options, encoder: json.NewEncoder(out)}
	e.encoder.SetEscapeHTML(false)
	var err error
	for part := range b.openAhead(ctx, e.plan(b.Manifest, selection), options.SpoolDir) {
		if err = part.err; err == nil {
			err = e.write(ctx, part)
		}
		if err != nil {
			break
		}
	}
	return e.result, cmp.Or(err, out.Flush())
}

// checkSelection refuses a misspelt name, which would pass for "no such messages".
func (b *Backup) checkSelection(selection config.Selection) error {
	var vhosts []string
	var queues []config.QueueRef
	for _, queue := range b.Manifest.Queues {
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

// openAhead yields each part in order with its reader open, and closes it after.
func (b *Backup) openAhead(ctx context.Context, parts []*exportPart, spoolDir string) iter.Seq[*exportPart] {
	return func(yield func(*exportPart) bool) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		started, wanted := 0, true
		for i, part := range parts {
			for ; wanted && started < min(len(parts), i+1+exportReadAhead); started++ {
				next := parts[started]
				next.opened = make(chan struct{})
				go func() {
					defer close(next.opened)
					next.reader, next.err = b.OpenSegment(ctx, next.segment, spoolDir)
				}()
			}
			if i == started {
				return
			}
			<-part.opened
			if wanted = wanted && yield(part); !wanted {
				cancel()
			}
			if part.reader != nil {
				_ = part.reader.Close()
				part.reader = nil
			}
		}
	}
}

type exporter struct {
	options ExportOptions
	encoder *json.Encoder
	line    exportLine
	result  ExportResult
}

// plan returns the segments that may hold a selected message.
func (e *exporter) plan(m *Manifest, selection config.Selection) []*exportPart {
	for _, vhost := range m.UnreadVhosts {
		if len(selection.Vhosts) == 0 || slices.Contains(selection.Vhosts, vhost.Name) {
			e.warn("the backup did not capture %s", vhost)
		}
	}
	for _, lack := range m.Lacks {
		e.warn("the backup is partial: %s", lack.Text)
	}
	var parts []*exportPart
	for i := range m.Queues {
		queue := &m.Queues[i]
		if !selection.Matches(queue.Vhost, queue.Name, queue.QueueType) {
			continue
		}
		if queue.Status != Captured {
			e.warn("queue %q of vhost %q was not captured whole: %s", queue.Name, queue.Vhost, queue.Reason)
		}
		if remark := queue.UnseenRemark(); remark != "" {
			e.warn("queue %q of vhost %q: %s", queue.Name, queue.Vhost, remark)
		}
		for _, segment := range queue.Segments {
			if e.options.Window.Classify(segment) != Outside {
				parts = append(parts, &exportPart{queue: queue, segment: segment})
			}
		}
	}
	return parts
}

func (e *exporter) warn(format string, args ...any) {
	e.result.Warnings = append(e.result.Warnings, fmt.Sprintf(format, args...))
}

func (e *exporter) write(ctx context.Context, part *exportPart) error {
	for ctx.Err() == nil {
		record, err := part.reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if !e.options.Window.Contains(record) || !e.line.describe(part.queue, record, e.options.MessageIDs) {
			continue
		}
		if err := e.encoder.Encode(&e.line); err != nil {
			return fmt.Errorf("write the export: %w", err)
		}
		e.result.Messages++
	}
	return ctx.Err()
}
