package plan

import (
	"fmt"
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
	for _, q := range queues {
		switch {
		case q.Before.Presence == Absent:
			c.checkAbsent(q)
		case q.Before.Presence == Present && !q.Started:
			c.checkEmpty(q)
		}
		q.Start.Consumed = q.Start.Consumed || isConsumed(q)
	}
	appended := targetsOf(queues, func(q *Queue) bool { return q.Start.Existing > 0 && q.Remaining() > 0 })
	c.warnOf(appended, "the messages go behind those already there, which may include the same ones")
	c.warnOf(targetsOf(queues, isConsumed), "consumers are attached, and get the messages as they arrive")
	for _, q := range queues {
		if tally := q.Tally(); q.Started && tally.IsShort() {
			c.refuse("", tally.Shortfall()+", so the job cannot resume",
				"delete the queue to restore it from the start, or empty this job's queues and run the job with "+c.settings.RestartWith)
		}
	}
}

func (c depthCheck) checkAbsent(q *Queue) {
	cameByDefaultExchange := func(p Part) bool { return slices.Contains(p.Exchanges, "") }
	switch {
	case c.work.willHave(q):
	case q.Replayed && !slices.ContainsFunc(q.Parts, cameByDefaultExchange):
		q.Start.Absent = true
	case definitions.Reserved(q.Target.Name):
		c.refuse("restore.queue_mapping", fmt.Sprintf("queue %s was named by the broker, and cannot be created again", q.Target),
			"give the queue a name with queue_mapping, or leave it out with restore.queues.exclude")
	default:
		c.refuse("restore.create_missing_queues", fmt.Sprintf("queue %s is missing on the target", q.Target),
			"create the queue, or give the job management access and set restore_definitions or create_missing_queues")
	}
}

func (c depthCheck) checkEmpty(q *Queue) {
	job, depth := &c.work.Job, q.Before.Ready
	existing := job.Existing[q.Key()]
	switch {
	case job.MayLackQueues && depth >= existing && depth+q.Before.Held <= existing+q.Messages:
		// The killed run may have got here after the copy was last synced.
		q.Start.Existing = existing
		if depth > existing {
			q.note("the killed run probably sent the %s found in the queue, which will be sent again", terminal.Count(depth-existing, "message"))
		}
	case q.Messages == 0 || c.settings.OnNonemptyQueue == config.NonemptyAppend:
		q.Start.Existing = depth
	case q.Before.Held > 0:
		c.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there, unacknowledged or waiting for a retry",
				q.Target, terminal.Count(q.Before.Held, "message")),
			"stop the consumers and empty the queue, restore into another queue with queue_mapping, or set on_nonempty_queue: append")
	case q.Before.HeldUnknown:
		c.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s may not be empty: it has %s, and no count of unacknowledged messages could be read from the management API",
				q.Target, terminal.Count(int64(q.Before.Consumers), "consumer")),
			"stop the consumers, give the job management access to the vhost, or set on_nonempty_queue: append")
	case depth > 0:
		c.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there", q.Target, terminal.Count(depth, "message")),
			"empty the queue, restore into another queue with queue_mapping, or set on_nonempty_queue: append")
	}
}
