package restore

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/page"
)

// maxOffsetRanges keeps a report small. Each offset that a consumer stored in
// the source ends a range, and there may be millions.
const maxOffsetRanges = 1000

// OffsetMap says where a restored stream's messages are now.
type OffsetMap struct {
	Ranges []OffsetRange `json:"ranges"`
	// Unlisted is how many messages follow the last range, when there are too many ranges to list.
	Unlisted int64 `json:"unlisted,omitempty"`
	// Approximate means that other publishers wrote into the same chunks, so a
	// message may be a little later than its range says.
	Approximate bool             `json:"approximate,omitempty"`
	Consumers   []ConsumerOffset `json:"consumers,omitempty"`
}

// OffsetRange is Count messages in a row, from Source on in the backup and from
// Target on in the restored stream.
type OffsetRange struct {
	Source int64 `json:"source"`
	Target int64 `json:"target"`
	Count  int64 `json:"count"`
}

// ConsumerOffset is what became of a consumer's stored offset.
type ConsumerOffset struct {
	Name   string `json:"name"`
	Source int64  `json:"source"`
	// Target is the last restored message that the consumer had come to, or nil
	// if it had come to none.
	Target *int64 `json:"target"`
	// NotStored says why Target is not now the consumer's stored offset, if it is not.
	NotStored string `json:"not_stored,omitempty"`
}

// run is count messages at consecutive offsets. Messages are numbered from 1,
// in the order in which they are restored.
type run struct{ number, offset, count int64 }

type runs []run

func (r runs) continuedBy(next run) bool {
	if len(r) == 0 {
		return false
	}
	last := r[len(r)-1]
	return last.number+last.count == next.number && last.offset+last.count == next.offset
}

func (r runs) with(next run) runs {
	if r.continuedBy(next) {
		r[len(r)-1].count += next.count
		return r
	}
	return append(r, next)
}

// from returns the runs that have the given number or later ones.
func (r runs) from(number int64) runs {
	return r[sort.Search(len(r), func(i int) bool { return r[i].number+r[i].count > number }):]
}

// sourceOffsets gathers where the selected messages were in the source.
type sourceOffsets struct {
	count int64
	runs  runs
	// consumers are in the order of their offsets. The first passed of them have their numbers.
	consumers []consumerPlace
	passed    int
}

// consumerPlace has the number of the last message at or before a consumer's offset.
type consumerPlace struct {
	name           string
	offset, number int64
}

func newSourceOffsets(details *manifest.Stream) *sourceOffsets {
	s := &sourceOffsets{}
	if details != nil {
		for _, name := range slices.Sorted(maps.Keys(details.ConsumerOffsets)) {
			s.consumers = append(s.consumers, consumerPlace{name: name, offset: details.ConsumerOffsets[name]})
		}
	}
	slices.SortStableFunc(s.consumers, func(a, b consumerPlace) int { return cmp.Compare(a.offset, b.offset) })
	return s
}

// add takes the offset of the next message.
func (s *sourceOffsets) add(offset int64) {
	s.count++
	if next := (run{s.count, offset, 1}); len(s.runs) < maxOffsetRanges || s.runs.continuedBy(next) {
		s.runs = s.runs.with(next)
	}
	for ; s.passed < len(s.consumers) && s.consumers[s.passed].offset < offset; s.passed++ {
		s.consumers[s.passed].number = s.count - 1
	}
}

// mapTo joins the source's runs with the target's.
func (s *sourceOffsets) mapTo(target runs) *OffsetMap {
	m := &OffsetMap{Ranges: []OffsetRange{}, Unlisted: s.count}
	for _, from := range s.runs {
		for _, to := range target.from(from.number) {
			first, end := max(from.number, to.number), min(from.number+from.count, to.number+to.count)
			if first >= end || len(m.Ranges) == maxOffsetRanges {
				break
			}
			m.Ranges = append(m.Ranges, OffsetRange{Source: from.offset + first - from.number, Target: to.offset + first - to.number, Count: end - first})
			m.Unlisted = s.count - (end - 1)
		}
	}
	for i, place := range s.consumers {
		if i >= s.passed {
			place.number = s.count
		}
		consumer := ConsumerOffset{Name: place.name, Source: place.offset}
		if later := target.from(place.number); len(later) > 0 && later[0].number <= place.number {
			consumer.Target = new(later[0].offset + place.number - later[0].number)
		}
		m.Consumers = append(m.Consumers, consumer)
	}
	return m
}

// offsetLines describes the renumbering of streams for a person; the JSON report has every range.
func offsetLines(queues []QueueReport) (lines []string) {
	const shown = 3
	for _, q := range queues {
		if q.Offsets == nil {
			continue
		}
		ranges := q.Offsets.Ranges
		for _, r := range ranges[:min(len(ranges), shown)] {
			lines = append(lines, fmt.Sprintf("%s: offsets %d to %d are now %d to %d", q.Target, r.Source, r.Source+r.Count-1, r.Target, r.Target+r.Count-1))
		}
		if len(ranges) > shown {
			lines = append(lines, fmt.Sprintf("%s: and %s more, which the JSON report lists", q.Target, page.Count(len(ranges)-shown, "range")))
		}
		for _, c := range q.Offsets.Consumers {
			lines = append(lines, fmt.Sprintf("%s: %s", q.Target, c))
		}
	}
	return lines
}

// String describes the consumer's offset on one line.
func (c ConsumerOffset) String() string {
	text := fmt.Sprintf("offset %d of consumer %q", c.Source, c.Name)
	if c.Target != nil {
		text += fmt.Sprintf(" is now %d", *c.Target)
	}
	if c.NotStored != "" {
		text += " (not stored, as " + c.NotStored + ")"
	}
	return text
}
