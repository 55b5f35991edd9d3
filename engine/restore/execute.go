package restore

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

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
	stages, vhosts := topology.Access|topology.Queues, r.plan.Work.Vhosts
	if slices.ContainsFunc(slices.Collect(maps.Values(vhosts)), func(v plan.Destination) bool { return v.OpensLater }) {
		if err := r.applyDefinitions(ctx, report, topology.Access); err != nil {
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
	if err := r.applyDefinitions(ctx, report, stages); err != nil {
		return err
	}
	return r.claimLate(ctx)
}

// claimLate claims the queues of vhosts that have no claim, and counts those
// that exist by now, as another restore may have filled them since the plan.
func (r *restore) claimLate(ctx context.Context) error {
	claims, err := r.claims.Take(ctx)
	if err != nil {
		return err
	}
	late := plan.Filter(r.transfers, func(t *transfer) bool {
		claim, isLate := claims[t.Target.Vhost]
		return t.Found.Presence == plan.Unseen || isLate && (claim.Queues == nil || claim.Queues[t.Target.Name])
	})
	if err := r.counter.Count(ctx, talliesOf(late)); err != nil {
		return err
	}
	if err := r.counter.CountHeld(ctx, talliesOf(late), r.settings.OnNonemptyQueue); err != nil {
		return err
	}
	if err := r.counter.ExplainShortfalls(ctx, talliesOf(plan.Filter(late, func(t *transfer) bool { return !t.Settled }))); err != nil {
		return err
	}
	found := plan.Recheck(r.plan.Work, r.settings, r.target.Endpoint.Username, claims, talliesOf(late))
	r.warnings, r.unchecked = appendNew(r.warnings, found.Warnings...), appendNew(r.unchecked, found.Unchecked...)
	if len(found.Problems) > 0 {
		return fmt.Errorf("definitions are restored, but no message is:%s", plan.Bullets(found.Problems))
	}
	for i, q := range found.Work.Queues {
		late[i].Progress, late[i].report.Notes = q.Start, appendNew(late[i].report.Notes, q.Notes...)
	}
	return r.claims.AdmitBackups(ctx)
}

// applyDefinitions writes some stages, and adds them to the report of the earlier ones.
func (r *restore) applyDefinitions(ctx context.Context, report *Report, stages topology.Stage) error {
	earlier := cmp.Or(report.Definitions, new(topology.Result))
	result, err := r.plan.Work.Definitions.Only(stages).Apply(ctx, func(snapshot []byte) (string, error) {
		if earlier.Rollback != "" {
			return earlier.Rollback, nil
		}
		return r.backup.PutRollback(ctx, snapshot, r.settings.RollbackPath)
	}, r.observer)
	r.warnings = appendNew(r.warnings, result.Warnings...)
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
	r.vhosts = map[string]*route.Vhost{}
	for name, vhost := range r.plan.Work.Vhosts {
		r.vhosts[name] = route.NewVhost(name, r.target.Endpoint.Username, vhost.Topology)
	}
	defer r.renewLeases(ctx)()
	// They would sit idle for the length of the restore.
	r.target.Pool.Close()
	if err := r.publishAll(ctx); err != nil {
		return fmt.Errorf("%w; run the same job again to resume it", err)
	}
	return r.verify(ctx)
}

// appendNew appends the lines that are not there yet.
func appendNew(lines []string, more ...string) []string {
	for _, line := range more {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}
