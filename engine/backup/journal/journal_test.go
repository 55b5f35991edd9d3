package journal

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// The companion is a list from which acknowledgements remove a prefix, and the job may die at any step.
func TestTailNeverDropsAMessageAndDoublesOnlyIdenticalOnes(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		const count = 40
		distinct := rapid.Bool().Draw(t, "distinct")
		digests := rapid.SliceOfN(rapid.Uint16Range(0, 2), count, count).Draw(t, "digests")
		for i := range digests {
			if distinct {
				digests[i] = uint16(i)
			}
		}
		var durable tail
		var stored []int
		head, everDelivered := 0, 0
		for deaths := rapid.IntRange(0, 8).Draw(t, "deaths"); len(stored) == 0 || stored[len(stored)-1] < count-1 || deaths >= 0; deaths-- {
			live, s, first := tail{Last: durable.Last, Heads: slices.Clone(durable.Heads)}, &session{consumer: &sharedConsumer{}, window: count}, head
			for lostAcks, alive := 0, true; alive; {
				var spooled []int
				for range rapid.IntRange(1, 6).Draw(t, "deliveries") {
					if next := first + int(s.delivered); next < count {
						if s.admit(&live, next < everDelivered, digests[next]) {
							spooled = append(spooled, next)
							live.add(digests[next])
						}
						everDelivered = max(everDelivered, next+1)
					}
				}
				step := "ack"
				if deaths > 0 {
					step = rapid.SampledFrom([]string{"ack", "lose ack", "die before commit", "die after commit"}).Draw(t, "step")
				}
				if step == "die before commit" {
					break
				}
				through := live.holdLast()
				stored, durable = append(stored, spooled...), tail{Last: live.Last, Heads: slices.Clone(live.Heads)}
				if tag := s.tagThrough(through); step == "ack" && tag != 0 {
					head, s.acknowledged = first+int(tag), tag
				} else if step != "ack" {
					lostAcks++
					distinct = distinct && lostAcks+len(durable.Heads) <= maxHeads
				}
				alive = step != "die after commit" && !s.mismatched && first+int(s.delivered) < count
			}
		}
		if once := slices.Compact(slices.Sorted(slices.Values(stored))); len(once) != count || distinct && len(stored) != count {
			t.Fatalf("stored %v", stored)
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
	for name, c := range map[string]struct {
		routed, extra, toDefault func(at int64) int64
		want                     reason.Code
	}{
		"quiet":                         {none, none, none, ""},
		"default exchange of another":   {busy, none, once(9), ""},
		"busy, and collected unevenly":  {busy, func(at int64) int64 { return at / 5000 % 3 }, none, ""},
		"one message to a quiet queue":  {none, once(1), once(1), reason.DefaultExchange},
		"one message to a busy queue":   {busy, once(1), once(1), reason.DefaultExchange},
		"a restore":                     {none, once(500), none, reason.Bypassed},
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

func TestClockDoesNotStepBack(t *testing.T) {
	t.Parallel()
	var c clock
	if ahead := c.advance(c.now() + 3_600_000); c.now() != ahead {
		t.Errorf("the clock went from %d to %d", ahead, c.now())
	}
}
