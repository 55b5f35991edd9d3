// Package offsets maps a stream's offsets in a backup to those in the restored
// stream. It does no I/O.
package offsets

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sort"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// maxRanges keeps a report small. Each offset that a consumer stored in
// the source ends a range, and there may be millions.
const maxRanges = 1000

// Map says where a restored stream's messages are now.
type Map struct {
	Ranges []Range `json:"ranges"`
	// Unlisted is how many messages follow the last range, when there are too many ranges to list.
	Unlisted int64 `json:"unlisted,omitempty"`
	// Approximate means that other publishers wrote into the same chunks, so a
	// message may be a little later than its range says.
	Approximate bool       `json:"approximate,omitempty"`
	Consumers   []Consumer `json:"consumers,omitempty"`
}

// Range is Count messages in a row, from Source on in the backup and from
// Target on in the restored stream.
type Range struct {
	Source int64 `json:"source"`
	Target int64 `json:"target"`
	Count  int64 `json:"count"`
}

// Consumer is what became of a consumer's stored offset.
type Consumer struct {
	Name   string `json:"name"`
	Source int64  `json:"source"`
	// Target is the last restored message that the consumer had reached, or nil
	// if it had reached none.
	Target *int64 `json:"target"`
	// NotStored says why Target is not now the consumer's stored offset, if it is not.
	NotStored string `json:"not_stored,omitempty"`
}

// Run is Count messages at consecutive offsets. Messages are numbered from 1,
// in the order in which they are restored.
type Run struct{ Number, Offset, Count int64 }

// Runs are in the order of their numbers.
type Runs []Run

func (r Runs) continuedBy(next Run) bool {
	if len(r) == 0 {
		return false
	}
	last := r[len(r)-1]
	return last.Number+last.Count == next.Number && last.Offset+last.Count == next.Offset
}

// With appends next, or extends the last run by it.
func (r Runs) With(next Run) Runs {
	if r.continuedBy(next) {
		r[len(r)-1].Count += next.Count
		return r
	}
	return append(r, next)
}

// from returns the runs that have the given number or later numbers.
func (r Runs) from(number int64) Runs {
	return r[sort.Search(len(r), func(i int) bool { return r[i].Number+r[i].Count > number }):]
}

// Source gathers where the selected messages were in the source.
type Source struct {
	count int64
	runs  Runs
	// consumers are in the order of their offsets. Only consumers[:passed] have their numbers yet.
	consumers []consumerPlace
	passed    int
}

// consumerPlace has the number of the last message at or before a consumer's offset.
type consumerPlace struct {
	name           string
	offset, number int64
}

// NewSource starts with no messages. details may be nil.
func NewSource(details *manifest.Stream) *Source {
	s := &Source{}
	if details != nil {
		for _, name := range slices.Sorted(maps.Keys(details.ConsumerOffsets)) {
			s.consumers = append(s.consumers, consumerPlace{name: name, offset: details.ConsumerOffsets[name]})
		}
	}
	slices.SortStableFunc(s.consumers, func(a, b consumerPlace) int { return cmp.Compare(a.offset, b.offset) })
	return s
}

// Add takes the offset of the next message.
func (s *Source) Add(offset int64) {
	s.count++
	if next := (Run{s.count, offset, 1}); len(s.runs) < maxRanges || s.runs.continuedBy(next) {
		s.runs = s.runs.With(next)
	}
	for ; s.passed < len(s.consumers) && s.consumers[s.passed].offset < offset; s.passed++ {
		s.consumers[s.passed].number = s.count - 1
	}
}

// MapTo joins the source's runs with the target's.
func (s *Source) MapTo(target Runs) *Map {
	m := &Map{Ranges: []Range{}, Unlisted: s.count}
	for _, from := range s.runs {
		for _, to := range target.from(from.Number) {
			first, end := max(from.Number, to.Number), min(from.Number+from.Count, to.Number+to.Count)
			if first >= end || len(m.Ranges) == maxRanges {
				break
			}
			m.Ranges = append(m.Ranges, Range{Source: from.Offset + first - from.Number, Target: to.Offset + first - to.Number, Count: end - first})
			m.Unlisted = s.count - (end - 1)
		}
	}
	for i, place := range s.consumers {
		if i >= s.passed {
			place.number = s.count
		}
		consumer := Consumer{Name: place.name, Source: place.offset}
		if later := target.from(place.number); len(later) > 0 && later[0].Number <= place.number {
			consumer.Target = new(later[0].Offset + place.number - later[0].Number)
		}
		m.Consumers = append(m.Consumers, consumer)
	}
	return m
}

// String describes the consumer's offset on one line.
func (c Consumer) String() string {
	text := fmt.Sprintf("offset %d of consumer %q", c.Source, c.Name)
	if c.Target != nil {
		text += fmt.Sprintf(" is now %d", *c.Target)
	}
	if c.NotStored != "" {
		text += " (not stored: " + c.NotStored + ")"
	}
	return text
}
