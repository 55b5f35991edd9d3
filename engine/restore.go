package engine

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// RestoreRequest is a restore job.
type RestoreRequest struct {
	Job     config.Job      `json:"job"`
	Options restore.Options `json:"options"`
}

func (r *RestoreRequest) open(ctx context.Context, validate func(config.Job) error) (storage.Store, error) {
	r.Job.Mode = config.ModeRestore
	return openStore(ctx, r.Job, validate)
}

// PlanRestore says what [Restore] would do, and writes nothing. The reasons to
// refuse are in the plan. A job with no target gets only the checks that need no broker.
func PlanRestore(ctx context.Context, req RestoreRequest, observer event.Observer) (*plan.Plan, error) {
	store, err := req.open(ctx, config.Job.ValidateOffline)
	if err != nil {
		return nil, err
	}
	return restore.NewPlan(ctx, req.Job, store, observer, req.Options)
}

// Restore runs or resumes a restore. It returns a report with an error too,
// unless the job is not valid.
func Restore(ctx context.Context, req RestoreRequest, observer event.Observer) (*report.Report, error) {
	store, err := req.open(ctx, config.Job.Validate)
	if err != nil {
		return nil, err
	}
	return restore.Run(ctx, req.Job, store, observer, req.Options)
}

// ForgetRestore drops a restore's checkpoint, so that the same job can run again.
// It needs only the target's address, and does not connect.
func ForgetRestore(ctx context.Context, req RestoreRequest, _ event.Observer) (struct{}, error) {
	store, err := req.open(ctx, func(job config.Job) error {
		job.Target = nil
		return job.ValidateOffline()
	})
	if err != nil {
		return struct{}{}, err
	}
	return struct{}{}, restore.Forget(ctx, req.Job, store, req.Options)
}
