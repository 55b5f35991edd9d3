package timeline

import (
	"math"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const (
	// Skew is how far apart a queue and its journal may get the same message.
	Skew = 1000
	// toleratedExtra messages beyond the recorded depth are never too many.
	toleratedExtra = 1000
	// depthLag is how long an arrival may take to show in a recorded depth: a quorum queue's late report, and the next reading.
	depthLag = 12_000
)

// Depth is how many messages a queue had, at some moment in a span.
type Depth struct {
	Messages int64          `json:"messages"`
	At       manifest.Range `json:"at"`
}

// Event is a journal's record without its content.
type Event struct {
	manifest.Range

	IsDepth               bool
	Ready, Unacknowledged int64
}

// EventOf returns what a [Search] needs of a record.
func EventOf(m *message.Message) Event {
	return Event{Range: arrival(m), IsDepth: m.Kind == message.Depth, Ready: m.Ready, Unacknowledged: m.Unacknowledged}
}

func arrival(m *message.Message) manifest.Range {
	return manifest.Range{First: m.Earliest, Last: m.CapturedAt}
}

// Search goes back from a moment to the last time at which all of one queue's messages were known:
// the queue was empty, or a snapshot has every message. The broker reports no acknowledgements, so
// whatever the queue held at the moment is among those messages, or arrived afterwards.
type Search struct {
	at int64
	// start is the user's word on where to begin, or nil.
	start *int64

	// base has no Basis until one is found, and fallback is the best that there is without one.
	base, fallback Choice
	depth          *Depth
	// behind counts the arrivals before depth, and after those since. fifo is when the oldest message
	// of that depth arrived if messages left in order, or nil if that was longer ago than has been seen.
	behind, after int64
	fifo          *int64
	abandoned     bool
}

// NewSearch starts at a moment. It is then shown each cycle from the newest to the oldest: first
// with [Search.SeeCycle], then its events from the last to the first, then with [Search.EndCycle].
func NewSearch(at int64, start *int64) *Search { return &Search{at: at, start: start} }

// From is the time before which nothing can change the result any more.
func (s *Search) From() int64 {
	switch {
	case s.abandoned:
		return math.MaxInt64
	case s.startsLate():
		return *s.start
	case s.base.Basis != "":
		return s.base.Arrivals().First
	default:
		return math.MinInt64
	}
}

// startsLate never lets the user's start cut off messages that the queue is known to have held.
func (s *Search) startsLate() bool {
	return s.start != nil && s.fifo != nil && *s.start <= *s.fifo && (s.base.Basis == "" || *s.start > s.base.From)
}

// SeeCycle takes when the cycle's journal of the queue begins, and the cycle's snapshot of it, which may be nil.
func (s *Search) SeeCycle(journalFrom int64, snapshot *manifest.Queue) {
	if s.abandoned || journalFrom > s.at {
		return
	}
	s.fallback = Choice{Basis: Unknown, From: journalFrom}
	if snapshot == nil || snapshot.ReadAt == nil || snapshot.ReadAt.Last > s.at {
		return
	}
	s.fallback.Snapshot = snapshot
	if unseen := snapshot.Unseen(); snapshot.Status == manifest.Captured && unseen != nil {
		s.seeDepth(Depth{Messages: snapshot.MessageCount + *unseen, At: *snapshot.ReadAt})
		if *unseen == 0 {
			s.seeBase(Choice{Basis: FromSnapshot, From: snapshot.ReadAt.First, Snapshot: snapshot})
		}
	}
}

// See takes one of the queue's events.
func (s *Search) See(e Event) {
	switch {
	case s.abandoned, e.First > s.at, e.IsDepth && e.Last > s.at:
	case e.IsDepth:
		s.seeDepth(Depth{Messages: e.Ready + max(e.Unacknowledged, 0), At: e.Range})
		if e.Ready == 0 && e.Unacknowledged == 0 {
			s.seeBase(Choice{Basis: FromEmpty, From: e.First})
		}
	case s.depth == nil || e.Last >= s.depth.At.First:
		s.after++
	default:
		if s.behind++; s.behind == s.depth.Messages {
			s.fifo = &e.Last
		}
	}
}

func (s *Search) seeDepth(depth Depth) {
	if s.depth != nil && s.depth.At.Last >= depth.At.Last {
		return
	}
	if s.depth, s.behind, s.fifo = &depth, 0, nil; depth.Messages == 0 {
		s.fifo = &depth.At.First
	}
}

func (s *Search) seeBase(base Choice) {
	if s.base.Basis == "" || base.From > s.base.From {
		s.base = base
	}
}

// EndCycle ends a search whose result would be refused anyway, so that it does not read weeks of a busy queue.
func (s *Search) EndCycle() {
	if s.start == nil && s.base.Basis == "" && s.fifo != nil && isFarGreater(s.behind+s.after, s.depth.Messages+s.after) {
		s.abandoned = true
	}
}

func isFarGreater(count, expected int64) bool { return count-expected > max(expected, toleratedExtra) }

// Choice returns the messages to restore.
func (s *Search) Choice() Choice {
	choice := s.base
	switch {
	case s.startsLate(), s.start != nil && s.depth == nil && (choice.Basis == "" || *s.start > choice.From):
		choice = Choice{Basis: FromStart, From: *s.start}
	case choice.Basis == "" && s.fallback.Basis == "":
		choice = Choice{Basis: Unknown, From: s.at}
	case choice.Basis == "":
		choice = s.fallback
	}
	choice.To, choice.depth, choice.fifo, choice.start = s.at, s.depth, s.fifo, s.start
	return choice
}
