package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Run makes the plan, executes it and checks the result. With dry_run set it
// stops at the plan. There is always a report, also beside an error. Running
// the same job again resumes it.
func Run(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Report, error) {
	r := newRestore(job, store, observer, options)
	report := &Report{StartedAt: time.Now().UTC(), PublishMode: r.settings.PublishMode, Verify: r.settings.Verify}
	err := r.run(ctx, report)
	if closeErr := r.close(ctx); err != nil {
		err = errors.Join(err, closeErr)
	} else if closeErr != nil {
		// The target has what it should; failing now would invite a second restore.
		r.warn("%v", closeErr)
	}
	r.complete(report)
	if err != nil {
		report.Error = err.Error()
		switch {
		case errors.Is(ctx.Err(), context.Canceled):
			report.Status = Interrupted
		case report.Status != Refused:
			report.Status = Failed
		}
	}
	return report, err
}

func (r *restore) run(ctx context.Context, report *Report) error {
	dryRun := r.settings.DryRun || r.settings.DefinitionsDryRun
	if r.job.Target == nil && !dryRun {
		return errNoTarget
	}
	access := readWrite
	if dryRun {
		access = readOnly
	}
	if err := r.makePlan(ctx, access); err != nil {
		return err
	}
	for _, t := range r.transfers {
		t.report.Resumed = t.progress.Confirmed
	}
	switch {
	case len(r.plan.Problems) > 0:
		report.Status, report.Plan = Refused, &r.plan
		return r.plan.Err()
	case dryRun:
		report.Status, report.Plan = DryRun, &r.plan
		return nil
	case r.plan.AlreadyFinished:
		report.Status = AlreadyFinished
		return nil
	}
	for _, warning := range r.plan.Warnings {
		r.observer.Log().WarnContext(ctx, warning)
	}
	if err := r.journal.begin(ctx, r.transfers); err != nil {
		return err
	}
	report.Status = Restored
	err := r.execute(ctx, report)
	return errors.Join(err, r.journal.end(ctx, err == nil))
}

// execute writes links last, since a shovel would move messages before they are verified.
func (r *restore) execute(ctx context.Context, report *Report) error {
	if err := r.setUp(ctx, report); err != nil {
		return err
	}
	if err := r.deliver(ctx); err != nil {
		return err
	}
	if err := r.journal.recordVerified(ctx); err != nil {
		return err
	}
	return r.applyDefinitions(ctx, report, topology.Links)
}

// setUp writes the definitions that the messages need, and leaves every queue claimed.
func (r *restore) setUp(ctx context.Context, report *Report) error {
	stages := topology.Access | topology.Queues
	if slices.ContainsFunc(r.transfers, func(t *transfer) bool { return !r.target.vhosts[t.Target.Vhost].open }) {
		if err := r.applyDefinitions(ctx, report, topology.Access); err != nil {
			return err
		}
		if err := r.claimLate(ctx); err != nil {
			return err
		}
		stages = topology.Queues
	}
	// A claim is a queue, and must not take the place of one that is restored.
	for name, v := range r.target.vhosts {
		if v.after == nil {
			continue
		}
		if _, limited := r.target.topology.Before().VhostLimit(name, "max-queues"); limited && r.target.topology.CreatesQueuesIn(name) {
			r.target.claims.Release(name)
		}
	}
	if err := r.applyDefinitions(ctx, report, stages); err != nil {
		return err
	}
	return r.claimLate(ctx)
}

func (r *restore) applyDefinitions(ctx context.Context, report *Report, stages topology.Stage) error {
	var earlier topology.Result
	if report.Definitions != nil {
		earlier = *report.Definitions
	}
	result, err := r.target.topology.Only(stages).Apply(ctx, func(snapshot []byte) (string, error) {
		if earlier.Rollback != "" {
			return earlier.Rollback, nil
		}
		return r.backup.PutRollback(ctx, snapshot, r.settings.RollbackPath)
	}, r.observer)
	for _, warning := range result.Warnings {
		if !slices.Contains(r.plan.Warnings, warning) {
			r.warn("%s", warning)
		}
	}
	result.Warnings, result.Written, result.Rollback = nil, earlier.Written+result.Written, cmp.Or(earlier.Rollback, result.Rollback)
	if len(result.Changes) > 0 {
		report.Definitions = result
	}
	return err
}

func (r *restore) deliver(ctx context.Context) error {
	if len(r.transfers) == 0 {
		return nil
	}
	defer r.renewLeases(ctx)()
	// They would sit idle for the length of the restore.
	r.target.pool.Close()
	if err := r.publishAll(ctx); err != nil {
		return fmt.Errorf("%w; run the same job again to resume it", err)
	}
	return r.verify(ctx)
}

// complete fills in a report from wherever the run got to.
func (r *restore) complete(report *Report) {
	report.FinishedAt = time.Now().UTC()
	report.Backup, report.Warnings, report.Unchecked = r.plan.Backup, r.plan.Warnings, r.plan.Unchecked
	report.Window = r.plan.Window
	if r.plan.Target != nil {
		report.Target = *r.plan.Target
	} else if r.job.Target != nil {
		report.Target.Address = r.job.Target.Address()
	}
	if r.journal != nil {
		report.Checkpoint = r.journal.report
	}
	report.Queues = make([]QueueReport, len(r.transfers))
	for i, t := range r.transfers {
		q := t.report
		q.Source, q.Target, q.Type, q.OutsideWindow = t.Source, t.Target, t.Type, t.OutsideWindow
		q.Expected, q.Confirmed, q.Existing = t.Messages, t.progress.Confirmed, t.progress.Existing
		q.UnseenMessages = t.UnseenMessages
		report.Queues[i] = q
		report.ExpectedMessages += q.Expected
		report.RestoredMessages += q.Confirmed
		report.PublishedMessages += q.Confirmed - q.Resumed
	}
}
