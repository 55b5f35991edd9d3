package archive

import (
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Window selects records by time, both ends included. With neither end it
// selects all; otherwise a record that lacks the clock is outside.
type Window struct {
	// Field is the clock. Empty means the time of capture.
	Field config.TimeField `json:"time_field,omitempty"`
	Start *config.Instant  `json:"start,omitempty"`
	End   *config.Instant  `json:"end,omitempty"`
}

// Overlap is how a segment lies in a window.
type Overlap int

// The overlaps.
const (
	// Inside means that the window has every record.
	Inside Overlap = iota
	// Outside means that it has none.
	Outside
	// Straddles means that only reading the segment can tell.
	Straddles
)

// Unbounded reports whether the window selects everything.
func (w Window) Unbounded() bool { return w.Start == nil && w.End == nil }

// Contains reports whether the window selects r.
func (w Window) Contains(r *message.Message) bool {
	if w.Unbounded() {
		return true
	}
	at, timed := r.CapturedAt, true
	switch w.Field {
	case config.PublishedAt:
		at, timed = PublishedAt(r)
	case config.StoredAt:
		at, timed = r.StoredAt, r.Kind == message.FromStream
	}
	return timed && !w.startsAfter(at) && !w.endsBefore(at)
}

// Classify says how a segment lies in the window, from the manifest alone.
func (w Window) Classify(s Segment) Overlap {
	if w.Unbounded() {
		return Inside
	}
	span, timed := s.Times(w.Field)
	switch {
	case span == nil || w.startsAfter(span.Last) || w.endsBefore(span.First):
		return Outside
	case timed == s.RecordCount && !w.startsAfter(span.First) && !w.endsBefore(span.Last):
		return Inside
	default:
		return Straddles
	}
}

// Times returns the segment's span on one clock, or nil, and how many records have it.
func (s Segment) Times(field config.TimeField) (span *Range, records int64) {
	switch field {
	case config.PublishedAt:
		return s.Timestamps, s.TimestampedCount
	case config.StoredAt:
		return s.StoredAt, s.RecordCount
	default:
		return &s.BackedUpAt, s.RecordCount
	}
}

func (w Window) startsAfter(at int64) bool { return w.Start != nil && int64(*w.Start) > at }

func (w Window) endsBefore(at int64) bool { return w.End != nil && int64(*w.End) < at }
