package provider

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

const overwritesAttribute = "planned_overwrites"

// plannedOverwrites is the one planned value that comes from the live target, so
// that Terraform stops an apply that would overwrite what the plan did not show.
type plannedOverwrites struct {
	Overwrites map[string]string `json:"planned_overwrites" doc:"The target's definitions that the restore overwrites if it runs, and how each differs. A saved plan cannot be applied once these have changed."`
}

// overwrites returns what the restore of a preview overwrites, if that can be known.
// It disregards the checkpoint, as a plan cannot always tell whether its apply will
// run the job or adopt a finished job, and the plan and the apply must agree.
func (r restoreResource) overwrites(ctx context.Context, in restoreArguments, preview *plan.Plan) (_ plannedOverwrites, known bool) {
	if in.OnConflict != config.ConflictOverwrite && !in.OverwriteUsers {
		return plannedOverwrites{}, true
	}
	if preview.Target == nil || preview.AlreadyFinished {
		request := r.request(in)
		if request.Job.Target == nil || r.client.unknown.Touches(checkpointsSection) {
			return plannedOverwrites{}, false
		}
		request.Options.Restart = true
		ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
		defer cancel()
		var err error
		if preview, err = call(ctx, r.client, remote.PlanRestore, request); err != nil {
			return plannedOverwrites{}, false
		}
	}
	overwrites := map[string]string{}
	for _, change := range preview.Changes {
		if change.Action == topology.Overwrite {
			overwrites[change.Object.String()] = change.Detail
		}
	}
	return plannedOverwrites{Overwrites: overwrites}, true
}
