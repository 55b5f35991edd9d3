package drain

import (
	"cmp"

	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const (
	// windowsInFlight keeps the broker delivering while earlier windows are stored.
	windowsInFlight = 4
	maxWindow       = 16 << 10
	// A classic queue spends more time on each message the more it has unacknowledged.
	maxClassicWindow = 3000
	// A quorum queue loads all of a window's bodies at once.
	maxWindowBytes = 16 << 20
	// Until some messages have shown their size, a window has firstWindow, and then grows by windowGrowth at most.
	firstWindow, windowGrowth = 8, 32
	// leastMemory is used even during an alarm, which only a drain may be able to end.
	leastMemory = 16 << 20
	// recordOverhead is about what a segment adds to a message.
	recordOverhead = 32
)

// sizer chooses how many messages the next window has.
type sizer struct {
	facts safety.Facts
	// memory is how much of the broker's memory the sharers may use together.
	memory  int64
	sharers func() int64
	// A window has no more than maxBytes, and no more than ceiling messages.
	maxBytes, ceiling int64
	// meanSize and limit follow from the last window.
	meanSize, limit int64
	// first is the size that the next window must have, or 0.
	first int64
}

func newSizer(facts safety.Facts, settings config.Backup, freeMemory int64, sharers func() int64) *sizer {
	s := &sizer{
		facts: facts, sharers: sharers, memory: min(max(freeMemory/2, leastMemory), settings.MaxHeldBytes),
		maxBytes: min(maxWindowBytes, settings.SegmentMaxBytes), ceiling: min(maxWindow, cmp.Or(int64(settings.PrefetchCount), maxWindow)),
		meanSize: cmp.Or(facts.MeanSize, facts.Usage.MeanSize), limit: firstWindow,
	}
	if s.meanSize > 0 {
		s.limit *= windowGrowth
	}
	return s
}

func (s *sizer) next() int64 {
	size := s.allowed()
	if s.facts.Queue.Type == config.Classic {
		size = min(size, maxClassicWindow)
	}
	return cmp.Or(s.first, size)
}

// allowed is the largest window that the messages so far show to be safe.
func (s *sizer) allowed() int64 { return min(s.limit, s.largest()) }

func (s *sizer) largest() int64 {
	cost := s.facts.Version.HoldCost(s.facts.Queue.Queue, 1, s.meanSize)
	fit := s.memory / max(1, s.sharers()) / windowsInFlight / cost
	return max(1, min(fit, s.maxBytes/(s.meanSize+recordOverhead), s.ceiling))
}

// fits reports whether so many messages are known to make no more than one window.
func (s *sizer) fits(messages int64) bool {
	return messages <= s.largest() && (s.meanSize > 0 || messages <= s.limit)
}

func (s *sizer) startWith(messages int64) { s.first = messages }

// observe takes a window that has ended.
func (s *sizer) observe(messages, bytes int64) {
	if s.first = 0; messages > 0 {
		s.meanSize, s.limit = max(1, bytes/messages), max(s.limit, messages*windowGrowth)
	}
}
