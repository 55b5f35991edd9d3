package journal

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// longWait is the shortest wait in a companion in which messages of an unknown expiration are assumed to expire.
	longWait = 1000
	// verdictTimeout is how long the counters have to clear a companion that was nearly full. Those of a busy queue never do.
	verdictTimeout = 2 * counterLag
)

// tally finds the messages that a companion counted and never delivered. It is the second route to what
// [backlog] finds, and needs no knowledge of sizes or expirations. It is exact only while the queue is idle.
type tally struct {
	// Read is what the companion's counter may reach with nothing lost.
	Read  int64 `json:"read"`
	Known bool  `json:"known,omitempty"`
	// DeadLetters are among Read, and came since the queue was last idle. The counter
	// leaves them out unless an application has published them again, so each may hide a loss.
	DeadLetters int64 `json:"dead_letters,omitempty"`
	// Incomplete means that the companion has had messages which its counter left out.
	Incomplete bool `json:"incomplete,omitempty"`
	// Until is the time up to which nothing is lost without a gap.
	Until int64 `json:"until"`
	// ExactUntil is that time as of when the queue was last idle. A later loss may not have shown in full.
	ExactUntil int64 `json:"exact_until,omitempty"`
	// Waited spans the long waits, with no gap, since the queue was last idle.
	Waited *manifest.Range `json:"waited,omitempty"`
	// NearlyFull is a span that becomes a gap unless the counter shows that nothing was dropped.
	NearlyFull *manifest.Range `json:"nearly_full,omitempty"`
	// LastLoss is the last gap that accounts for such messages.
	LastLoss manifest.Gap `json:"last_loss,omitzero"`
}

func (t *tally) add(isDeadLetter bool) {
	if t.Read++; isDeadLetter {
		t.DeadLetters, t.Incomplete = t.DeadLetters+1, true
	}
}

func (t *tally) addWait(span manifest.Range) {
	if span.Last-span.First >= longWait {
		t.Waited = t.Waited.Extend(span.First).Extend(span.Last)
	}
}

// observe takes a sample from before the companion was last empty, and returns the gaps that it shows.
func (t *tally) observe(s sample, lastArrival int64) (gaps []manifest.Gap) {
	settled := s.At - counterLag
	lost, idle := s.Companion-t.Read, lastArrival < settled
	switch {
	case !t.Known:
	case lost > 0:
		gaps = append(gaps, t.explain(lost, s.At))
	case idle && lost+t.DeadLetters > 0 && t.Waited != nil:
		gaps = append(gaps, manifest.Gap{Range: *t.Waited, Code: reason.Expired})
	}
	if idle {
		t.Incomplete, t.ExactUntil = t.Incomplete || t.Known && lost < 0, settled
		if t.NearlyFull != nil && t.NearlyFull.Last < settled && t.canVouch() {
			t.NearlyFull = nil
		}
		// A loss in a wait that has only just ended may not show yet.
		if t.DeadLetters = 0; t.Waited != nil && t.Waited.Last < settled {
			t.Waited = nil
		}
	}
	if idle || t.Known && lost > 0 {
		t.Read, t.Known = s.Companion, true
	}
	t.Until = max(t.Until, settled)
	return gaps
}

// explain returns the gap in which messages are lost that the counter shows at a time.
func (t *tally) explain(lost, at int64) manifest.Gap {
	gap := manifest.Gap{Range: manifest.Range{First: t.Until, Last: at}, Code: reason.Expired}
	switch {
	case t.NearlyFull != nil:
		gap, t.NearlyFull = manifest.Gap{Range: *t.NearlyFull, Code: reason.Overflow}, nil
	case t.LastLoss.Code != "" && (t.LastLoss.Last >= t.Until || t.lastLossIsStillShowing()):
		gap = t.LastLoss
	case t.Waited != nil: // The counter of a busy queue shows a loss late.
		gap.Extend(t.Waited.First)
	}
	gap.Messages = lost
	return gap
}

// lastLossIsStillShowing reports whether the queue has been busy ever since the last loss, and no message has waited since.
// Its counter lags by a varying time, so it shows that loss bit by bit.
func (t *tally) lastLossIsStillShowing() bool {
	return t.LastLoss.Last >= t.ExactUntil && (t.Waited == nil || t.Waited.Last <= t.LastLoss.Last)
}

func (t *tally) canVouch() bool { return t.Known && !t.Incomplete }

// overdue returns the gap of a companion that was nearly full, once the counter cannot clear it. Otherwise it returns nil.
func (t *tally) overdue(now int64) *manifest.Gap {
	span := t.NearlyFull
	if span == nil || t.canVouch() && now <= span.Last+verdictTimeout {
		return nil
	}
	t.NearlyFull = nil
	return &manifest.Gap{Range: *span, Code: reason.Overflow}
}
