package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// restoreTuning names the arguments that do not affect a dry run.
var restoreTuning = []string{
	"timeouts", "max_concurrent_queues", "produce_batch_size", "rate_limit_messages_per_sec",
	"checkpoint_interval_secs", "publisher_confirms", "spool_dir",
}

func (r restoreResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	switch {
	case req.Plan.Raw.IsNull():
		in, _ := r.decode(req.State.Raw, &resp.Diagnostics)
		r.client.jobOwners.plan(in.jobKey(*in.ManifestChecksum), toBeDestroyed, &resp.Diagnostics)
	case req.State.Raw.IsNull():
		r.planNew(ctx, req, resp)
	default:
		r.planExisting(ctx, req, resp)
	}
}

func (r restoreResource) planNew(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	var preview *plan.Plan
	in, _ := r.decode(req.Config.Raw, &resp.Diagnostics)
	replacing := loadReplacement(ctx, req.Private, &resp.Diagnostics)
	same := r.samePredecessors(req.Config.Raw, &resp.Diagnostics)
	// An inherited restore keeps its address. An adopted restore, such as a tainted one, gets the current address.
	mayKeepAddress := replacing.Postponed || slices.ContainsFunc(same, func(old *predecessor) bool { return old.plan.Compared })
	if len(same) > 0 {
		// Nothing will run, so this only repeats what the first plan may have shown.
		if offline, err := r.planOffline(ctx, in); err == nil && len(offline.Problems) == 0 {
			preview = offline
		}
	} else {
		// With -replace, the same job's checkpoint will be gone by the time it runs.
		preview = r.dryRun(ctx, req.Config.Raw, replacing.SameJob, &resp.Diagnostics)
		if preview != nil && preview.AlreadyFinished {
			replacing.keepAdopted()
		}
	}
	if preview != nil {
		resp.Plan.Raw = planContents(req.Plan.Raw, preview)
		if changes, known := r.targetChanges(ctx, in, preview); known {
			resp.Plan.Raw = binding.With(resp.Plan.Raw, changes)
		}
	}
	r.planCreation(ctx, replacing, req, resp)
	if address := r.client.address(targetSection); address != "" && !mayKeepAddress {
		resp.Plan.Raw = binding.With(resp.Plan.Raw, restoreTarget{TargetAddress: address})
	}
}

func (r restoreResource) planOffline(ctx context.Context, in restoreArguments) (*plan.Plan, error) {
	request := r.request(in)
	request.Job.Target = nil
	return call(ctx, r.client, remote.PlanRestore, request)
}

func (r restoreResource) planExisting(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	changes := r.planUpdate(req, resp)
	replacing := changes.firstPlan()
	if resp.RequiresReplace = changes.paths(); len(resp.RequiresReplace) == 0 {
		replacing.save(ctx, resp.Private, &resp.Diagnostics)
		r.warnNothingRuns(req.State.Raw, resp.Plan.Raw, &resp.Diagnostics)
		return
	}
	var preview *plan.Plan
	previewWarnings(&resp.Diagnostics, func(diags *diag.Diagnostics) { preview = r.dryRun(ctx, req.Config.Raw, false, diags) })

	// Another id may name a copy of the same backup. Then the checkpoint must stay.
	prior, _ := r.decode(req.State.Raw, &resp.Diagnostics)
	mayBeCopy := slices.Equal(changes.changed, []string{"backup_id"}) && (preview == nil || preview.Backup.ManifestChecksum == *prior.ManifestChecksum)
	replacing.Postponed = replacing.Postponed || mayBeCopy
	replacing.save(ctx, resp.Private, &resp.Diagnostics)
}

// warnNothingRuns warns where a user might expect the restore to run again.
func (r restoreResource) warnNothingRuns(state, planned tftypes.Value, diags *diag.Diagnostics) {
	var prior restoreOutcome
	decodeState(state, &prior, diags)
	if target := r.client.target(); target != nil && target.Address() != prior.TargetAddress {
		diags.AddWarning("The provider now points at another broker", fmt.Sprintf(
			"Backup %q was restored into %s, but target_broker is now %s. Nothing is restored there unless you change triggers.",
			prior.ID, prior.TargetAddress, target.Address()))
	}
	before, _ := r.decode(state, diags)
	if after, unknown := r.decode(planned, diags); len(unknown) > 0 || !reflect.DeepEqual(before, after) {
		diags.AddWarning("The restore does not run again",
			"The restore has finished, so the new arguments are only recorded. To restore again with them, change triggers.")
	}
}

// dryRun makes the checks whose values are known. It returns nil if they fail, or
// if the restore's contents are not known.
func (r restoreResource) dryRun(ctx context.Context, configured tftypes.Value, restart bool, diags *diag.Diagnostics) *plan.Plan {
	in, unknown := r.decode(configured, diags)
	request := r.request(in)
	if notKnown := slices.Concat(r.client.unknownSettings(), unknown.Except(restoreTuning...).Except("triggers")); len(notKnown) > 0 {
		warnPostponed(diags, "The restore will be planned and checked", notKnown)
		return nil
	}
	// The target's depths cannot be judged without the job's checkpoint.
	if notKnown := r.client.unknown.Only(targetSection, checkpointsSection); len(notKnown) > 0 {
		warnPostponed(diags, "The target broker will be checked", notKnown)
		request.Job.Target = nil
	} else if request.Job.Target == nil {
		reportError(diags, restoreRefused, missingBroker(targetSection))
	}
	if diags.HasError() {
		return nil
	}
	// Unknown triggers, such as timestamp(), are assumed to make a new job.
	request.Options.Restart = restart || unknown.Touches("triggers")

	ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
	defer cancel()
	preview, err := call(ctx, r.client, remote.PlanRestore, request)
	if errors.Is(err, archive.ErrNotFound) {
		err = &config.FieldError{Path: "backup_id", Problem: err.Error() +
			". If this apply takes that backup, refer to the id of its rabbitmqbackup_backup resource"}
	}
	if reportError(diags, restoreRefused, err) {
		return nil
	}
	if preview.AlreadyFinished {
		r.client.jobOwners.plan(in.jobKey(preview.Backup.ManifestChecksum), toBeAdopted, diags)
	}
	reportProblems(diags, preview.Problems)
	warnIgnored(diags, request.Job)
	reportRestorePlan(diags, preview)
	if diags.HasError() {
		return nil
	}
	return preview
}
