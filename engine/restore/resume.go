package restore

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// recall sets each transfer's progress from the checkpoint and from what
// became of its queue since.
func (r *restore) recall(ctx context.Context) error {
	j := r.journal
	if err := j.load(); err != nil {
		return err
	}
	if j.replaced && !j.report.Resumed {
		r.warn("the cluster at %s has been rebuilt or replaced since this job last ran, so the job starts again", r.plan.Target.Address)
	}
	if r.options.Restart {
		j.ignore()
	}
	var deleted []QueueName
	for _, t := range r.transfers {
		var saved queueProgress
		found, err := j.saved.Load(t.key(), &saved)
		if err != nil {
			return err
		}
		t.mayHaveLeftover = found && !saved.Done || !found && j.job.Behind || r.target.vhosts[t.Target.Vhost].hasLeftover(t)
		if j.void {
			continue
		}
		t.started, t.progress, t.settled = found, saved, (j.job.Finished || j.job.Verified) && !j.job.Redo[t.key()]
		recreated, err := r.recallStream(ctx, t)
		if err != nil {
			return err
		}
		if recreated || t.presence == absent && !saved.Absent {
			if t.startsOver = found; found {
				deleted = append(deleted, t.Target)
			}
			t.started, t.progress, t.settled = false, queueProgress{}, false
		}
		r.plan.ResumedMessages += t.progress.Confirmed
	}
	r.warnOf(deleted, "deleted since an earlier run, and so restored from the start")
	return nil
}

// checkFinished reports whether an earlier run left nothing to do.
func (r *restore) checkFinished() bool {
	if !r.journal.job.Finished || len(filter(r.transfers, func(t *transfer) bool { return !t.settled })) > 0 {
		return false
	}
	r.plan.AlreadyFinished = true
	if !r.options.Adopt && r.settings.CheckpointState == "" {
		r.refuse("", "this restore has already finished", "to publish its messages once more, run it with "+r.options.restartWith())
		return true
	}
	if r.options.Adopt {
		r.warn("an earlier run of this restore has finished, and is adopted: nothing is published")
	}
	var drained []QueueName
	for _, t := range r.transfers {
		if t.presence == present && t.missing() > 0 {
			drained = append(drained, t.Target)
		}
	}
	r.warnOf(drained, "now holding fewer messages than were restored; only "+r.options.restartWith()+" would publish them again")
	return true
}

// checkDepths compares each queue with what the job has put there.
func (r *restore) checkDepths(ctx context.Context, transfers []*transfer) error {
	var consumed, appended []QueueName
	for _, t := range transfers {
		switch {
		case t.presence == absent:
			r.checkAbsent(t)
		case t.presence == present && !t.started:
			r.checkEmpty(t)
		}
		if t.progress.Existing > 0 && t.remaining() > 0 {
			appended = append(appended, t.Target)
		}
		if t.state.Consumers > 0 && t.remaining() > 0 {
			t.progress.Consumed = true
			consumed = append(consumed, t.Target)
		}
	}
	r.warnOf(appended, "the messages go behind those already there, which may include the same ones")
	r.warnOf(consumed, "consumers are attached, and get the messages as they arrive")

	short, err := r.shortfalls(ctx, filter(transfers, func(t *transfer) bool { return t.started }))
	for _, t := range short {
		r.refuse("", t.describeShortfall()+", so the job cannot resume",
			"delete the queue to restore it from the start, or empty this job's queues and run it with "+r.options.restartWith())
	}
	return err
}

func (r *restore) checkAbsent(t *transfer) {
	switch {
	case r.target.vhosts[t.Target.Vhost].willHave(t):
	case r.settings.PublishMode == config.PublishReplay && !t.cameByDefaultExchange():
		t.progress.Absent = true
	case definitions.Reserved(t.Target.Name):
		r.refuse("restore.queue_mapping", fmt.Sprintf("queue %s was named by the broker, and cannot be created again", t.Target),
			"give it a name with queue_mapping, or leave it out with restore.queues.exclude")
	default:
		r.refuse("restore.create_missing_queues", fmt.Sprintf("queue %s is missing on the target", t.Target),
			"create it, or give management access and set restore_definitions or create_missing_queues")
	}
}

func (r *restore) checkEmpty(t *transfer) {
	job, depth := &r.journal.job, t.state.Ready
	existing := job.Existing[t.key()]
	switch {
	case job.Behind && depth >= existing && depth <= existing+t.Messages:
		// The killed run may have got here after the copy was last synced.
		t.progress.Existing = existing
		if depth > existing {
			t.note("%d found there are taken for the killed run's, and sent again", depth-existing)
		}
	case depth == 0 || t.Messages == 0 || r.settings.OnNonemptyQueue == config.NonemptyAppend:
		t.progress.Existing = depth
	default:
		r.refuse("restore.on_nonempty_queue",
			fmt.Sprintf("queue %s is not empty: it holds %s that this job did not put there", t.Target, count(depth, "message")),
			"empty it, restore into another with queue_mapping, or set on_nonempty_queue: append")
	}
}
