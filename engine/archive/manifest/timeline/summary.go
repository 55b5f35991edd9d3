package timeline

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Summary is what a journal covers of the queues that its job journals now.
type Summary struct {
	Queues int `json:"queues"`
	// Each message that arrived from a queue's own start until CoveredUntil is in the journal, or
	// in one of Gaps. CoveredFrom is the earliest of those starts.
	CoveredFrom  int64 `json:"covered_from"`
	CoveredUntil int64 `json:"covered_until"`
	// StoredUntil is the [End] of the newest cycle, which CoveredUntil trails a little.
	StoredUntil int64 `json:"stored_until"`
	// Gaps are sorted by their end.
	Gaps []QueueGap `json:"gaps"`
}

// QueueGap is a gap in one queue's journal.
type QueueGap struct {
	Name
	manifest.Gap
}

func (g QueueGap) String() string {
	lacks := "may lack messages"
	if g.Messages > 0 {
		lacks = "lacks at least " + terminal.Count(g.Messages, "message")
	}
	return fmt.Sprintf("queue %s %s from %s to %s (%s): %s", g.Name, lacks, Time(g.First), Time(g.Last), g.Code, Cause(g.Gap))
}

// Summarize returns nil if the newest of the cycles that were added has no journal.
func (c Coverages) Summarize(newest *manifest.Manifest) *Summary {
	if newest.Journal == nil {
		return nil
	}
	summary := &Summary{Gaps: []QueueGap{}, StoredUntil: End(newest, config.Selection{})}
	var all *manifest.Range
	until := int64(math.MaxInt64)
	for _, q := range newest.Journal.Queues {
		if !q.Deleted {
			summary.Queues, until = summary.Queues+1, min(until, q.Covered.Last)
		}
	}
	for _, name := range slices.SortedFunc(maps.Keys(c), Name.Compare) {
		span := c[name].Span()
		all = all.Extend(span.First).Extend(span.Last)
		for _, gap := range c[name].Gaps(span) {
			summary.Gaps = append(summary.Gaps, QueueGap{name, gap})
		}
	}
	all = cmp.Or(all, &manifest.Range{First: newest.CreatedAt, Last: newest.CreatedAt})
	summary.CoveredFrom, summary.CoveredUntil = all.First, min(until, all.Last)
	slices.SortStableFunc(summary.Gaps, func(a, b QueueGap) int { return cmp.Compare(a.Last, b.Last) })
	return summary
}

// End is the last time of which a cycle has anything, in its journal or in the selected streams.
func End(cycle *manifest.Manifest, selection config.Selection) int64 {
	var end int64
	journal := cmp.Or(cycle.Journal, new(manifest.Journal))
	for _, q := range journal.Queues {
		end = max(end, q.Covered.Last)
	}
	for _, s := range journal.Segments {
		end = max(end, s.ArrivedAt.Last)
	}
	for _, q := range cycle.Queues {
		if selection.Matches(q.Vhost, q.Name, q.QueueType) {
			end = max(end, LastStoredAt(&q))
		}
	}
	return cmp.Or(end, cycle.CreatedAt)
}

// LastStoredAt is when a stream got the last entry that the backup has. It is the least time for any other queue.
func LastStoredAt(q *manifest.Queue) int64 {
	if n := len(q.Segments); n > 0 && q.Segments[n-1].StoredAt != nil {
		return q.Segments[n-1].StoredAt.Last
	}
	return math.MinInt64
}

// SummaryOf is the summary of one cycle, or nil if it has no journal.
func SummaryOf(cycle *manifest.Manifest) *Summary {
	coverages := Coverages{}
	coverages.Add(cycle, false)
	return coverages.Summarize(cycle)
}

func (s *Summary) String() string {
	return fmt.Sprintf("%s, from %s until %s, with %s", terminal.Count(s.Queues, "queue"), Time(s.CoveredFrom), Time(s.CoveredUntil), terminal.Count(len(s.Gaps), "gap"))
}
