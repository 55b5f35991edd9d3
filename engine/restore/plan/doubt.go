package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// DuplicateBound is the most messages that are sent to a queue beyond its checkpoint, and so the most that a kill can repeat.
const DuplicateBound = 2000

// doubtCheck finds the queues that may have more from an earlier run than the checkpoint says.
// Reading a queue changes it, so a plan only says which queues the restore will read.
type doubtCheck targetCheck

// run reports whether any queue will be read.
func (c doubtCheck) run(queues []*Queue) (reads bool) {
	var readable []QueueName
	var reasons []string
	unreadable := map[string][]QueueName{}
	for _, q := range queues {
		// A synced copy may be from before the last run.
		unrecorded := q.Started && (!q.Start.AllRecorded || c.work.Job.MayLackQueues)
		q.InDoubt = (q.InDoubt || unrecorded) && !q.Start.ViaStreamProtocol
		if !q.InDoubt || q.Tally().GotNoMore() {
			continue
		}
		reason := c.work.WhyUnreadable(q.Tally())
		if reason == "" {
			readable = append(readable, q.Target)
		} else if unreadable[reason] = append(unreadable[reason], q.Target); len(unreadable[reason]) == 1 {
			reasons = append(reasons, reason)
		}
	}
	const stopped = "an earlier run stopped before it recorded all that it sent. "
	c.warnOf(readable, stopped+"The restore reads these queues, which marks their messages as redelivered, and does not send again the messages that it recognizes")
	for _, reason := range reasons {
		c.warnOf(unreadable[reason], fmt.Sprintf("%sSome messages may be sent twice, because %s. The queues concerned", stopped, reason))
	}
	return len(readable) > 0
}

// GotNoMore reports whether the queue has the depth that the checkpoint gives it, with
// no known way to have lost messages. It then needs no read, and no message is skipped.
func (t *Tally) GotNoMore() bool {
	_, expires := t.Rules.Bound("message-ttl")
	mayHaveLost := expires || t.HasExpirations() || t.Progress.Consumed || t.Found.Consumers > 0
	// A stream's count may lag.
	return t.Missing() == 0 && !mayHaveLost && !t.Replayed && t.TargetType() != config.Stream
}

// MostInDoubt is how many messages an earlier run may have sent beyond the checkpoint.
func (w *Work) MostInDoubt(q *Queue) int64 {
	if w.Job.MayLackQueues {
		return q.Remaining()
	}
	return min(q.Remaining(), DuplicateBound)
}

// WhyUnreadable says why a read of a [Queue.InDoubt] would do harm or prove nothing, if that is known beforehand.
func (w *Work) WhyUnreadable(t *Tally) string {
	isStream := t.TargetType() == config.Stream
	switch {
	case t.Replayed:
		return "replayed messages go wherever the target routes them"
	case w.Vhosts[t.Target.Vhost].Topology == nil:
		return "the job has no management access to the vhost, and so cannot tell whether a read is safe"
	case t.Progress.Appended && !t.Started:
		return "the checkpoint does not say how many messages the queue had before this job"
	case isStream && t.Progress.Existing > 0 && t.Progress.Confirmed == 0:
		return "no confirmed message shows where the stream's older messages end"
	case isStream:
		return ""
	}
	if refusal := ReadRefusal(w.ReadFacts(t)); refusal != "" {
		return refusal
	}
	if t.Progress.Appended && t.Progress.Consumed {
		return "consumers may have held older messages, which may be the same as the backup's"
	}
	return ""
}

// ReadFacts are what the plan and the count show of a classic or quorum queue that is to be read.
func (w *Work) ReadFacts(t *Tally) safety.Facts {
	facts := safety.Facts{
		Version: w.Version, Queue: t.Rules.Reader(w.Version), MeanSize: t.Bytes / t.Messages, AMQP10: t.OverAMQP10(),
		State: broker.QueueState{Ready: t.Found.Ready, Consumers: t.Found.Consumers},
	}
	facts.Queue.Vhost, facts.Queue.Name = t.Target.Vhost, t.Target.Name
	switch {
	case w.Vhosts[t.Target.Vhost].Topology == nil:
		// The target's queue may be of another type than the backup's, so the type most easily harmed is assumed.
		facts.Queue.Type, facts.Queue.LimitDoubt = config.Quorum, "the job has no management access to the vhost"
	case facts.Queue.Limited && t.Progress.Existing > 0:
		facts.Queue.LimitDoubt = "the queue has older messages, which may have used some of their deliveries"
	case facts.Queue.Limited && t.Progress.Consumed:
		facts.Queue.LimitDoubt = "consumers have been attached, and may have used some of its messages' deliveries"
	}
	facts.Usage = safety.Usage{Returns: t.Progress.Reads, Messages: t.Found.Ready}
	return facts
}

// ReadRefusal says why the queue may not be read back, if it may not.
func ReadRefusal(facts safety.Facts) string {
	if facts.State.Consumers > 0 {
		return "consumers are attached, and may have taken messages"
	}
	if refusal := safety.Decide(facts).Refusal; refusal != nil {
		return refusal.Cause
	}
	return ""
}
