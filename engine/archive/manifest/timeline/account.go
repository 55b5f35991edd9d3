package timeline

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Account says how one queue's messages were chosen, and what may be wrong with them.
type Account struct {
	Basis Basis `json:"basis"`
	// From is when the basis held, or 0 if it has no time.
	From int64 `json:"from,omitempty"`
	// Uncertain messages are included although they may have arrived outside the span, or be included twice.
	Uncertain int64 `json:"uncertain_messages"`
	// Depth is the last that was recorded before a moment. It is nil for a window.
	Depth *Depth `json:"recorded_depth,omitempty"`
	// Surplus is about how many more messages are chosen than the queue held. A depth says how many had
	// left, and never which: a purge looks like a consumer that acknowledged in any order. So none is dropped.
	Surplus int64 `json:"surplus_messages,omitempty"`
	// Unshown arrivals are too recent for Depth to be sure to count them, so they are no part of Surplus.
	Unshown int64 `json:"messages_after_depth,omitempty"`
	// LatestStart is the latest start that the user may give for a moment, or 0 if no depth limits it.
	LatestStart int64 `json:"latest_start,omitempty"`

	// Shortfalls say why messages may be missing. Each text continues a sentence about the queue.
	Shortfalls []reason.Reason `json:"-"`
	// Excess is set if most of the messages had been consumed by the moment.
	Excess *Excess `json:"-"`
	// Uncounted means that the span ends after [Coverage.CountedUntil].
	Uncounted bool `json:"-"`
	// MayLag is a stream of which a running backup has no entry after the moment, so its last ones may not be stored.
	MayLag bool `json:"-"`
	// StartTooLate means that the user's start was not used, as the queue may have held older messages.
	StartTooLate bool `json:"-"`
}

// Excess has the starts among which the user must choose.
type Excess struct {
	// FIFO is where the queue's messages began if they were consumed in order, or 0 if it is unknown.
	FIFO int64
}

// Account judges a finished pass, after which the queue has count messages. The journal is needed up to until.
func (f *Filter) Account(count int64, coverage *Coverage, until int64) Account {
	c := f.choice
	account := Account{Basis: c.Basis, From: c.From, Uncertain: f.uncertain + c.mayRepeat, Depth: c.depth, Uncounted: !coverage.Deleted && until > coverage.CountedUntil}
	if gaps := coverage.Gaps(manifest.Range{First: c.From, Last: until}); len(gaps) > 0 {
		account.Shortfalls = append(account.Shortfalls, describeGaps(gaps, c.From))
	}
	if c.depth != nil {
		account.Surplus, account.Unshown = max(0, count-c.depth.Messages-f.unshown), f.unshown
		if account.LatestStart = c.From; c.fifo != nil {
			account.LatestStart = max(c.From, *c.fifo)
		}
	}
	if c.Basis == InWindow || c.Basis == FromStart {
		return account
	}
	accepted := c.start != nil && *c.start <= c.From
	account.StartTooLate = c.start != nil && !accepted
	switch {
	case c.depth == nil:
	case !accepted && isFarGreater(count, c.depth.Messages+f.sinceDepth):
		if account.Excess = new(Excess); c.fifo != nil {
			account.Excess.FIFO = *c.fifo
		}
		return account
	case count < c.depth.Messages && c.depth.At.First >= c.From && c.depth.At.Last <= c.To-Skew:
		account.Shortfalls = append(account.Shortfalls, reason.BelowDepth.Because("held %s at %s, and the backup accounts for only %s",
			terminal.Count(c.depth.Messages, "message"), Time(c.depth.At.Last), terminal.Number(count)))
	}
	if c.Basis == Unknown {
		account.Shortfalls = append(account.Shortfalls, reason.NeverWhole.Because("may have held messages from before %s that the backup lacks: "+
			"from then to %s it was never seen empty, and no snapshot has all of its messages", Time(c.From), Time(c.To)))
	}
	return account
}

// describeGaps explains the first gap, and counts the others.
func describeGaps(gaps []manifest.Gap, from int64) reason.Reason {
	first, end := gaps[0], gaps[0].Last
	text := fmt.Sprintf("may lack messages that arrived from %s to %s (%s): %s", Time(first.First), Time(first.Last), first.Code, Cause(first))
	for _, gap := range gaps {
		end = max(end, gap.Last)
	}
	if len(gaps) > 1 {
		text += fmt.Sprintf(". It has %s, up to %s", terminal.Count(len(gaps)-1, "more gap"), Time(end))
	}
	if first.First > from {
		text += ". Its journal is whole up to " + Time(first.First-1)
	}
	return reason.Reason{Code: first.Code, Text: text}
}

// Remark says in a few words where the messages come from.
func (a *Account) Remark() string {
	var text string
	switch from := Time(a.From); a.Basis {
	case InWindow:
		text = "arrivals in the window"
	case FromEmpty:
		text = "arrivals since " + from + ", after which it was seen empty"
	case FromSnapshot:
		text = "the snapshot of " + from + " and the arrivals since"
	case FromStart, Unknown:
		text = "arrivals since " + from
	case FromStream:
		text = "entries stored until then"
	case Deleted:
		text = "deleted by " + from
	case NoJournal:
		if text = "not journaled"; a.From != 0 {
			text += ": the snapshot of " + from
		}
	}
	if a.Uncertain > 0 {
		text += fmt.Sprintf("; %s uncertain", terminal.Number(a.Uncertain))
	}
	if a.Depth != nil {
		text += fmt.Sprintf("; its depth was %s at %s", terminal.Number(a.Depth.Messages), Time(a.Depth.At.Last))
	}
	if a.Unshown > 0 && (a.Surplus > 0 || a.StartTooLate) {
		text += ", perhaps without the last " + terminal.Count(a.Unshown, "arrival")
	}
	return text
}

// Result is what a plan needs to know of a restore from the journal.
type Result struct {
	Accounts map[Name]*Account
	// Unselected has the journaled queues that were not asked for.
	Unselected map[Name]bool
	// Pin lets a later run choose the same messages.
	Pin Pin
}

// Pin is what one run resolved. A journal only grows, so each queue's messages are the first that a later run finds.
type Pin struct {
	// End is the moment, or the end of the window.
	End int64 `json:"end"`
	// Messages is by [Name.String], and has every selected queue.
	Messages    map[string]int64 `json:"messages"`
	Definitions *manifest.Object `json:"definitions,omitempty"`
	// Checksum covers all that is restored.
	Checksum string `json:"checksum"`
}
