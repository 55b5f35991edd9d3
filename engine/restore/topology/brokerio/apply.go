package brokerio

import (
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Behind a load balancer, the node that answers a read may not have the writes yet.
const readBackTimeout, readBackInterval = 1500 * time.Millisecond, 500 * time.Millisecond

// Apply saves a snapshot of the target, makes the plan's writes, and reads them
// back. With nothing to write it does none of these. saveRollback may be nil.
// There is a result even if there is an error.
func Apply(ctx context.Context, endpoint *amqp091.Client, plan *topology.Plan, saveRollback func(snapshot []byte) (location string, err error), observer event.Observer) (*topology.Result, error) {
	result := &topology.Result{Diff: plan.Diff}
	if err := errors.Join(plan.Prepared.Err(), plan.Err()); err != nil {
		return result, err
	}
	if len(plan.Writes) == 0 {
		result.Verified = true
		return result, nil
	}
	if saveRollback != nil && plan.SavesRollback() {
		snapshot, err := plan.Snapshot()
		if err == nil {
			result.Rollback, err = saveRollback(snapshot)
		}
		if err != nil {
			return result, err
		}
	}

	observer.Log().InfoContext(ctx, "writing definitions", "count", len(plan.Writes))
	binder := endpoint
	if !plan.Target.BindsAsPublisher {
		binder = endpoint.AsManager()
	}
	w := writer{
		client: endpoint.Management, pool: binder.NewPool(), header: plan.Prepared.Wanted.Header,
		mayImport: plan.Target.Manager.IsAdministrator, startsRequest: plan.Prepared.InOrderedRing,
		onWritten: func(n int) {
			result.Written += n
			observer.Emit(event.Event{Kind: event.DefinitionsWritten, Definitions: n})
		},
	}
	defer w.pool.Close()
	if err := w.write(ctx, plan.Writes); err != nil {
		return result, fmt.Errorf("could not write %w. %s", err, remedyFor(err))
	}

	// An import reports success for objects that it skips.
	var mismatches []topology.Finding
	verified, err := wait.Until(ctx, readBackTimeout, readBackInterval, func() (bool, error) {
		current, err := readDefinitions(ctx, endpoint.Management, plan.Target.Manager, plan.Prepared.Vhosts)
		if err != nil {
			return false, err
		}
		found, expired := plan.Verify(current.Topology())
		if mismatches = found; len(mismatches) == 0 && len(expired) > 0 {
			result.Warn("the broker has already removed these new objects, as their own settings allow: %s", topology.Enumerate(expired))
		}
		return len(mismatches) == 0, nil
	})
	if err != nil {
		return result, fmt.Errorf("wrote the definitions, but could not read them back: %w. Run the job again", err)
	}
	if !verified {
		return result, fmt.Errorf("the target does not have the definitions that were just written: %s. "+
			"Check whether another client is changing the target, and run the job again", topology.Enumerate(mismatches))
	}
	result.Verified = true
	return result, nil
}
