package restore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/arrivals"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/publish"
	"terraform-provider-rabbitmqbackup/engine/restore/readback"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
	"terraform-provider-rabbitmqbackup/engine/restore/verify"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// execution carries out a plan, and adds the result of each step to the report.
type execution struct {
	resources

	observer     event.Observer
	settings     plan.Settings
	stallTimeout time.Duration
	maxHeldBytes int64

	plan *plan.Plan
	// queues are the plan's, or copies where they have been counted or read since. The report has the same order.
	queues []*plan.Queue
	report *report.Report
}

// run writes links last, since a shovel would move messages before they are verified.
func (r *execution) run(ctx context.Context) error {
	if err := r.setUp(ctx); err != nil {
		return err
	}
	if err := r.restoreMessages(ctx); err != nil {
		return err
	}
	if err := r.checkpoint.SaveVerified(ctx); err != nil {
		return err
	}
	return r.applyDefinitions(ctx, topology.Links)
}

// setUp writes the definitions that the messages need, and leaves every queue claimed.
func (r *execution) setUp(ctx context.Context) error {
	stages, vhosts := topology.Access|topology.Queues, r.plan.Work.Vhosts
	if slices.ContainsFunc(slices.Collect(maps.Values(vhosts)), func(v plan.Destination) bool { return v.OpensLater }) {
		if err := r.applyDefinitions(ctx, topology.Access); err != nil {
			return err
		}
		if err := r.claimLate(ctx); err != nil {
			return err
		}
		stages = topology.Queues
	}
	for name, vhost := range vhosts {
		if vhost.LimitsQueues {
			r.claims.Release(name)
		}
	}
	if err := r.applyDefinitions(ctx, stages); err != nil {
		return err
	}
	return r.claimLate(ctx)
}

// claimLate claims the queues of vhosts that have no claim, and counts those
// that exist by now, as another restore may have filled them since the plan.
func (r *execution) claimLate(ctx context.Context) error {
	claims, err := r.claims.Take(ctx)
	if err != nil {
		return err
	}
	var late []*plan.Tally
	var indexes []int
	for i, q := range r.queues {
		if claim, isLate := claims[q.Target.Vhost]; q.Before.Presence == plan.NotCounted || isLate && (claim.Queues == nil || claim.Queues[q.Target.Name]) {
			late, indexes = append(late, &plan.Tally{Queue: r.plan.Work.Queues[i], Progress: q.Start}), append(indexes, i)
		}
	}
	if err := r.counter.CountBeforePublishing(ctx, late); err != nil {
		return err
	}
	if err := r.counter.ExplainShortfalls(ctx, plan.Filter(late, func(t *plan.Tally) bool { return !t.VerifiedEarlier })); err != nil {
		return err
	}
	found, checked := plan.Recheck(r.plan.Work, r.settings, r.target.Client.Username, claims, late)
	r.report.AddFindings(found)
	if len(found.Problems) > 0 {
		return fmt.Errorf("the restore wrote definitions, and then stopped before it published any message:%s", plan.Bullets(found.Problems))
	}
	for n, q := range checked {
		line := &r.report.Queues[indexes[n]]
		r.queues[indexes[n]], line.Existing = q, q.Start.Existing
		line.Note(q.Notes...)
	}
	return r.claims.AdmitBackups(ctx)
}

// applyDefinitions writes some stages, and adds them to the report of the earlier stages.
func (r *execution) applyDefinitions(ctx context.Context, stages topology.Stage) error {
	earlier := cmp.Or(r.report.Definitions, new(topology.Result))
	result, err := brokerio.Apply(ctx, r.target.Client, r.plan.Work.Definitions.Only(stages), func(snapshot []byte) (string, error) {
		if earlier.Rollback != "" {
			return earlier.Rollback, nil
		}
		return r.saveRollback(ctx, snapshot)
	}, r.observer)
	r.report.Warn(result.Warnings...)
	result.Warnings, result.Written, result.Rollback = nil, earlier.Written+result.Written, cmp.Or(earlier.Rollback, result.Rollback)
	if len(result.Changes) > 0 {
		r.report.Definitions = result
	}
	return err
}

func (r *execution) saveRollback(ctx context.Context, snapshot []byte) (string, error) {
	if r.settings.RollbackPath == "" {
		return r.backup.SaveRollback(ctx, r.store, r.backup.RollbackFolder(), snapshot)
	}
	local, err := filesystem.New(r.settings.RollbackPath)
	if err != nil {
		return "", fmt.Errorf("use rollback_path: %w", err)
	}
	return r.backup.SaveRollback(ctx, local, "", snapshot)
}

func (r *execution) restoreMessages(ctx context.Context) error {
	if len(r.queues) == 0 {
		return nil
	}
	defer publish.RenewLeases(ctx, r.target.Client, r.queues)()
	// The pool's connections would sit idle for the length of the restore.
	r.target.Pool.Close()
	source := records.NewSource(r.backup, r.settings.Restore)
	reader := readback.Reader{
		Client: r.target.Client, Log: r.target.Log, Source: source, Work: r.plan.Work, Mode: r.settings.PublishMode, MaxHeldBytes: r.maxHeldBytes,
	}
	if err := arrivals.Find(ctx, arrivals.Job{
		Reader: reader, Pool: r.target.Pool, Counter: r.counter, Checkpoint: r.checkpoint, Settings: r.settings, Report: r.report,
	}, r.queues); err != nil {
		return err
	}
	results, err := publish.Run(ctx, publish.Job{
		Client: r.target.Client, StreamClient: r.target.StreamClient, Source: source, Settings: r.settings, Work: r.plan.Work,
		Checkpoint: r.checkpoint, CheckClaim: r.claims.Check, Observer: r.observer, StallTimeout: r.stallTimeout,
	}, r.queues, r.report.Queues)
	if errors.Is(err, manifest.ErrDamaged) {
		// A restore of another backup is another job, which begins anew.
		return fmt.Errorf("%w. Once that file is repaired, the same job goes on from where it stopped", err)
	} else if err != nil {
		return fmt.Errorf("%w. Run the same job again to resume the restore", err)
	}
	return verify.Run(ctx, verify.Job{
		Target: *r.target, Counter: r.counter, Source: source, Settings: r.settings, Plan: r.plan,
		Attempt: r.checkpoint.Attempt(), Reader: reader, Warn: r.report.Warn,
	}, results)
}
