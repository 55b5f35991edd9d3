package provider

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// restoreTuning names the arguments that have no bearing on a dry run.
var restoreTuning = []string{
	"timeouts", "max_concurrent_queues", "produce_batch_size", "rate_limit_messages_per_sec",
	"checkpoint_interval_secs", "publisher_confirms", "spool_dir",
}

type restoreArguments struct {
	config.Restore

	BackupID         string            `json:"backup_id"         job:"defines" tf:"required" doc:"The backup to restore. To back up and restore in one apply, refer to the backup resource's id."`
	ManifestChecksum string            `json:"manifest_checksum" job:"defines" tf:"computed" doc:"Refuse a backup whose manifest does not have this checksum. If unset, it is the checksum of the backup that is restored."`
	Triggers         map[string]string `json:"triggers"          job:"defines" doc:"Free values, for restoring again on purpose."`
	Timeouts         jobTimeouts       `json:"timeouts"          doc:"Time limits. By default there is no deadline."`
}

func (a restoreArguments) job(job config.Job) config.Job {
	job.Mode, job.Restore = config.ModeRestore, a.Restore
	job.BackupID, job.ManifestChecksum, job.Triggers = a.BackupID, a.ManifestChecksum, a.Triggers
	return job
}

func (a restoreArguments) check() error {
	var latest error
	if a.BackupID == config.Latest {
		latest = &config.FieldError{Path: "backup_id", Problem: `"latest" could change between plan and apply; ` +
			"use the backup_id of a rabbitmqbackup_manifest data source, which finds the latest backup"}
	}
	return errors.Join(latest, sectionFaults(a.job(config.Default())))
}

// restoreOutcome is what only the apply makes known.
type restoreOutcome struct {
	ID               string `json:"id"                doc:"The id of the backup that was restored."`
	TargetAddress    string `json:"target_address"    doc:"The host and port of the broker that it was restored into."`
	RestoredMessages int64  `json:"restored_messages" doc:"How many messages the target confirmed."`
	ReportJSON       string `json:"report_json"       doc:"The report for an audit, as JSON. It holds no message content and no secrets."`
}

type restoreResults struct {
	plannedRestore
	restoreOutcome
}

type restoreResource struct {
	jobResource[restoreArguments, restoreResults]
}

var (
	_ resource.ResourceWithModifyPlan     = restoreResource{}
	_ resource.ResourceWithValidateConfig = restoreResource{}
)

func newRestoreResource(c *client) restoreResource {
	return restoreResource{jobResource[restoreArguments, restoreResults]{client: c, model: model[restoreArguments, restoreResults]{
		name: "restore",
		description: "Restores a backup into the target broker, once. The plan is a dry run, and fails on whatever would " +
			"make the restore fail. An interrupted restore resumes at the next apply. Only a change to what is restored, " +
			"or to `triggers`, runs it again. Destroying it forgets its checkpoint and leaves the broker as it is.",
		defaults: restoreArguments{Restore: config.Default().Restore, Timeouts: defaultJobTimeouts()},
		omit:     dryRunSettings,
	}}}
}

func (r restoreResource) request(in restoreArguments) engine.RestoreRequest {
	job := in.job(r.client.settings.job())
	job.Target = r.client.target()
	return engine.RestoreRequest{Job: job, Options: restore.Options{
		Adopt: true, SyncByDefault: true,
		// The provider's own watchdog goes first, as its error names the setting.
		StallTimeout: time.Duration(in.Timeouts.NoProgress) + time.Minute,
	}}
}

func (r restoreResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	switch {
	case req.Plan.Raw.IsNull():
	case req.State.Raw.IsNull():
		// With -replace, the same job's checkpoint will be gone by the time it runs.
		restart := hasRun.isSet(ctx, req.Private, &resp.Diagnostics) && !redefined.isSet(ctx, req.Private, &resp.Diagnostics)
		plan := r.dryRun(ctx, req.Config.Raw, restart, &resp.Diagnostics)
		// A continuous backup may grow before the apply.
		if plan != nil && plan.Backup.Status != archive.Running {
			resp.Plan.Raw = binding.With(req.Plan.Raw, newPlannedRestore(plan))
		}
	default:
		r.planExisting(ctx, req, resp)
	}
}

func (r restoreResource) planExisting(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	reasons := r.planUpdate(req, resp)
	if resp.RequiresReplace = reasons.paths(); len(resp.RequiresReplace) == 0 {
		r.warnNothingRuns(req.State.Raw, resp.Plan.Raw, &resp.Diagnostics)
		return
	}
	redefined.set(ctx, resp.Private, &resp.Diagnostics)
	if len(reasons.changed) == 0 {
		mayBeUnchanged.set(ctx, resp.Private, &resp.Diagnostics)
	}
	previewWarnings(&resp.Diagnostics, func(diags *diag.Diagnostics) { r.dryRun(ctx, req.Config.Raw, false, diags) })
}

// warnNothingRuns speaks up where a user might expect the restore to run again.
func (r restoreResource) warnNothingRuns(state, planned tftypes.Value, diags *diag.Diagnostics) {
	var prior restoreOutcome
	recall(state, &prior, diags)
	if target := r.client.target(); target != nil && target.Address() != prior.TargetAddress {
		diags.AddWarning("The provider now points at another broker", fmt.Sprintf(
			"Backup %q was restored into %s, but target_broker is now %s. Nothing is restored there unless you change triggers.",
			prior.ID, prior.TargetAddress, target.Address()))
	}
	if !planned.Equal(state) {
		diags.AddWarning("The restore does not run again",
			"It has finished, so the new arguments are only recorded. To restore again with them, change triggers.")
	}
}

// dryRun makes the checks that can be made yet. It returns nil if they fail, or
// if the restore's contents are not known.
func (r restoreResource) dryRun(ctx context.Context, configured tftypes.Value, restart bool, diags *diag.Diagnostics) *restore.Plan {
	in, unknown := r.decode(configured, diags)
	request := r.request(in)
	if awaited := slices.Concat(r.client.unknownSettings(), unknown.Except(restoreTuning...).Except("triggers")); len(awaited) > 0 {
		postpone(diags, "The restore is planned and checked", awaited)
		return nil
	}
	// The target's depths cannot be judged without the job's checkpoint.
	if awaited := r.client.unknown.Only(targetSection, checkpointsSection); len(awaited) > 0 {
		postpone(diags, "The target broker is checked", awaited)
		request.Job.Target = nil
	} else if request.Job.Target == nil {
		report(diags, restoreRefused, missingBroker(targetSection))
	}
	if diags.HasError() {
		return nil
	}
	// Unknown triggers, such as timestamp(), are taken to make a new job.
	request.Options.Restart = restart || unknown.Touches("triggers")

	ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
	defer cancel()
	plan, err := call(ctx, r.client, remote.PlanRestore, request)
	if errors.Is(err, archive.ErrNotFound) {
		err = &config.FieldError{Path: "backup_id", Problem: err.Error() +
			". If this apply takes that backup, refer to the id of its rabbitmqbackup_backup resource"}
	}
	if report(diags, restoreRefused, err) {
		return nil
	}
	refuse(diags, plan.Problems)
	warnIgnored(diags, request.Job)
	warnOfPlan(diags, plan)
	if diags.HasError() {
		return nil
	}
	return plan
}

// Create returns no state when it fails: a tainted resource would be destroyed,
// and its checkpoint with it.
func (r restoreResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	in, _ := r.decode(req.Plan.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := in.Timeouts.Create.limit(ctx, "create")
	defer cancel()

	state, request := req.Plan.Raw, r.request(in)
	if !binding.Known(state, planAttribute) {
		offline := request
		offline.Job.Target = nil
		plan, err := call(ctx, r.client, remote.PlanRestore, offline)
		if report(&resp.Diagnostics, restoreRefused, err) {
			return
		}
		state, request.Job.ManifestChecksum = binding.With(state, newPlannedRestore(plan)), plan.Backup.ManifestChecksum
	}

	result, err := runJob(ctx, r.client, remote.Restore, request, watch{stall: in.Timeouts.NoProgress})
	if err != nil {
		tflog.Error(ctx, "the restore failed", map[string]any{"report": result})
		reportFailedRestore(&resp.Diagnostics, result, err)
		return
	}
	if result.Status == restore.AlreadyFinished {
		warnAdopted(&resp.Diagnostics)
	}
	warnOf(&resp.Diagnostics, aboutRestore, result.Warnings)
	text, err := json.Marshal(result)
	if err != nil {
		resp.Diagnostics.AddWarning("The restore finished, but its report is lost", err.Error())
	}
	hasRun.set(ctx, resp.Private, &resp.Diagnostics)
	resp.State.Raw = binding.With(state, restoreOutcome{
		ID: in.BackupID, TargetAddress: request.Job.Target.Address(),
		RestoredMessages: result.RestoredMessages, ReportJSON: string(text),
	})
}

func (r restoreResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	// If the unknown values turn out unchanged, the checkpoint is what prevents a replay.
	if mayBeUnchanged.isSet(ctx, req.Private, &resp.Diagnostics) {
		return
	}
	var prior restoreOutcome
	recall(req.State.Raw, &prior, &resp.Diagnostics)
	in, _ := r.decode(req.State.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	// The provider may point elsewhere by now, where the checkpoint is another job's.
	request := r.request(in)
	request.Job.Target = &config.Broker{AMQPURL: config.Secret("amqp://" + prior.TargetAddress)}

	ctx, cancel := in.Timeouts.Delete.limit(ctx, "delete")
	defer cancel()
	if _, err := call(ctx, r.client, remote.ForgetRestore, request); err != nil {
		resp.Diagnostics.AddWarning("The restore's checkpoint was not removed",
			fmt.Sprintf("%v\n\nThe same restore would be adopted rather than run again, unless its triggers differ.", err))
	}
}
