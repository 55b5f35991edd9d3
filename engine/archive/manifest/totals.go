package manifest

import (
	"cmp"
	"fmt"
	"iter"
	"slices"
)

// Derive returns a sorted copy of m, with the counts, totals and status that follow from its queues.
func (m *Manifest) Derive() *Manifest {
	derived := *m
	derived.Queues = append([]Queue{}, m.Queues...)
	slices.SortFunc(derived.Queues, func(a, b Queue) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	derived.Status = cmp.Or(m.Status, Partial) // Only evidence makes a backup complete.
	if derived.Status == Complete && len(m.UnreadVhosts)+len(m.Lacks) > 0 {
		derived.Status = Partial
	}
	derived.TotalMessages, derived.TotalBytes, derived.TotalSegments = 0, 0, 0
	for i := range derived.Queues {
		queue := &derived.Queues[i]
		queue.derive()
		derived.TotalMessages += queue.MessageCount
		if derived.Status == Complete && queue.Status.FallsShort() {
			derived.Status = Partial
		}
	}
	for segment := range derived.Segments() {
		derived.TotalSegments++
		derived.TotalBytes += segment.SizeBytes
	}
	return &derived
}

func (q *Queue) derive() {
	q.Status = cmp.Or(q.Status, Captured)
	if !q.Reusable() {
		q.Position = nil // Reconciliation has found more than the read did.
	}
	if q.Segments = slices.Clip(q.Segments); q.Segments == nil {
		q.Segments = []Segment{}
	}
	q.MessageCount, q.FirstMessageTimestamp, q.LastMessageTimestamp = q.RecordCount(), nil, nil
	var captured *Range
	for i := range q.Segments {
		captured = captured.Extend(q.Segments[i].BackedUpAt.First).Extend(q.Segments[i].BackedUpAt.Last)
	}
	if captured != nil {
		q.FirstMessageTimestamp, q.LastMessageTimestamp = &captured.First, &captured.Last
	}
}

// RecordCount returns how many messages the segments hold.
func (q *Queue) RecordCount() (count int64) {
	for i := range q.Segments {
		count += q.Segments[i].RecordCount
	}
	return count
}

// Contradictions finds the counts and the status that do not match the segments.
func (m *Manifest) Contradictions() []Damage {
	var damage []Damage
	report := func(format string, args ...any) {
		damage = append(damage, Damage{Key: FileName, Kind: Inconsistent, Problem: fmt.Sprintf(format, args...)})
	}
	for _, queue := range m.Queues {
		if count := queue.RecordCount(); count != queue.MessageCount {
			report("counts %d messages in queue %q of vhost %q, and %d in its segments", queue.MessageCount, queue.Name, queue.Vhost, count)
		}
	}
	derived := m.Derive()
	if derived.TotalMessages != m.TotalMessages || derived.TotalBytes != m.TotalBytes || derived.TotalSegments != m.TotalSegments {
		report("has totals of %d messages, %d bytes and %d segments, and its segments add up to %d, %d and %d",
			m.TotalMessages, m.TotalBytes, m.TotalSegments, derived.TotalMessages, derived.TotalBytes, derived.TotalSegments)
	}
	if derived.Status != m.Status {
		report("calls the backup %s, although not every queue was captured", m.Status)
	}
	return damage
}

// Objects returns every object that the manifest names.
func (m *Manifest) Objects() []Object { return append(m.Contents(), m.Pages...) }

// Contents returns the objects that hold definitions or messages.
func (m *Manifest) Contents() []Object {
	count := 1 + len(m.Pages)
	for _, list := range m.segmentLists() {
		count += len(*list)
	}
	objects := make([]Object, 0, count)
	if m.Definitions != nil {
		objects = append(objects, *m.Definitions)
	}
	for segment := range m.Segments() {
		objects = append(objects, segment.Object)
	}
	return objects
}

// Segments yields the segments of each queue, and then the journal's.
func (m *Manifest) Segments() iter.Seq[*Segment] {
	return func(yield func(*Segment) bool) {
		for _, list := range m.segmentLists() {
			for i := range *list {
				if !yield(&(*list)[i]) {
					return
				}
			}
		}
	}
}
