package restore

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Run claims the queues, makes the plan, executes it and checks the result.
// With dry_run set it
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
	if r.job.Target == nil && !r.settings.PlanOnly {
		return errNoTarget
	}
	if err := r.makePlan(ctx); err != nil {
		return err
	}
	r.warnings, r.unchecked = slices.Clone(r.plan.Warnings), slices.Clone(r.plan.Unchecked)
	for _, q := range r.plan.Work.Queues {
		r.transfers = append(r.transfers, newTransfer(q))
	}
	switch {
	case len(r.plan.Problems) > 0:
		report.Status, report.Plan = Refused, r.plan.WithoutWork()
		return r.plan.Err()
	case r.settings.PlanOnly:
		report.Status, report.Plan = DryRun, r.plan.WithoutWork()
		return nil
	case r.plan.AlreadyFinished:
		report.Status = AlreadyFinished
		return nil
	}
	for _, warning := range r.plan.Warnings {
		r.observer.Log().WarnContext(ctx, warning)
	}
	if err := r.journal.begin(ctx, r.plan.Work); err != nil {
		return err
	}
	report.Status = Restored
	err := r.execute(ctx, report)
	return errors.Join(err, r.journal.end(ctx, err == nil))
}

// complete fills in a report from wherever the run got to.
func (r *restore) complete(report *Report) {
	report.FinishedAt = time.Now().UTC()
	report.Backup, report.Warnings, report.Unchecked = r.plan.Backup, r.warnings, r.unchecked
	report.Window = r.plan.Window
	if r.plan.Target != nil {
		report.Target = *r.plan.Target
	} else if r.job.Target != nil {
		report.Target.Address = r.job.Target.Address()
	}
	if r.journal != nil {
		report.Checkpoint = r.journal.report
		report.Checkpoint.Resumed = r.plan.Work.Job.Attempt != ""
	}
	report.Queues = make([]QueueReport, len(r.transfers))
	for i, t := range r.transfers {
		q := t.report
		q.Source, q.Target, q.Type, q.OutsideWindow = t.Source, t.Target, t.Type, t.OutsideWindow
		q.Expected, q.Confirmed, q.Existing = t.Messages, t.Progress.Confirmed, t.Progress.Existing
		q.UnseenMessages = t.UnseenMessages
		report.Queues[i] = q
		report.ExpectedMessages += q.Expected
		report.RestoredMessages += q.Confirmed
		report.PublishedMessages += q.Confirmed - q.Resumed
	}
}
