package plan

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/ownname"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/page"
)

// resume sets where each queue starts, from the checkpoint and from what became of the queue since.
func (b *builder) resume(progress Progress) {
	if progress.ClusterReplaced {
		b.warn("the cluster at %s has been rebuilt or replaced since this job last ran, so the job starts again", b.target.Cluster.Address)
	}
	if b.work.DropProgress = progress.Void || b.settings.Restart; !b.work.DropProgress {
		b.work.Job = progress.Job
	}
	job := &b.work.Job
	var deleted []QueueName
	for _, q := range b.work.Queues {
		saved, found := progress.Queues[q.Key()]
		q.MayHaveLeftover = found && !saved.Done || !found && job.Behind || b.hasLeftover(q)
		if b.work.DropProgress {
			continue
		}
		q.Started, q.Start, q.Settled = found, saved, job.Delivered() && !job.Redo[q.Key()]
		if b.resumeStream(q) || q.Before.Presence == Absent && !saved.Absent {
			if q.StartsOver = found; found {
				deleted = append(deleted, q.Target)
			}
			q.Started, q.Start, q.Settled = false, QueueProgress{}, false
		}
		b.plan.ResumedMessages += q.Start.Confirmed
	}
	b.warnOf(deleted, "deleted since an earlier run, and so restored from the start")
}

func (b *builder) hasLeftover(q *Queue) bool {
	after := b.work.Vhosts[q.Target.Vhost].Topology
	return after != nil && after.Has(definitions.ExchangeKey(q.Target.Vhost, ownname.PrivateExchange(q.Target.Name)))
}

// resumeStream goes by how many entries a stream has from this job, which it
// knows better than the checkpoint. It reports whether the stream is a new and
// empty one, in place of the one that the job began.
func (b *builder) resumeStream(q *Queue) (recreated bool) {
	unrecorded := !q.Started && b.work.Job.Behind && q.Recorded.Protocol == manifest.OverStream
	q.MayBeNumbered = q.TargetType() == config.Stream && (q.Start.ViaStreamProtocol || unrecorded)
	switch stored := b.target.Queues[q.Target].Sequence; {
	case !q.MayBeNumbered || stored == nil:
	case unrecorded && *stored > 0:
		q.Started, q.Start = true, QueueProgress{ViaStreamProtocol: true, Existing: b.work.Job.Existing[q.Key()]}
	case *stored == 0 && q.Before.Ready == 0:
		return q.Start.Confirmed+q.Start.Existing > 0
	case *stored < q.Start.Confirmed && q.Remaining() > 0:
		b.plan.Problems, q.Refused = append(b.plan.Problems, q.Tally().Replaced(*stored)), true
	}
	return false
}

// checkFinished reports whether an earlier run left nothing to do.
func (b *builder) checkFinished() bool {
	if !b.work.Job.Finished || slices.ContainsFunc(b.work.Queues, func(q *Queue) bool { return !q.Settled }) {
		return false
	}
	b.plan.AlreadyFinished = true
	if !b.settings.Adopt && b.settings.CheckpointState == "" {
		b.refuse("", "this restore has already finished", "to publish its messages once more, run it with "+b.settings.RestartWith)
		return true
	}
	if b.settings.Adopt {
		b.warn("an earlier run of this restore has finished, and is adopted: nothing is published")
	}
	var drained []QueueName
	for _, q := range b.work.Queues {
		if q.Before.Presence == Present && q.Tally().Missing() > 0 {
			drained = append(drained, q.Target)
		}
	}
	b.warnOf(drained, "now holding fewer messages than were restored; only "+b.settings.RestartWith+" would publish them again")
	return true
}

// checkDepths compares each queue with what the job has put there.
func (b *builder) checkDepths() {
	queues := Filter(b.work.Queues, func(q *Queue) bool { return !q.Refused && !q.Settled })
	var consumed, appended []QueueName
	for _, q := range queues {
		switch {
		case q.Before.Presence == Absent:
			b.checkAbsent(q)
		case q.Before.Presence == Present && !q.Started:
			b.checkEmpty(q)
		}
		if q.Start.Existing > 0 && q.Remaining() > 0 {
			appended = append(appended, q.Target)
		}
		if q.Before.Consumers > 0 && q.Remaining() > 0 {
			q.Start.Consumed = true
			consumed = append(consumed, q.Target)
		}
	}
	b.warnOf(appended, "the messages go behind those already there, which may include the same ones")
	b.warnOf(consumed, "consumers are attached, and get the messages as they arrive")
	for _, q := range queues {
		if tally := q.Tally(); q.Started && tally.IsShort() {
			b.refuse("", tally.Shortfall()+", so the job cannot resume",
				"delete the queue to restore it from the start, or empty this job's queues and run it with "+b.settings.RestartWith)
		}
	}
}

func (b *builder) checkAbsent(q *Queue) {
	cameByDefaultExchange := func(p Part) bool { return slices.Contains(p.Exchanges, "") }
	switch {
	case b.willHave(q):
	case q.Replayed && !slices.ContainsFunc(q.Parts, cameByDefaultExchange):
		q.Start.Absent = true
	case definitions.Reserved(q.Target.Name):
		b.refuse("restore.queue_mapping", fmt.Sprintf("queue %s was named by the broker, and cannot be created again", q.Target),
			"give it a name with queue_mapping, or leave it out with restore.queues.exclude")
	default:
		b.refuse("restore.create_missing_queues", fmt.Sprintf("queue %s is missing on the target", q.Target),
			"create it, or give management access and set restore_definitions or create_missing_queues")
	}
}

func (b *builder) checkEmpty(q *Queue) {
	job, depth := &b.work.Job, q.Before.Ready
	existing := job.Existing[q.Key()]
	switch {
	case job.Behind && depth >= existing && depth+q.Before.Held <= existing+q.Messages:
		// The killed run may have got here after the copy was last synced.
		q.Start.Existing = existing
		if depth > existing {
			q.note("%d found there are taken for the killed run's, and sent again", depth-existing)
		}
	case q.Messages == 0 || b.settings.OnNonemptyQueue == config.NonemptyAppend:
		q.Start.Existing = depth
	case q.Before.Held > 0:
		b.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there, unacknowledged or waiting for a retry",
				q.Target, page.Count(q.Before.Held, "message")),
			"stop its consumers and empty it, restore into another with queue_mapping, or set on_nonempty_queue: append")
	case q.Before.HeldUnknown:
		b.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s may not be empty: it has %s, and no count of unacknowledged messages could be read from the management API",
				q.Target, page.Count(int64(q.Before.Consumers), "consumer")),
			"stop the consumers, give management access to the vhost, or set on_nonempty_queue: append")
	case depth > 0:
		b.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there", q.Target, page.Count(depth, "message")),
			"empty it, restore into another with queue_mapping, or set on_nonempty_queue: append")
	}
}
