package history

import (
	"cmp"
	"context"
	"errors"
	"io"
	"iter"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// opened is a segment that is being downloaded and verified.
type opened struct {
	segment *manifest.Segment
	done    sync.WaitGroup
	reader  *segment.Reader
	err     error
}

// visitFunc is given a segment, and a function that passes each of its records to another.
type visitFunc func(s *manifest.Segment, records func(func(*message.Message) error) error) error

// visit reads segments of a cycle in order, and opens the next few meanwhile. It passes over a damaged segment of the journal.
func (c *cycles) visit(ctx context.Context, cycle *archive.Backup, segments iter.Seq[*manifest.Segment], visit visitFunc) (err error) {
	opening, cancel := context.WithCancel(ctx)
	defer cancel()
	var ahead []*opened
	finishOne := func() {
		next := ahead[0]
		ahead = ahead[1:]
		next.done.Wait()
		if err = cmp.Or(err, context.Cause(ctx)); err == nil && next.err == nil {
			err = visit(next.segment, next.records)
		} else if err == nil {
			err = c.asGap(cycle, next.segment, next.err)
		}
		if err != nil {
			cancel()
		}
		if next.reader != nil {
			_ = next.reader.Close() // The segment was only read.
		}
	}
	for s := range segments {
		if c.damaged[cycle.Folder().Key(s.Key)] {
			continue
		}
		if len(ahead) == segment.ReadersAtOnce {
			finishOne()
		}
		if err = cmp.Or(err, c.use(ctx, cycle)); err != nil {
			break
		}
		next := &opened{segment: s}
		next.done.Go(func() { next.reader, next.err = cycle.OpenSegment(opening, *s, c.spoolDir) })
		ahead = append(ahead, next)
	}
	for len(ahead) > 0 {
		finishOne()
	}
	return err
}

// asGap makes a damaged segment of the journal a gap of each queue that it has records of. It returns any other error.
func (c *cycles) asGap(cycle *archive.Backup, s *manifest.Segment, err error) error {
	var damage *manifest.Damage
	if c.counted || s.ArrivedAt == nil || !errors.As(err, &damage) {
		return err
	}
	c.damaged[cycle.Folder().Key(s.Key)] = true
	c.coverages.AddDamage(cycle.ID, cycle.Manifest.Journal, s, damage)
	return nil
}

func (o *opened) records(see func(*message.Message) error) error {
	for {
		m, err := o.reader.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err == nil {
			err = see(m)
		}
		if err != nil {
			return err
		}
	}
}

// where yields the segments that wanted accepts, and asks only when each one's turn has come.
func where(segments iter.Seq2[int, manifest.Segment], wanted func(*manifest.Segment) bool) iter.Seq[*manifest.Segment] {
	return func(yield func(*manifest.Segment) bool) {
		for _, s := range segments {
			if wanted(&s) && !yield(&s) {
				return
			}
		}
	}
}

// numbered has queues by the numbers that one cycle's journal gives them.
type numbered map[uint32]*queue

func numberIn(cycle *manifest.Manifest, queues []*queue) numbered {
	numbers := numbered{}
	for i, q := range journalOf(cycle).Queues {
		if at, found := slices.BinarySearchFunc(queues, timeline.Name{Vhost: q.Vhost, Name: q.Name}, (*queue).compareName); found {
			numbers[uint32(i+1)] = queues[at]
		}
	}
	return numbers
}

// within returns a test for the segments that may have a record of some queue in that queue's span.
func (n numbered) within(spanOf func(*queue) manifest.Range) func(*manifest.Segment) bool {
	return func(s *manifest.Segment) bool {
		for number, q := range n {
			if s.Queues.Has(number) && timeline.Touches(*s.ArrivedAt, spanOf(q)) {
				return true
			}
		}
		return false
	}
}

// forward shows see the queues' records in order. It reads only the segments that touch a queue's span, each once.
func (c *cycles) forward(ctx context.Context, queues []*queue, spanOf func(*queue) manifest.Range, see func(*queue, *manifest.Segment, *message.Message) error) error {
	for _, cycle := range c.oldestFirst() {
		numbers := numberIn(cycle.Manifest, queues)
		segments := where(slices.All(journalOf(cycle.Manifest).Segments), numbers.within(spanOf))
		err := c.visit(ctx, cycle, segments, func(s *manifest.Segment, records func(func(*message.Message) error) error) error {
			return records(func(m *message.Message) error {
				if q := numbers[m.Queue]; q != nil {
					return see(q, s, m)
				}
				return nil
			})
		})
		if err != nil {
			return err
		}
	}
	return nil
}
