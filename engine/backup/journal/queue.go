package journal

import (
	"encoding/json"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// queue is what the recorder knows of one journaled queue. The lock of the [appender] guards it.
type queue struct {
	number uint32
	entry  manifest.JournaledQueue
	state  state
	events event.Queue

	// companion is the name of the queue to read, or empty while there is none.
	companion string
	limit     amount
	// boundUntil is when the companion was last seen to have the queue's bindings.
	boundUntil int64
	// session is nil while the companion is not being read.
	session *session
	// fedOverAMQP10 is set once the queue has shown a sign of that.
	fedOverAMQP10 bool
	// uncountable is set once the broker has said that it keeps no counters.
	uncountable bool
	// waiting is how many messages the companion last said were ready.
	waiting int64
	// committed is the number of the last message in the last commit.
	committed int64
}

// state is what outlasts a run and a cycle, in the manifest. Times are those of the recorder's [clock].
type state struct {
	SavedAt int64 `json:"saved_at"`
	// Opening means that a new journal covers nothing yet, because the counters have not shown from when it can.
	Opening bool `json:"opening,omitempty"`
	// ReadTo is the last time at which the companion is known to have been read to its end.
	ReadTo      int64 `json:"read_to"`
	LastArrival int64 `json:"last_arrival,omitempty"`
	// CreatedAt and BoundAt are the companion's, as they were last seen.
	CreatedAt int64 `json:"created_at"`
	BoundAt   int64 `json:"bound_at"`
	// Window is the consumer's prefetch. A smaller one would take only a part of
	// what a killed run has returned, and returning that part would reorder the companion.
	Window int `json:"window"`
	// AMQP10 is the protocol of the consumer.
	AMQP10   bool     `json:"amqp10,omitempty"`
	Tail     tail     `json:"tail,omitzero"`
	Backlog  backlog  `json:"backlog,omitzero"`
	Counters counters `json:"counters"`
	Tally    tally    `json:"tally"`
	Balance  balance  `json:"balance,omitzero"`
	Depths   depths   `json:"depths,omitzero"`
	// Link is the gap of an AMQP 1.0 link that was attached at the last look, or nil.
	Link *manifest.Gap `json:"link,omitempty"`
}

// resumeQueue continues from a manifest's entry.
func resumeQueue(entry manifest.JournaledQueue) (*queue, error) {
	q := &queue{entry: entry, boundUntil: entry.Covered.Last}
	if err := json.Unmarshal(entry.Resume, &q.state); err != nil {
		return nil, fmt.Errorf("the journal of queue %q in vhost %q is %w: %w. Choose another backup_id", entry.Name, entry.Vhost, manifest.ErrDamaged, err)
	}
	q.committed = q.state.Tail.Last.Number
	return q, nil
}

// newQueue begins a queue's journal. absentAt is the last time at which a job looked and did not find the queue, or 0.
func newQueue(found companion.State, absentAt, now int64) *queue {
	// What an older companion has delivered already is in no manifest that we know.
	first := now
	if absentAt != 0 {
		first = absentAt
	}
	q := &queue{boundUntil: first, entry: manifest.JournaledQueue{
		Name: found.Queue.Name, Vhost: found.Queue.Vhost, Covered: manifest.Range{First: first, Last: first},
	}}
	q.state = state{ReadTo: min(first, millis(found.CreatedAt)), CreatedAt: millis(found.CreatedAt), BoundAt: millis(found.BoundAt)}
	if found.Companion == "" {
		q.state.ReadTo = first
	}
	q.state.Counters.restart(now)
	q.state.Tally = tally{Known: found.Created, Until: first}
	if absentAt != 0 {
		q.state.BoundAt = 0 // The time until it was bound is a gap.
	}
	return q
}

// follow takes what is now known of the queue's companion.
func (q *queue) follow(found companion.State, now int64) {
	q.companion, q.limit = found.Companion, amount{Messages: found.MaxLength, Bytes: found.MaxBytes}
	if q.entry.Deleted = found.Retired; found.Retired {
		return
	}
	q.entry.Remains = false
	declared := found.Queue
	q.entry.QueueType, q.entry.Durable, q.entry.AutoDelete, q.entry.Arguments = declared.Type, declared.Durable, declared.AutoDelete, declared.Arguments

	s, unchecked := &q.state, manifest.Range{First: q.boundUntil, Last: now}
	switch createdAt, boundAt := millis(found.CreatedAt), millis(found.BoundAt); {
	case !found.Journaled():
		q.addGap(manifest.Gap{Range: unchecked, Code: found.Refusal.Code})
		s.Counters.restart(now)
		s.BoundAt = 0
		if found.Companion == "" {
			s.ReadTo = now
		}
	case createdAt != s.CreatedAt:
		q.addGap(manifest.Gap{Range: manifest.Range{First: min(s.ReadTo, q.boundUntil), Last: now}, Code: reason.CompanionMissing})
		s.Counters.restart(now)
		s.CreatedAt, s.BoundAt, s.Tally = createdAt, boundAt, tally{Until: now, NearlyFull: s.Tally.NearlyFull, Incomplete: s.Tally.Incomplete}
	case boundAt != s.BoundAt:
		q.addGap(manifest.Gap{Range: unchecked, Code: reason.Unbound})
		s.Counters.excuse(now)
		s.BoundAt = boundAt
	}
	if found.Bypass.Code != "" {
		q.addGap(manifest.Gap{Range: unchecked, Code: found.Bypass.Code})
	}
	q.boundUntil = max(q.boundUntil, min(millis(found.CheckedAt), now))
}

// count takes a reading of the broker's counters.
func (q *queue) count(s sample) {
	switch gap := q.state.Counters.observe(s); {
	case gap == nil:
	case q.state.Opening:
		// The counters lag, so they cannot tell a publish just before the journal began from one that passed it by.
		q.entry.Covered = manifest.Range{First: gap.Last, Last: gap.Last}
	default:
		q.addGap(*gap)
	}
	q.state.Opening = q.state.Opening && q.isSettling()
	recent, readTo, lastArrival := q.state.Counters.recent, q.state.ReadTo, q.state.LastArrival
	read := slices.IndexFunc(recent, func(s sample) bool { return s.At > readTo })
	if read < 1 {
		return
	}
	for _, gap := range q.state.Tally.observe(recent[read-1], lastArrival) {
		q.addLoss(gap)
	}
	if old, found := q.state.Counters.previous(); found && old.At <= readTo && lastArrival < recent[read-1].At-counterLag {
		next := q.state.Balance
		if gap := next.observe(old, s, q.state.Tail.Last.Number); gap != nil {
			q.addGap(*gap)
		}
		q.state.Balance = next
	}
}

// isSettling reports whether the counters are about to show if all that reaches the queue reaches its companion.
func (q *queue) isSettling() bool {
	return q.state.Counters.SettlesAt != 0 && q.state.BoundAt != 0 && !q.entry.Deleted && !q.uncountable
}

// settleBacklog takes a span at whose end the companion was empty.
func (q *queue) settleBacklog(span manifest.Range, readAtEnd amount) {
	tally, waited := &q.state.Tally, q.state.Backlog.Behind
	gaps, nearlyFull := q.state.Backlog.settle(span, readAtEnd, q.limit)
	for _, gap := range gaps {
		q.addLoss(gap)
	}
	if waited && len(gaps) == 0 {
		tally.addWait(span)
	}
	if tally.Incomplete = tally.Incomplete || q.state.AMQP10; nearlyFull {
		tally.NearlyFull = tally.NearlyFull.Extend(span.First).Extend(span.Last)
	}
}

// followLink takes why an AMQP 1.0 link may be passing the queue's bindings by, or "" if none is. The
// link may have been there since the look before, and one that is gone may have lasted until now.
func (q *queue) followLink(cause reason.Code, lookBefore, now int64) {
	if last := q.state.Link; last != nil {
		q.addGap(manifest.Gap{Range: manifest.Range{First: last.Last, Last: now}, Code: last.Code})
	}
	if q.state.Link = nil; cause != "" {
		q.state.Link = &manifest.Gap{Range: manifest.Range{First: lookBefore, Last: now}, Code: cause}
		q.addGap(*q.state.Link)
	}
}

// cannotCount is for a broker that keeps no counters.
func (q *queue) cannotCount(now int64) {
	q.addGap(manifest.Gap{Range: manifest.Range{First: q.state.Counters.Until, Last: now}, Code: reason.Uncounted})
	q.state.Counters.restart(now)
	q.uncountable = true
}

// addLoss adds a gap for messages that reached the companion.
func (q *queue) addLoss(gap manifest.Gap) {
	if last := &q.state.Tally.LastLoss; gap.Last >= last.Last {
		*last = manifest.Gap{Range: gap.Range, Code: gap.Code}
	}
	q.addGap(gap)
}

// addGap reports a gap once, however long it goes on.
func (q *queue) addGap(gap manifest.Gap) {
	continues := func(old manifest.Gap) bool {
		return old.Code == gap.Code && old.First <= gap.Last && gap.First <= old.Last
	}
	if !slices.ContainsFunc(q.entry.Gaps, continues) {
		q.events.Log().Warn(gap.String())
		q.events.Emit(event.Event{Kind: event.JournalGap, Text: string(gap.Code)})
	}
	q.entry.Gaps = manifest.WithGap(q.entry.Gaps, gap)
	if gap.Last >= q.state.Balance.At-counterLag {
		q.state.Balance = balance{} // The gap explains a surplus.
	}
}

// describe returns the entry for a manifest that lists every record appended so far.
func (q *queue) describe(now int64) manifest.JournaledQueue {
	if gap := q.state.Tally.overdue(now); gap != nil {
		q.addLoss(*gap)
	}
	// A message that is read later may have arrived in the millisecond of ReadTo.
	wholeUntil := min(q.state.ReadTo-1, q.boundUntil)
	if undecided := q.state.Tally.NearlyFull; undecided != nil {
		wholeUntil = min(wholeUntil, undecided.First-1)
	}
	if !q.state.Opening {
		q.entry.Covered.Last = max(q.entry.Covered.Last, wholeUntil)
	}
	q.entry.CountedUntil, q.state.SavedAt = min(q.state.Counters.Until, q.entry.Covered.Last), now
	entry := q.entry
	entry.Resume, _ = json.Marshal(q.state) //nolint:errchkjson // It has only numbers and codes.
	return entry
}
