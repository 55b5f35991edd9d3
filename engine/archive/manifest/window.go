package manifest

import (
	"math"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// Window selects records by time, both ends included. With neither end it
// selects all; otherwise a record without that time is outside.
type Window struct {
	// Field is the time to compare. Empty means the time of capture.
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
		at, timed = publishedAt(r)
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

// Times returns the segment's span of one time field, or nil, and how many records have that field.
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

// publishedAt returns the publisher's timestamp in milliseconds since the
// epoch, and whether the message has one.
func publishedAt(r *message.Message) (int64, bool) {
	if r.Kind.HasSections() {
		return amqp10.CreationTime(r.Body)
	}
	properties, err := content.Parse(r.Properties)
	if err != nil {
		return 0, false
	}
	return TimestampMillis(&properties)
}

// TimestampMillis returns the timestamp property in milliseconds since the epoch, and whether it is set.
func TimestampMillis(properties *content.Properties) (int64, bool) {
	const millisPerSecond = 1000
	seconds, ok := properties.Timestamp()
	return int64(min(seconds, math.MaxInt64/millisPerSecond)) * millisPerSecond, ok
}
