package timeline

import (
	"maps"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Basis says where a queue's messages begin.
type Basis string

// The bases.
const (
	// InWindow is the arrivals in a window.
	InWindow Basis = "window"
	// FromEmpty is the arrivals since the queue was last seen empty.
	FromEmpty Basis = "empty"
	// FromSnapshot is a snapshot that has every message, and the arrivals since.
	FromSnapshot Basis = "snapshot"
	// FromStart is the arrivals since the time that the user gave.
	FromStart Basis = "time_window_start"
	// Unknown is all that the journal has, which may not go back far enough.
	Unknown Basis = "unknown"
	// FromStream is a stream's entries up to the moment.
	FromStream Basis = "stream"
	// Deleted is a queue that no longer existed at the moment.
	Deleted Basis = "deleted"
	// NoJournal is a queue that is not journaled. At a moment it has its last snapshot.
	NoJournal Basis = "not_journaled"
)

// Choice is the messages of one queue: those of Snapshot, if it is set, and then the arrivals from From to To.
type Choice struct {
	Basis    Basis
	From, To int64
	Snapshot *manifest.Queue

	// These are as in [Search].
	depth       *Depth
	fifo, start *int64
	// repeated is how many of the first arrivals with each content are in the snapshot too.
	repeated map[digest]int64
	// mayRepeat arrivals are kept although the snapshot may have them.
	mayRepeat int64
}

// Arrivals is the span that an arrival must touch.
func (c *Choice) Arrivals() manifest.Range {
	if c.Snapshot != nil {
		return manifest.Range{First: c.From - Skew, Last: c.To}
	}
	return manifest.Range{First: c.From, Last: c.To}
}

// Touches reports whether two spans have a moment in common.
func Touches(a, b manifest.Range) bool { return a.First <= b.Last && b.First <= a.Last }

// Filter picks a choice's arrivals from the queue's records, which it is shown once, in order.
type Filter struct {
	choice   *Choice
	repeated map[digest]int64
	digester digester
	// uncertain arrivals may be outside the choice's span. sinceDepth may have come after the recorded depth.
	uncertain, sinceDepth int64
	// unshown are those of sinceDepth that are too recent to have changed the depth. Each change is recorded.
	unshown int64
}

// NewFilter starts one pass over the records.
func (c *Choice) NewFilter() *Filter { return &Filter{choice: c, repeated: maps.Clone(c.repeated)} }

// Takes reports whether a record is a message to restore.
func (f *Filter) Takes(m *message.Message) bool {
	c := f.choice
	if m.Kind == message.Depth || !Touches(arrival(m), c.Arrivals()) {
		return false
	}
	if len(f.repeated) > 0 && Touches(arrival(m), c.aroundSnapshot()) {
		if content := f.digester.of(m); f.repeated[content] > 0 {
			f.repeated[content]--
			return false
		}
	}
	if m.CapturedAt > c.To || c.Basis == InWindow && m.Earliest < c.From {
		f.uncertain++
	}
	if c.depth != nil && m.CapturedAt >= c.depth.At.First {
		if f.sinceDepth++; m.CapturedAt >= c.To-depthLag {
			f.unshown++
		}
	}
	return true
}
