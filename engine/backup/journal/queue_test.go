package journal

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	modelLimit = 1000
	modelSize  = 10
	second     = 1000
)

// watched is a journaled queue, with a broker whose counters are five seconds old.
type watched struct {
	*queue

	now int64
	// published and accounted are the truth, and history has it for each second.
	published, accounted int64
	history              []sample
}

func newWatched() *watched {
	w := &watched{queue: &queue{limit: amount{Bytes: modelLimit}, events: event.Observer{}.Queue("/", "q", "")}}
	w.state.Tally.Known = true
	w.run(30, 0)
	return w
}

func (w *watched) publish(count int64) {
	w.published, w.accounted = w.published+count, w.accounted+count
}

func (w *watched) deliver(count int, isDeadLetter bool) {
	for range count {
		w.state.LastArrival = w.now
		w.state.Tail.add(0)
		w.state.Tally.add(isDeadLetter)
		w.state.Backlog.add(modelSize)
	}
}

func (w *watched) tick() {
	w.now += second
	w.history = append(w.history, sample{Queue: w.published, Companion: w.published, accounted: new(w.accounted)})
}

// run has the job keep up for some seconds, in each of which so many messages arrive.
func (w *watched) run(seconds, rate int) {
	for range seconds {
		w.tick()
		w.publish(int64(rate))
		w.deliver(rate, false)
		w.settleBacklog(manifest.Range{First: w.state.ReadTo, Last: w.now - 1}, w.state.Backlog.Read)
		w.state.ReadTo, w.boundUntil = w.now-1, w.now
		s := w.history[max(0, len(w.history)-5)]
		s.At = w.now
		w.count(s)
		w.describe(w.now)
	}
}

// away stops the job for a minute, and returns when something was sent meanwhile.
func (w *watched) away(published int64, kept, deadLetters int) (sentAt int64) {
	w.publish(published)
	w.accounted, sentAt = w.accounted+int64(deadLetters), w.now+1
	for range 60 {
		w.tick()
	}
	w.state.Counters.recent = nil
	w.deliver(kept, false)
	w.deliver(deadLetters, true)
	w.state.Backlog.Behind, w.state.Backlog.Peak = true, modelLimit
	return sentAt
}

func TestAGapNeedsEvidenceOrADoubtThatNothingRemoves(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		published, unseen, purged int64
		kept, deadLetters, rate   int
		want                      string
	}{
		"away":                              {published: 50, kept: 50},
		"away, and purged":                  {published: 50, kept: 50, purged: 50},
		"away, with dead letters":           {published: 20, kept: 20, deadLetters: 20},
		"nearly full":                       {published: 80, kept: 80},
		"nearly full, less a large message": {published: 81, kept: 80, want: "overflow 1"},
		"nearly full, and never idle":       {published: 80, kept: 80, rate: 1, want: "overflow 0"},
		"nearly full of dead letters":       {deadLetters: 80, want: "overflow 0"},
		"full":                              {published: 130, kept: 100, want: "overflow 30"},
		"expired":                           {published: 5, want: "expired 5"},
		"expired behind dead letters":       {published: 5, deadLetters: 20, want: "expired 0"},
		"sent by the name over AMQP 1.0":    {published: 5, kept: 5, unseen: 1, want: "bypassed 0"},
	} {
		w := newWatched()
		w.accounted += c.unseen - c.purged
		sentAt := w.away(c.published, c.kept, c.deadLetters)
		w.run(1, c.rate)
		if c.kept == 80 && len(w.entry.Gaps) == 0 && w.entry.Covered.Last >= sentAt {
			t.Errorf("%s: the journal is said to be whole before the counters have shown it", name)
		}
		w.run(40, c.rate)
		var gaps []string
		for _, gap := range w.entry.Gaps {
			if gaps = append(gaps, fmt.Sprint(gap.Code, " ", gap.Messages)); sentAt < gap.First || gap.Last < sentAt {
				t.Errorf("%s: the gap %v does not have the time %d", name, gap.Range, sentAt)
			}
		}
		if got := strings.Join(gaps, ""); got != c.want || w.entry.Covered.Last < w.now-second {
			t.Errorf("%s: the gaps are %q, want %q. At %d the journal covers until %d", name, got, c.want, w.now, w.entry.Covered.Last)
		}
	}
}

func TestALinksGapLastsUntilTheLinkIsSeenToBeGone(t *testing.T) {
	t.Parallel()
	w := newWatched()
	w.followLink(reason.DefaultExchange, 10, 20)
	w.followLink("", 80, 90)
	w.followLink("", 90, 100)
	if gaps := w.entry.Gaps; len(gaps) != 1 || gaps[0].Range != (manifest.Range{First: 10, Last: 90}) {
		t.Errorf("the gaps are %v", gaps)
	}
}

func TestANewJournalCoversOnlyWhatItsCountersVouchFor(t *testing.T) {
	t.Parallel()
	const began = 100 * second
	for name, c := range map[string]struct {
		toQueue, toDefault int64
		inDoubt            bool
	}{
		"the queue was just filled":           {toQueue: 100},
		"the default exchange was just used":  {toDefault: 40},
		"either may have been the other, too": {toQueue: 100, toDefault: 40, inDoubt: true},
	} {
		q := newQueue(companion.State{Companion: "c", CreatedAt: time.UnixMilli(began), BoundAt: time.UnixMilli(began)}, 0, began)
		q.events, q.state.Opening = event.Observer{}.Queue("/", "q", ""), true
		now := int64(began)
		for s := (sample{}); q.isSettling(); s = (sample{Queue: c.toQueue, Default: c.toDefault}) {
			if covered := q.describe(now).Covered; covered.Last != began {
				t.Errorf("%s: the journal covers %v before its counters have settled", name, covered)
			}
			now += 3 * second
			s.At, q.state.ReadTo, q.boundUntil = now, now+1, now
			q.count(s)
		}
		want := manifest.Range{First: began, Last: now}
		if c.inDoubt {
			want.First = now
		}
		if entry := q.describe(now); entry.Covered != want || len(entry.Gaps) > 0 || now != began+counterLag {
			t.Errorf("%s: at %d the journal covers %v with the gaps %v, want %v and none", name, now, entry.Covered, entry.Gaps, want)
		}
	}
}

func TestTheLastMessageIsHeldForAsLongAsItCanBe(t *testing.T) {
	t.Parallel()
	const minute = 60 * second
	for name, c := range map[string]struct {
		idle, unanswered       int64
		ttl                    *int64
		deleted, leaving, want bool
	}{
		"idle for a minute":         {idle: minute},
		"near the consumer timeout": {idle: 4 * minute, want: true},
		"about to expire":           {idle: minute, ttl: new(int64(2 * minute)), want: true},
		"out of reach":              {idle: 4 * minute, unanswered: minute},
		"of a deleted queue":        {deleted: true, want: true},
		"before a new consumer":     {leaving: true, want: true},
	} {
		q := &queue{session: &session{consumer: &sharedConsumer{}, delivered: 1, leaving: c.leaving}}
		q.state.Tail.add(0)
		q.entry.Deleted, q.state.ReadTo, q.state.Backlog.ShortestTTL = c.deleted, c.idle-c.unanswered, c.ttl
		if got := q.mustLetGo(c.idle, time.Second); got != c.want {
			t.Errorf("%s: it is let go: %t", name, got)
		}
	}
}

func TestABacklogThatIsOnItsWayIsNotTakenForAnEmptyCompanion(t *testing.T) {
	t.Parallel()
	const full = modelLimit / modelSize
	for code, arriving := range map[reason.Code]int{reason.Overflow: full, reason.Expired: 0} {
		w := newWatched()
		sentAt := w.away(2*full, 0, 0)
		w.session = &session{window: 10 * full, expected: full}
		probeFor := func(seconds int) {
			for range seconds {
				w.tick()
				w.endProbe(w.beginProbe(w.now), broker.QueueState{Consumers: 1})
			}
		}
		if probeFor(5); w.state.ReadTo >= sentAt {
			t.Errorf("%s: the companion counts as read before its messages have come", code)
		}
		w.deliver(arriving, false)
		w.session.delivered += int64(arriving)
		probeFor(30)
		if gaps := w.entry.Gaps; len(gaps) != 1 || gaps[0].Code != code || gaps[0].First > sentAt || w.state.ReadTo < w.now-second {
			t.Errorf("%s: at %d the companion is read to %d with the gaps %v, and it lost messages from %d", code, w.now, w.state.ReadTo, gaps, sentAt)
		}
	}
}

func TestALossThatABusyQueueShowsLateIsNoNewGap(t *testing.T) {
	t.Parallel()
	w := newWatched()
	w.away(130, 100, 0)
	w.run(60, 2)
	w.run(40, 0)
	if gaps := w.entry.Gaps; len(gaps) != 1 || gaps[0].Code != reason.Overflow || gaps[0].Messages != 30 {
		t.Errorf("the gaps are %v, want one overflow of 30 messages", gaps)
	}
}
