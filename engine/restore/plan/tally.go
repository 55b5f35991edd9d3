package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Tally compares what a queue holds with what it was given, by the same rules
// for a resumed plan and for verification.
type Tally struct {
	*Queue

	Progress QueueProgress
	Found    Depth
}

// Tally returns the queue as the plan found it.
func (q *Queue) Tally() *Tally { return &Tally{Queue: q, Progress: q.Start, Found: q.Before} }

// Missing is how many fewer messages the queue was seen to hold than it should.
func (t *Tally) Missing() int64 { return t.Progress.Existing + t.Progress.Confirmed - t.Found.Ready }

// IsShort reports whether messages are missing, with nothing to explain it.
func (t *Tally) IsShort() bool {
	return t.Found.Presence == Present && t.Missing() > 0 && t.Explanation() == ""
}

// Explanation says why the queue may hold fewer messages than it was given, if anything does.
func (t *Tally) Explanation() string {
	switch {
	case t.Replayed:
		return "replayed messages go wherever the target routes them"
	case t.TargetType() == config.Stream:
		if t.mayBeTrimmed() {
			return "its retention removes old messages"
		}
	case t.Found.Consumers > 0 || t.Progress.Consumed:
		return "consumers have been attached"
	case t.mayHaveExpired():
		return "its messages have a TTL"
	}
	return ""
}

func (t *Tally) mayBeTrimmed() bool {
	age, ages := t.Rules.Bound("max-age")
	_, bounded := t.Rules.Bound("max-length-bytes")
	return ages && (bounded || t.MayHavePassed(age)) || (ages || bounded) && t.Progress.Existing > 0
}

func (t *Tally) mayHaveExpired() bool {
	ttl, set := t.Rules.Bound("message-ttl")
	if !set {
		return t.Missing() <= t.Found.Expired
	}
	return t.MayHavePassed(ttl) || t.Missing() <= t.Found.Expired+t.Progress.Existing
}

// MayHavePassed reports whether a lifetime fits between the start of the queue's
// restore and its count. Half of it is enough, to allow for an earlier run's clock.
func (t *Tally) MayHavePassed(millis int64) bool {
	return t.Found.CountedAt.Sub(t.Progress.StartedAt).Milliseconds() >= millis/2
}

// Shortfall describes a queue that [Tally.IsShort].
func (t *Tally) Shortfall() string {
	return fmt.Sprintf("queue %s holds %s where %s should be, and no consumer or TTL explains the difference",
		t.Target, terminal.Count(t.Found.Ready, "message"), terminal.Number(t.Found.Ready+t.Missing()))
}
