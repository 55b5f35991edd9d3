package journal

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// model is a companion, from whose list acknowledgements remove a prefix, and a job that may die at any step.
type model struct {
	digests             []uint16
	head, everDelivered int
	durable             tail
	stored              []int
	// exact is false once more acknowledgements may have been lost than a tail allows for.
	exact bool
}

func (t tail) clone() tail { return tail{Last: t.Last, Heads: slices.Clone(t.Heads)} }

// run lasts until the job dies or has had every message.
func (m *model) run(t *rapid.T, steps ...string) {
	live, s, first := m.durable.clone(), &session{consumer: &sharedConsumer{}, window: int64(len(m.digests))}, m.head
	for lostAcks, step := 0, ""; step != "die after commit" && !s.mismatched && first+int(s.delivered) < len(m.digests); {
		var spooled []int
		next := first + int(s.delivered)
		for end := min(next+rapid.IntRange(1, 6).Draw(t, "deliveries"), len(m.digests)); next < end; next++ {
			if s.admit(&live, next < m.everDelivered, m.digests[next]) {
				spooled = append(spooled, next)
				live.add(m.digests[next])
			}
			m.everDelivered = max(m.everDelivered, next+1)
		}
		if step = rapid.SampledFrom(steps).Draw(t, "step"); step == "die before commit" {
			return
		}
		tag := s.tagThrough(live.holdLast())
		m.stored, m.durable = append(m.stored, spooled...), live.clone()
		if step != "ack" {
			lostAcks++
			m.exact = m.exact && lostAcks+len(live.Heads) <= maxHeads
		} else if tag != 0 {
			m.head, s.acknowledged = first+int(tag), tag
		}
	}
}

func TestTailNeverDropsAMessageAndDoublesOnlyIdenticalOnes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		const count = 40
		m := model{exact: rapid.Bool().Draw(t, "distinct"), digests: rapid.SliceOfN(rapid.Uint16Range(0, 2), count, count).Draw(t, "digests")}
		for i := 0; m.exact && i < count; i++ {
			m.digests[i] = uint16(i)
		}
		for range rapid.IntRange(0, 8).Draw(t, "deaths") {
			m.run(t, "ack", "lose ack", "die before commit", "die after commit")
		}
		for range 2 { // The first may only find that the tail does not fit.
			m.run(t, "ack")
		}
		if once := slices.Compact(slices.Sorted(slices.Values(m.stored))); len(once) != count || m.exact && len(m.stored) != count {
			t.Fatalf("stored %v", m.stored)
		}
	})
}

func TestCountersFindWhatBypassedTheCompanion(t *testing.T) {
	t.Parallel()
	const event = 60_000
	once := func(n int64) func(int64) int64 {
		return func(at int64) int64 { return n * min(at/event, 1) }
	}
	none, busy := once(0), func(at int64) int64 { return at / 5000 * 5000 }
	late := func(at int64) int64 { return once(1)(at - 9000) }
	// hidden has the companion collected one message ahead, in one sample.
	hidden := func(at int64) int64 { return once(1)(at) - once(1)(at-12_000) + once(1)(at-15_000) }
	for name, c := range map[string]struct {
		routed, extra, toDefault func(at int64) int64
		want                     reason.Code
	}{
		"quiet":                         {none, none, none, ""},
		"default exchange of another":   {busy, none, once(9), ""},
		"busy, and collected unevenly":  {busy, func(at int64) int64 { return at / 5000 % 3 }, none, ""},
		"one message to a quiet queue":  {none, once(1), once(1), reason.DefaultExchange},
		"one message to a busy queue":   {busy, once(1), once(1), reason.DefaultExchange},
		"one that its queue shows late": {busy, late, once(1), reason.DefaultExchange},
		"one that a sample hides":       {busy, hidden, once(1), reason.DefaultExchange},
		"a brief binding":               {none, once(500), none, reason.Bypassed},
		"counters that start from zero": {func(at int64) int64 { return at % event }, none, none, reason.Uncounted},
	} {
		var counted counters
		var gaps []manifest.Gap
		counted.restart(0)
		for at := int64(0); at < 2*event; at += 3000 {
			if gap := counted.observe(sample{At: at, Queue: c.routed(at) + c.extra(at), Companion: c.routed(at), Default: c.toDefault(at)}); gap != nil {
				gaps = manifest.WithGap(gaps, *gap)
			}
		}
		// The counters show a publish up to their lag after it was made.
		found := len(gaps) == 1 && gaps[0].Code == c.want && gaps[0].First <= event-counterLag && gaps[0].Last >= event
		if !found && (c.want != "" || len(gaps) > 0) || counted.Until < event {
			t.Errorf("%s: the gaps are %v, counted until %d", name, gaps, counted.Until)
		}
	}
}

func TestCountersExcuseWhatCameBeforeABindingWasFollowed(t *testing.T) {
	t.Parallel()
	const bound = 60_000
	var counted counters
	for at := int64(0); at < 2*bound; at += 3000 {
		if at == bound {
			counted.excuse(at)
		}
		if gap := counted.observe(sample{At: at, Queue: 3 * min(at/(bound+5000), 1)}); gap != nil {
			t.Errorf("the counters report %v", gap)
		}
	}
}

func TestClockDoesNotStepBack(t *testing.T) {
	t.Parallel()
	var c clock
	if ahead := c.advance(c.now() + 3_600_000); c.now() != ahead {
		t.Errorf("the clock went from %d to %d", ahead, c.now())
	}
}
