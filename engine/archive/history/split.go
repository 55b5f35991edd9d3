package history

import (
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"hash"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// tally is what one pass found of a queue.
type tally struct {
	// list is the queue's place in the splitter.
	list   int
	filter *timeline.Filter
	// whole are the stored segments that are restored as they are. They precede the splitter's.
	whole []manifest.Segment
	count int64
	// cut means that the queue has more messages than its pin.
	cut bool
	// hasAMQP10 means that some arrival is in that protocol's encoding.
	hasAMQP10 bool

	// sources hashes each stored segment's checksum, with the count of messages before it.
	sources hash.Hash
	source  string
}

// take reports whether the limit leaves room for n more messages of a stored segment, and counts them if so.
func (t *tally) take(s *manifest.Segment, n, limit int64) bool {
	if n > limit-t.count {
		return false
	}
	if s.Checksum != t.source {
		t.source = s.Checksum
		_, _ = fmt.Fprintln(t.sources, t.count, s.Checksum) // A hash never fails.
	}
	t.count += n
	return true
}

// split passes every chosen message that is not in a whole segment to the splitter. Each call gives the same result.
func split(ctx context.Context, cycles *cycles, queues []*queue, splitter *segment.Splitter) (map[*queue]*tally, error) {
	tallies := map[*queue]*tally{}
	keep := func(q *queue, s *manifest.Segment, m *message.Message) error {
		t, record := tallies[q], *m
		if !t.take(s, 1, q.limit) {
			t.cut = true
			return nil
		}
		record.Queue, t.hasAMQP10 = 0, t.hasAMQP10 || m.Kind == message.FromAMQP10
		return splitter.Append(t.list, &record)
	}
	for i, q := range queues {
		tallies[q] = &tally{list: i, filter: q.choice.NewFilter(), sources: sha256.New()}
		if q.choice.Snapshot == nil {
			continue
		}
		if err := splitSnapshot(ctx, cycles, q, tallies[q], keep); err != nil {
			return nil, err
		}
	}
	journaled := slices.DeleteFunc(slices.Clone(queues), func(q *queue) bool { return !q.journaled() })
	arrivals := func(q *queue) manifest.Range { return q.choice.Arrivals() }
	err := cycles.forward(ctx, journaled, arrivals, func(q *queue, s *manifest.Segment, m *message.Message) error {
		if !tallies[q].filter.Takes(m) {
			return nil
		}
		return keep(q, s, m)
	})
	if err != nil {
		return nil, err
	}
	return tallies, splitter.Finish()
}

// splitSnapshot takes a queue's snapshot whole, and a stream's up to the moment.
func splitSnapshot(ctx context.Context, cycles *cycles, q *queue, t *tally, keep func(*queue, *manifest.Segment, *message.Message) error) error {
	if err := cycles.use(ctx, q.snapshotIn); err != nil {
		return err
	}
	rest, window := q.choice.Snapshot.Segments, q.window()
	for len(rest) > 0 && window.Classify(rest[0]) == manifest.Inside && t.take(&rest[0], rest[0].RecordCount, q.limit) {
		whole := rest[0]
		whole.StoredIn = cmp.Or(whole.StoredIn, q.snapshotIn.ID)
		t.whole, rest = append(t.whole, whole), rest[1:]
	}
	segments := where(slices.All(rest), func(s *manifest.Segment) bool { return window.Classify(*s) != manifest.Outside })
	return cycles.visit(ctx, q.snapshotIn, segments, func(s *manifest.Segment, records func(func(*message.Message) error) error) error {
		return records(func(m *message.Message) error {
			if !window.Contains(m) {
				return nil
			}
			return keep(q, s, m)
		})
	})
}
