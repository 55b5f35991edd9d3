package records

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// selector returns the test for the queue's messages in a [plan.Part] that is Filtered.
func (s Source) selector(q *plan.Queue) func(*message.Message) bool {
	window := s.window.For(q.Recorded)
	return func(m *message.Message) bool { return window.Contains(m) && s.filter.Matches(m) }
}

// Measure reads a part of the queue. It describes the messages that a [Feed] would
// yield from it, and what the filter found in the time window.
func (s Source) Measure(ctx context.Context, q *plan.Queue, part plan.Part) (plan.Extent, *filter.Tally, error) {
	window, matches, selected := s.window.For(q.Recorded), s.filter.NewTally(), segment.NewSummary()
	err := s.Visit(ctx, part.Segment, func(m *message.Message) {
		if window.Contains(m) && matches.Add(m) {
			selected.Add(m)
		}
	})
	extent := plan.ExtentOf(selected.Result())
	extent.Unmatched = matches.Seen - matches.Matched
	return extent, matches, err
}
