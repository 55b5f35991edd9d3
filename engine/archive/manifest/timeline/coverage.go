// Package timeline says which of a journal's messages belong to a window or a moment,
// and what may be missing from them. It does no I/O. Times are milliseconds since the epoch.
package timeline

import (
	"cmp"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Name identifies a queue in every cycle.
type Name struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

func (n Name) String() string { return fmt.Sprintf("%q in vhost %q", n.Name, n.Vhost) }

// Compare orders names by vhost first.
func (n Name) Compare(other Name) int {
	return cmp.Or(cmp.Compare(n.Vhost, other.Vhost), cmp.Compare(n.Name, other.Name))
}

// Coverage is when one queue was journaled, over several cycles.
type Coverage struct {
	// spans are sorted by their start.
	spans []manifest.Range
	gaps  []manifest.Gap
	// Deleted, Remains and CountedUntil are as in the [manifest.JournaledQueue] of the last span.
	Deleted, Remains bool
	CountedUntil     int64
}

// Coverages has the coverage of each journaled queue.
type Coverages map[Name]*Coverage

// Add takes one cycle, in any order. If the cycle before it is lost, so are the messages
// that it had stored beyond its own coverage, until this cycle began.
func (c Coverages) Add(m *manifest.Manifest, previousLost bool) {
	if m.Journal == nil {
		return
	}
	for _, q := range m.Journal.Queues {
		name, span := Name{q.Vhost, q.Name}, q.Covered
		if previousLost {
			span.First = max(span.First, m.CreatedAt)
		}
		if span.First > span.Last {
			continue
		}
		coverage := cmp.Or(c[name], new(Coverage))
		at, _ := slices.BinarySearchFunc(coverage.spans, span, byStart)
		coverage.spans, coverage.gaps = slices.Insert(coverage.spans, at, span), append(coverage.gaps, q.Gaps...)
		if at == len(coverage.spans)-1 {
			coverage.Deleted, coverage.Remains = q.Deleted, q.Remains
		}
		coverage.CountedUntil, c[name] = max(coverage.CountedUntil, q.CountedUntil), coverage
	}
}

// AddDamage takes a segment of a cycle's journal that cannot be read.
func (c Coverages) AddDamage(cycleID string, journal *manifest.Journal, s *manifest.Segment, damage *manifest.Damage) {
	gap := manifest.Gap{Range: *s.ArrivedAt, Code: reason.JournalDamaged, Detail: fmt.Sprintf("in backup %q, %v", cycleID, damage)}
	for i, q := range journal.Queues {
		if coverage := c[Name{q.Vhost, q.Name}]; coverage != nil && s.Queues.Has(uint32(i+1)) {
			coverage.gaps = append(coverage.gaps, gap)
		}
	}
}

func byStart(a, b manifest.Range) int {
	return cmp.Or(cmp.Compare(a.First, b.First), cmp.Compare(a.Last, b.Last))
}

// Span runs from the first covered moment to the last.
func (c *Coverage) Span() manifest.Range {
	whole := c.spans[0]
	for _, span := range c.spans {
		whole.Last = max(whole.Last, span.Last)
	}
	return whole
}

// Gaps returns, in order, the parts of a span in which messages may have arrived that the journal lacks.
func (c *Coverage) Gaps(within manifest.Range) (gaps []manifest.Gap) {
	add := func(gap manifest.Gap) {
		if gap.First, gap.Last = max(gap.First, within.First), min(gap.Last, within.Last); gap.First <= gap.Last {
			gaps = append(gaps, gap)
		}
	}
	next, code := within.First, reason.BeforeJournal
	for _, span := range c.spans {
		add(manifest.Gap{Range: manifest.Range{First: next, Last: span.First - 1}, Code: code})
		next, code = max(next, span.Last+1), reason.CycleMissing
	}
	if !c.Deleted || c.Remains {
		add(manifest.Gap{Range: manifest.Range{First: next, Last: within.Last}, Code: reason.AfterJournal})
	}
	for _, gap := range c.gaps {
		add(gap)
	}
	slices.SortStableFunc(gaps, func(a, b manifest.Gap) int { return byStart(a.Range, b.Range) })
	return gaps
}

var causes = map[reason.Code]string{
	reason.BeforeJournal: "the stored journal begins later. The queue was not yet journaled, or that cycle of the backup was pruned",
	reason.AfterJournal:  "the stored journal ends earlier. If its job is running and still names the queue, try again in a few seconds",
	reason.CycleMissing:  "no stored cycle of the backup covers that time. A cycle was pruned or lost, or the queue was not journaled",
}

// Cause gives a gap's cause and remedy.
func Cause(gap manifest.Gap) string { return cmp.Or(gap.Detail, causes[gap.Code], gap.Text()) }

// Time writes a time exactly, in a form that the settings take.
func Time(millis int64) string {
	return config.Instant(millis).Time().Format("2006-01-02T15:04:05.000Z07:00")
}
