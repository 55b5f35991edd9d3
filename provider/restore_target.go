package provider

import (
	"context"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

var targetChangeAttributes = []string{"planned_overwrites", "planned_adaptations"}

// targetChanges are the only planned values that come from the live target, so that
// Terraform stops an apply that would overwrite or adapt what the plan did not show.
type targetChanges struct {
	Overwrites  map[string]string `json:"planned_overwrites" doc:"The target's definitions that the restore overwrites if it runs, and how each differs. A saved plan cannot be applied once these have changed."`
	Adaptations *string           `json:"planned_adaptations" doc:"For a person: the definitions that this target gets in another form or not at all, because of its release or the login's rights, and the login's own user if it differs. Null if there are none. A saved plan cannot be applied once these have changed."`
}

// targetChanges returns what the restore of a preview changes on the target, if that can be known.
// It disregards the checkpoint, as a plan cannot always tell whether its apply will
// run the job or adopt a finished job, and the plan and the apply must agree.
func (r restoreResource) targetChanges(ctx context.Context, in restoreArguments, preview *plan.Plan) (_ targetChanges, known bool) {
	if !in.RestoreDefinitions && in.OnConflict != config.ConflictOverwrite && !in.OverwriteUsers {
		return targetChanges{}, true
	}
	if preview.Target == nil || preview.AlreadyFinished {
		request := r.request(in)
		if request.Job.Target == nil || r.client.unknown.Touches(checkpointsSection) {
			return targetChanges{}, false
		}
		request.Options.Restart = true
		ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
		defer cancel()
		var err error
		if preview, err = call(ctx, r.client, remote.PlanRestore, request); err != nil {
			return targetChanges{}, false
		}
	}
	changes := targetChanges{Overwrites: map[string]string{}}
	for _, change := range preview.Changes {
		if change.Action == topology.Overwrite {
			changes.Overwrites[change.Object.String()] = change.Detail
		}
	}
	// Without definitions, a queue is adapted only until something else creates it.
	if lines := preview.Adaptations(); len(lines) > 0 && in.RestoreDefinitions {
		changes.Adaptations = new(inHCL(strings.Join(each(lines, terminal.Escape), "\n") + "\n"))
	}
	return changes, true
}
