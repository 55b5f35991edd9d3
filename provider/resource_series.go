package provider

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const lastRunAttribute = "last_run"

// keepRules puts the policy's labels one level down, where the labels of the backups hide them.
type keepRules struct{ catalog.KeepPolicy }

type seriesTimeouts struct {
	readTimeout
	stallTimeout

	Run duration `json:"run" doc:"The longest that a backup and the deletions after it may take, such as \"2h\". A backup that runs out of time stops safely."`
}

type seriesArguments struct {
	backupSettings
	keepRules

	BackupID string         `json:"backup_id" tf:"required" doc:"The name of the next backup, such as \"nightly-2027-01-04\". A new id takes a new backup. The same id resumes an interrupted backup, or does nothing."`
	Timeouts seriesTimeouts `json:"timeouts"  doc:"Time limits. By default there is no deadline."`
}

func (a seriesArguments) backup() backupJob {
	return backupJob{backupSettings: a.backupSettings, id: &a.BackupID, scheduled: true, readTimeout: a.Timeouts.Read, stall: a.Timeouts.NoProgress}
}

func (a seriesArguments) policy() catalog.KeepPolicy {
	policy := a.KeepPolicy
	policy.Labels = a.Labels
	return policy
}

func (a seriesArguments) check() error {
	var unlabelled error
	if a.HasRule() && len(a.Labels) == 0 {
		unlabelled = &config.FieldError{Path: "labels", Problem: "is missing, so the keep rules would delete other jobs' backups too. " +
			`Give the series its own labels, such as { schedule = "nightly" }`}
	}
	return errors.Join(a.backup().check(), checkKeepRules(a.KeepPolicy), unlabelled)
}

// seriesResults are few, because every plan prints their old values.
type seriesResults struct {
	ManifestChecksum string `json:"manifest_checksum" doc:"The SHA-256 of the last backup's manifest, which pins the whole backup."`
	LastRun          string `json:"last_run" doc:"For a person: what the last backup holds, what it lacks, and a line for each backup that was deleted. The manifest and status data sources have the details."`
}

type seriesAttributes struct {
	seriesResults
	plannedBroker
	plannedStorage
}

type seriesResource struct {
	jobResource[seriesArguments, seriesAttributes]
}

var (
	_ resource.ResourceWithModifyPlan     = seriesResource{}
	_ resource.ResourceWithValidateConfig = seriesResource{}
)

func newSeriesResource(c *client) seriesResource {
	return seriesResource{jobResource[seriesArguments, seriesAttributes]{client: c, broker: sourceSection, model: model[seriesArguments, seriesAttributes]{
		name: "series",
		description: "A backup that is taken on a schedule. Each new `backup_id` updates the resource in place: it takes that backup, and then " +
			"deletes the backups with these `labels` that no keep rule keeps. Without a keep rule, or if the backup fails, nothing is deleted. " +
			"It warns only when somebody should act. Destroying the resource deletes nothing.",
		defaults: seriesArguments{
			backupSettings: backupSettings{Backup: config.Default().Backup},
			Timeouts:       seriesTimeouts{stallTimeout: stallTimeout{NoProgress: defaultStall}},
		},
		// A drain must never repeat by itself, and a journal never ends.
		omit: []string{"drain", "journal"},
	}}}
}

func (r seriesResource) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema("Change it only together with backup_id.")
}

func (r seriesResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	in, unknown := r.decode(req.Config.Raw, &resp.Diagnostics)
	job := in.backup()
	if !req.State.Raw.IsNull() {
		prior, _ := r.decode(req.State.Raw, &resp.Diagnostics)
		if len(unknown) == 0 && reflect.DeepEqual(prior, in) {
			resp.Plan.Raw = binding.WithPrior(req.Plan.Raw, req.Config.Raw, req.State.Raw)
			return
		}
		prior.BackupID = in.BackupID
		job.repeats = reflect.DeepEqual(prior, in)
	}
	job.dryRun(ctx, r.client, unknown, &resp.Diagnostics)
	planSettings(r.plannedSettings(), &resp.Plan.Raw)
}

func (r seriesResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	r.run(ctx, req.Plan.Raw, &resp.State.Raw, &resp.Diagnostics)
}

func (r seriesResource) Update(ctx context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	if binding.Get(req.Plan.Raw, lastRunAttribute).IsKnown() { // The arguments are only written another way.
		resp.State.Raw = req.Plan.Raw
		return
	}
	r.run(ctx, req.Plan.Raw, &resp.State.Raw, &resp.Diagnostics)
}

func (seriesResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}

// run leaves the state as it was when it fails, so that the next apply resumes.
func (r seriesResource) run(ctx context.Context, planned tftypes.Value, state *tftypes.Value, diags *diag.Diagnostics) {
	in, _ := r.decode(planned, diags)
	if diags.HasError() {
		return
	}
	ctx, cancel := in.Timeouts.Run.limit(ctx, "run")
	defer cancel()
	stored := in.backup().take(ctx, r.client, nil, diags)
	if stored == nil {
		return
	}
	var pruning *catalog.Pruning
	var err error
	if in.HasRule() {
		pruning, err = call(ctx, r.client, remote.Prune, engine.PruneRequest{Job: r.client.settings.job(), Keep: new(in.policy()), Apply: true})
	}
	if pruning != nil {
		warnList(diags, filesKept, each(pruning.Warnings, reason.Reason.Error))
	}
	lastRun := describeRun(stored.Backup, pruning)
	if err != nil {
		reportError(diags, "The backup is stored, but deleting expired backups failed", fmt.Errorf("%s%w", lastRun, err))
		return
	}
	*state = binding.With(planned, seriesResults{ManifestChecksum: stored.Checksum, LastRun: lastRun})
}
