package plan

import (
	"fmt"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// limitCheck refuses messages that the target would confirm and then discard.
type limitCheck targetCheck

func (c limitCheck) run(queues []*Queue) {
	var expiring, withExpires []QueueName
	for _, q := range queues {
		if q.TargetType() == config.Stream {
			c.checkRetention(q)
			continue
		}
		c.checkLength(q)
		if ttl, set := q.Rules.Bound("message-ttl"); set && ttl == 0 && q.Before.Consumers == 0 {
			c.refuseLimit(q, "message-ttl", "a message-ttl of 0 and no consumer, so it would discard every message", time.Hour.Milliseconds())
		} else if set || q.HasExpirations() {
			expiring = append(expiring, q.Target)
		}
		if _, set := q.Rules.Bound("expires"); set {
			withExpires = append(withExpires, q.Target)
		}
	}
	c.warnOf(expiring, "TTLs start again when the messages are restored")
	c.warnOf(withExpires, "these queues expire, with their messages, unless a consumer attaches in time")
}

// CheckRoom checks the length limits again, for queues that have been read and are no longer [Queue.InDoubt].
func CheckRoom(work *Work, settings Settings, queues []*Queue) []Problem {
	c := limitCheck{Findings: new(Findings), settings: settings, target: new(Target), work: work}
	for _, q := range Filter(queues, func(q *Queue) bool { return q.Pending() && q.TargetType() != config.Stream }) {
		c.checkLength(q)
	}
	return c.Problems
}

func (c limitCheck) checkLength(q *Queue) {
	size, largest := q.Bytes, q.LargestMessage
	if c.work.Version.LimitCountsProperties(q.TargetType()) && q.Messages > 0 {
		properties := q.propertyBytes()
		size, largest = size+properties, largest+properties/q.Messages
	}
	// A quorum queue starts to refuse messages only once one has taken it past its limit.
	var overshoot, overshootBytes int64
	if overflow, _ := q.Rules.Setting("overflow"); overflow == "reject-publish" && q.TargetType() == config.Quorum {
		overshoot, overshootBytes = 1, largest
	}
	total, repeats := q.Before.Ready+q.Remaining(), q.repeats()
	if q.InDoubt && c.work.WhyUnreadable(q.Tally()) == "" {
		// [CheckRoom] counts them if the read does not find them.
		total, repeats = total-repeats, 0
	}
	if most, set := q.Rules.Bound("max-length"); set && total-overshoot > most {
		excess := fmt.Sprintf("a max-length of %d, but would have to hold %d messages", most, total)
		if total-repeats-overshoot <= most {
			c.refuseRepeats(q, excess)
			return
		}
		c.refuseLimit(q, "max-length", excess, total)
	}
	most, set := q.Rules.Bound("max-length-bytes")
	if !set {
		return
	}
	if size-overshootBytes > most {
		c.refuseLimit(q, "max-length-bytes", fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size), size)
	} else if size += repeats * largest; size-overshootBytes > most {
		c.refuseRepeats(q, fmt.Sprintf("a max-length-bytes of %d, but would have to hold up to %d bytes", most, size))
	} else if q.Start.Existing > 0 {
		c.skip(fmt.Sprintf("whether max-length-bytes of queue %s leaves room beside the messages already there", q.Target))
	}
}

// propertyBytes errs on the high side, because a manifest counts properties together with routing keys and framing.
func (q *Queue) propertyBytes() (total int64) {
	for _, part := range q.Parts {
		total += (part.UncompressedBytes - part.BodyBytes) * part.Selected.Messages / part.RecordCount
	}
	if q.Tally().OverAMQP10() {
		total += q.Messages * broker.AnnotationsSize
	}
	return total
}

// checkRetention allows for retention, which removes whole segment files, so
// a stream often holds more than its limit.
func (c limitCheck) checkRetention(q *Queue) {
	most, set := q.Rules.Bound("max-length-bytes")
	segment := q.Rules.StreamFileBytes()
	switch size := q.Bytes; {
	case !set || size <= max(most, segment):
	case size-segment > most:
		c.refuseLimit(q, "max-length-bytes", fmt.Sprintf("a max-length-bytes of %d, but would have to hold %d bytes", most, size), size)
	default:
		c.warn("stream %s gets %d bytes, and its max-length-bytes is %d: retention may remove the oldest messages at once", q.Target, size, most)
	}
}

// repeats is how many messages the queue has beyond those that an earlier run
// recorded as confirmed. The job sends them again, unless a read identifies them.
func (q *Queue) repeats() int64 {
	return min(q.Remaining(), max(0, q.Before.Ready-q.Start.Existing-q.Start.Confirmed))
}

// refuseRepeats is for a queue that would have room, if its [Queue.repeats] were not sent again.
func (c limitCheck) refuseRepeats(q *Queue, excess string) {
	remedy := "delete the queue, and run the job again to restore it from the start"
	switch {
	case q.Start.Existing > 0:
		remedy = fmt.Sprintf("raise the limit if a policy sets it. Otherwise move away the %s that the queue had before this job, "+
			"empty this job's queues, and run the job with %s", terminal.Count(q.Start.Existing, "message"), c.settings.RestartWith)
	case !c.settings.RestoreDefinitions && !c.settings.CreateMissingQueues:
		// The job would not create the queue again.
		remedy = "empty this job's queues, and run the job with " + c.settings.RestartWith
	}
	c.refuse("", fmt.Sprintf("queue %s has %s. An earlier run stopped before it recorded the last %s in the queue, which would be sent again",
		q.Target, excess, terminal.Count(q.repeats(), "message")), remedy)
}

// refuseLimit takes the limit's key as a policy spells it, and a value that would be enough.
func (c limitCheck) refuseLimit(q *Queue, key, excess string, enough int64) {
	cause, policies := fmt.Sprintf("queue %s has %s", q.Target, excess), policiesBelow(q.Rules, key, enough)
	if c.target.Definitions.creates(definitions.QueueKey(q.Target.Vhost, q.Target.Name)) {
		remedy := fmt.Sprintf("add {%q: {%q: %d}} to queue_arguments, or a higher value", q.Source.Name, "x-"+key, enough)
		if policies != "" {
			remedy += ". This queue alone then gets a copy of " + policies + " with that value"
		}
		c.refuse("restore.queue_arguments", cause, remedy)
		return
	}
	remedy := "raise the limit in the target's " + policies
	bound, _ := q.Rules.Bound(key)
	if argument, set := q.Rules.Queue.Arguments.Int("x-" + key); set && argument == bound {
		remedy = "declare the queue on the target with a higher x-" + key
		if q.Before.Presence == Present {
			remedy = "delete the queue on the target and declare it with a higher x-" + key
		}
	}
	if c.settings.RestoreDefinitions && c.settings.OnConflict != config.ConflictKeep {
		remedy += ", and set on_conflict: keep, since the target will then differ from the backup"
	}
	c.refuse("", cause, remedy+". Otherwise restore fewer messages, or into a new queue, whose limit queue_arguments can raise")
}

// policiesBelow names the policy and the operator policy that set a limit too low. It returns "" if neither does.
func policiesBelow(rules definitions.Rules, key string, enough int64) string {
	var names []string
	for _, policy := range []definitions.Policy{rules.Policy, rules.Operator} {
		if limit, set := (definitions.Rules{Policy: policy}).Bound(key); set && limit < enough {
			names = append(names, fmt.Sprintf("%s %q", policy.Key().Kind, policy.Name))
		}
	}
	return strings.Join(names, " and ")
}
