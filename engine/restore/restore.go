// Package restore runs a restore: it claims the queues, inspects the target,
// builds a plan, publishes, and verifies. Each step is a package below this one.
package restore

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

var errNoTarget = &config.FieldError{Path: "target", Problem: "the job names no broker to restore into. Set target.amqp_url"}

// Options are what a front end decides about a restore, beside the user's job.
type Options struct {
	// Restart ignores the progress of earlier runs. It empties no queue.
	Restart bool `json:"restart,omitempty"`
	// Adopt takes a job that has already finished as done, with a warning.
	Adopt bool `json:"adopt,omitempty"`
	// SyncByDefault copies the checkpoint to storage although the job names no
	// offset_storage.s3_key. Storage that cannot be written is then no error.
	SyncByDefault bool `json:"sync_by_default,omitempty"`
	// StallTimeout is how long the broker may confirm nothing, without saying
	// that it is blocked, before the restore fails. Zero means five minutes.
	StallTimeout time.Duration `json:"stall_timeout,omitempty"`
	// RestartWith names, for remedies, the front end's way to start a job again.
	// The default is the executor's flag.
	RestartWith string `json:"restart_with,omitempty"`
}

// NewPlan works out what [Run] would do, and writes nothing anywhere. Reasons
// to refuse the restore are in the plan; an error means that there is no plan.
// A job with no target gets the checks that need none.
func NewPlan(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*plan.Plan, error) {
	p := newPlanner(job, store, observer, options)
	p.settings.PlanOnly = true
	if err := errors.Join(p.makePlan(ctx), p.close(ctx)); err != nil {
		return nil, err
	}
	return p.plan.WithoutWork(), nil
}

// Run makes the plan and, unless dry_run is set, executes it. There is always a
// report, also beside an error. Running the same job again resumes it.
func Run(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*report.Report, error) {
	result := &report.Report{StartedAt: time.Now().UTC(), PublishMode: job.Restore.PublishMode, Verify: job.Restore.Verify, Queues: []report.Queue{}}
	p := newPlanner(job, store, observer, options)
	err := run(ctx, p, options, result)
	if closeErr := p.close(ctx); err != nil {
		err = errors.Join(err, closeErr)
	} else if closeErr != nil {
		// The target has what it should, and a failure now would invite a second restore.
		result.Warn(closeErr.Error())
	}
	result.Backup, result.Window, result.Filter, result.Excluded = p.plan.Backup, p.plan.Window, job.Restore.Messages, p.plan.Contents.Excluded
	if p.plan.Target != nil {
		result.Target = *p.plan.Target
	} else if job.Target != nil {
		result.Target.Address = job.Target.Address()
	}
	if p.checkpoint != nil {
		result.Checkpoint = p.checkpoint.Location()
		result.Checkpoint.Resumed, result.Checkpoint.DuplicateBound = p.plan.Work.Job.Attempt != "", plan.DuplicateBound
	}
	result.Finish(err, errors.Is(ctx.Err(), context.Canceled))
	return result, err
}

func run(ctx context.Context, p *planner, options Options, result *report.Report) error {
	if p.job.Target == nil && !p.settings.PlanOnly {
		return errNoTarget
	}
	if err := p.makePlan(ctx); err != nil {
		return err
	}
	result.AddPlan(&p.plan)
	switch {
	case len(p.plan.Problems) > 0:
		result.Status, result.Plan = report.Refused, p.plan.WithoutWork()
		return p.plan.Err()
	case p.settings.PlanOnly:
		result.Status, result.Plan = report.DryRun, p.plan.WithoutWork()
		return nil
	case p.plan.AlreadyFinished:
		result.Status = report.AlreadyFinished
		return nil
	}
	for _, warning := range p.plan.Warnings {
		p.observer.Log().WarnContext(ctx, warning)
	}
	if p.history != nil {
		if err := p.history.Load(ctx); err != nil {
			return err
		}
	}
	if err := p.checkpoint.Begin(ctx, p.plan.Work); err != nil {
		return err
	}
	result.Status = report.Restored
	err := (&execution{
		resources: p.resources, observer: p.observer, settings: p.settings, stallTimeout: options.StallTimeout, maxHeldBytes: p.job.Backup.MaxHeldBytes,
		plan: &p.plan, queues: slices.Clone(p.plan.Work.Queues), report: result,
	}).run(ctx)
	return errors.Join(err, p.checkpoint.End(ctx, err == nil))
}

// Forget drops a restore's checkpoint and its synced copy, so that the same job
// can run again. It needs no broker, nor the backup if job.ManifestChecksum is set.
func Forget(ctx context.Context, job config.Job, store storage.Store, options Options) error {
	if job.Target == nil {
		return errNoTarget
	}
	key, err := checkpointKey(ctx, job, store)
	if err != nil {
		return err
	}
	checkpoint, err := progress.Open(ctx, job, store, progress.Options{
		ManifestChecksum: key, SyncByDefault: options.SyncByDefault, Log: event.Observer{}.Log(),
	})
	if err != nil {
		return err
	}
	return errors.Join(checkpoint.Forget(ctx), checkpoint.Close(ctx))
}
