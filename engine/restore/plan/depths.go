package plan

import (
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// depthCheck compares each queue with what the job has put there.
type depthCheck targetCheck

func (c depthCheck) run() {
	queues := Filter(c.work.Queues, func(q *Queue) bool { return !q.Refused && !q.VerifiedEarlier })
	isConsumed := func(q *Queue) bool { return q.Before.Consumers > 0 && q.Remaining() > 0 }
	notEmpty := map[*Queue]bool{}
	for _, q := range queues {
		switch {
		case q.Before.Presence == Absent:
			c.checkAbsent(q)
		case q.Before.Presence == Present && !q.Started:
			notEmpty[q] = !c.checkEmpty(q)
		}
		q.Start.Consumed = q.Start.Consumed || isConsumed(q)
		// A checkpoint of version 1 does not say how its job began, so every run's setting counts.
		q.Start.Appended = q.Start.Appended || c.settings.OnNonemptyQueue == config.NonemptyAppend
	}
	appended := targetsOf(queues, func(q *Queue) bool { return q.Start.Existing > 0 && q.Remaining() > 0 && !notEmpty[q] })
	c.warnOf(appended, "the messages go behind those already there, which may include the same ones")
	c.warnOf(targetsOf(queues, isConsumed), "consumers are attached, and get the messages as they arrive")
	for _, q := range queues {
		if tally := q.Tally(); q.Started && tally.IsShort() {
			c.refuse("", tally.Shortfall()+", so the job cannot resume",
				tally.Redo(c.settings.RestartWith, "delete the queue to restore it from the start, or empty this job's queues and run the job with "+c.settings.RestartWith))
		}
	}
}

func (c depthCheck) checkAbsent(q *Queue) {
	cameByDefaultExchange := func(p Part) bool { return slices.Contains(p.Selected.Exchanges, "") }
	switch {
	case c.work.willHave(q):
	case q.Replayed && !slices.ContainsFunc(q.Parts, cameByDefaultExchange):
		q.Start.Absent = true
	case definitions.Reserved(q.Target.Name):
		c.refuse("restore.queue_mapping", fmt.Sprintf("queue %s was named by the broker, and cannot be created again", q.Target),
			"give the queue a name with queue_mapping, or leave it out with restore.queues.exclude")
	default:
		remedy := fmt.Sprintf("set restore_definitions, or create_missing_queues to leave out its bindings and policies. "+
			"Either makes it a %s queue, unless queue_types names another type. Otherwise create the queue", q.Type)
		if c.target.Definitions.Before == nil {
			remedy = "create the queue, or give the job management access and set restore_definitions or create_missing_queues"
		}
		c.refuse("restore.create_missing_queues", fmt.Sprintf("queue %s is missing on the target", q.Target), remedy)
	}
}

// checkEmpty records what the queue held before this job, and reports whether the job may go on.
func (c depthCheck) checkEmpty(q *Queue) bool {
	job, depth := &c.work.Job, q.Before.Ready
	existing := job.Existing[q.Key()]
	q.Start.Existing = depth
	switch {
	case job.MayLackQueues && depth >= existing && depth+q.Before.Held <= existing+q.Messages:
		// The killed run may have got here after the copy was last synced.
		q.Start.Existing, q.InDoubt = existing, depth > existing || q.Before.Consumers > 0
		return true
	case q.Messages == 0 || c.settings.OnNonemptyQueue == config.NonemptyAppend:
		return true
	case q.Before.Held > 0:
		c.refuseNonempty(
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there, unacknowledged or waiting for a retry",
				q.Target, terminal.Count(q.Before.Held, "message")),
			"stop the consumers and empty the queue, restore into another queue with queue_mapping, or set on_nonempty_queue: append")
	case q.Before.HeldUnknown:
		c.refuseNonempty(
			fmt.Sprintf("queue %s may not be empty: it has %s, and no count of unacknowledged messages could be read from the management API",
				q.Target, terminal.Count(int64(q.Before.Consumers), "consumer")),
			"stop the consumers, give the job management access to the vhost, or set on_nonempty_queue: append")
	case depth > 0:
		c.refuseNonempty(
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there", q.Target, terminal.Count(depth, "message")),
			"empty the queue, restore into another queue with queue_mapping, or set on_nonempty_queue: append")
	default:
		return true
	}
	return false
}

// refuseNonempty does not tell someone who puts a few messages back to empty a queue that is in use.
func (c depthCheck) refuseNonempty(cause, remedy string) {
	if !c.settings.Messages.IsZero() {
		remedy = "set on_nonempty_queue: append to put the chosen messages behind any that are there, or restore into another queue with queue_mapping"
	}
	c.refuse("restore.on_nonempty_queue", cause, remedy)
}

// checkClaims refuses the queues that another job is using. A [Recheck] has counted only some of all the queues.
func checkClaims(found *Findings, claims map[string]Claim, all, counted []*Queue, planOnly bool) {
	isTaken := func(q *Queue) bool {
		_, taken := slices.BinarySearch(claims[q.Target.Vhost].Taken, q.Target.Name)
		return taken && !q.VerifiedEarlier
	}
	// Reading a stream hides no messages.
	mayBeHidden := func(q *Queue) bool {
		return claims[q.Target.Vhost].BackupReading && !isTaken(q) && !q.VerifiedEarlier &&
			q.Messages > 0 && q.Before.Presence == Present && q.TargetType() != config.Stream
	}
	for _, q := range counted {
		q.Refused = q.Refused || isTaken(q) || mayBeHidden(q)
	}
	taken, hidden := targetsOf(all, isTaken), targetsOf(counted, mayBeHidden)
	if len(taken) > 0 {
		found.refuse("", "a restore is already running into "+Enumerate(taken),
			"wait for that restore to end. If its machine has died, wait a minute for the broker to notice")
	}
	if len(hidden) > 0 {
		found.refuse("", "a backup is reading the vhost, and may be hiding messages in "+Enumerate(hidden),
			"run the restore again when that backup has ended")
	}
	for _, vhost := range slices.Sorted(maps.Keys(claims)) {
		claim := claims[vhost]
		if claim.Unchecked != nil {
			found.skip(fmt.Sprintf("whether another restore is running into vhost %q: %v", vhost, claim.Unchecked))
		}
		if claim.Busy && planOnly {
			found.warn("other restores are running into vhost %q, and this restore would wait for them to end", vhost)
		} else if claim.Busy {
			found.refuse("", fmt.Sprintf("other restores are already running into vhost %q, and did not end in time", vhost),
				"run this restore again when they have ended")
		}
	}
}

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

// Redo says how to restore the queue again. The usual way, which deletes it, would destroy
// the messages that it had before this job.
func (t *Tally) Redo(restartWith, usual string) string {
	if t.Progress.Existing == 0 {
		return usual
	}
	return "keep the queue, which had messages before this job. If clients took the missing ones, nothing is lost. " +
		"Otherwise run the job with " + restartWith + ", which publishes all its messages again"
}

// Shortfall describes a queue that [Tally.IsShort].
func (t *Tally) Shortfall() string {
	return fmt.Sprintf("queue %s holds %s where %s should be, and no consumer or TTL explains the difference",
		t.Target, terminal.Count(t.Found.Ready, "message"), terminal.Number(t.Found.Ready+t.Missing()))
}
