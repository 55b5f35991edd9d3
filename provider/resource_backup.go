package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

// The statuses that only a refresh can find.
const (
	statusMissing = "missing"
	statusChanged = "changed"
)

type backupArguments struct {
	backupSettings

	BackupID        *string           `json:"backup_id"         job:"defines" tf:"computed" doc:"The backup's name, and its folder in storage. If unset, one is generated, and an interrupted backup starts again instead of resuming."`
	Triggers        map[string]string `json:"triggers"          job:"defines" doc:"Any values. Changing them takes a new backup. The new backup needs a new id, so leave backup_id unset or change it too."`
	DeleteOnDestroy bool              `json:"delete_on_destroy" doc:"Delete the stored backup when the resource is destroyed or replaced. Otherwise it is kept."`
	Timeouts        jobTimeouts       `json:"timeouts"          doc:"Time limits. By default there is no deadline."`
}

func (a backupArguments) backup() backupJob {
	return backupJob{backupSettings: a.backupSettings, id: a.BackupID, triggers: a.Triggers, readTimeout: a.Timeouts.Read, stall: a.Timeouts.NoProgress}
}

func (a backupArguments) check() error { return errors.Join(a.backup().check(), a.checkDrain()) }

// mayName reports whether backup_id is id, or could turn out to be.
func (a backupArguments) mayName(id string, unknown binding.Unknown) bool {
	return unknown.Touches("backup_id") || a.BackupID != nil && *a.BackupID == id
}

// backupRecord is the part of the state that the provider reads back.
type backupRecord struct {
	ID               string `json:"id"                doc:"The backup's id. It is unknown until the backup has been taken, so a restore that refers to it waits."`
	BackupID         string `json:"backup_id"`
	ManifestChecksum string `json:"manifest_checksum" doc:"The SHA-256 of the manifest as it was written, which pins the whole backup."`
	Status           string `json:"status"            doc:"complete or partial. A refresh sets it to missing or changed if the stored manifest is gone or differs."`
	Imported         bool   `json:"imported"          doc:"True from an import until the next apply, which accepts the configuration and takes no backup."`
}

type backupResults struct {
	backupRecord
	manifestSummary

	QueuesWithCaveats []capturedQueue `json:"queues_with_caveats" doc:"The queues that are incomplete, had unseen messages or were drained or changed by the read. The manifest data source lists every queue."`
}

func newBackupResults(stored *archive.Backup, imported bool) backupResults {
	return backupResults{manifestSummary: summarize(stored.Manifest), QueuesWithCaveats: queuesWithCaveats(stored.Manifest), backupRecord: backupRecord{
		ID: stored.ID, BackupID: stored.ID, ManifestChecksum: stored.Checksum, Status: string(stored.Manifest.Status), Imported: imported,
	}}
}

// backupAttributes adds the attributes that a refresh does not change.
type backupAttributes struct {
	backupResults
	recordedCopies
	plannedRemoval
	plannedBroker
	plannedStorage
}

type backupResource struct {
	jobResource[backupArguments, backupAttributes]
}

var (
	_ resource.ResourceWithModifyPlan     = backupResource{}
	_ resource.ResourceWithValidateConfig = backupResource{}
	_ resource.ResourceWithImportState    = backupResource{}
)

func newBackupResource(c *client) backupResource {
	return backupResource{jobResource[backupArguments, backupAttributes]{
		client: c, broker: sourceSection, predecessors: &c.replacedBackups,
		model: model[backupArguments, backupAttributes]{
			name: "backup",
			description: "Takes a backup of the source broker, once, and leaves every message in its queue unless `drain` names the queue. The plan lists what " +
				"would be read. Only a change to what is backed up, or to `triggers`, takes another backup. The stored backup " +
				"outlives the resource unless `delete_on_destroy` is set. For a backup on a schedule, use `rabbitmqbackup_series`.",
			defaults: backupArguments{backupSettings: backupSettings{Backup: config.Default().Backup}, Timeouts: defaultJobTimeouts()},
		},
	}}
}

func (r backupResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.State.Raw.IsNull() {
		r.planNew(ctx, req, resp)
		return
	}
	var record backupRecord
	decodeState(req.State.Raw, &record, &resp.Diagnostics)
	if req.Plan.Raw.IsNull() {
		r.client.jobOwners.plan(record.ManifestChecksum, toBeDestroyed, &resp.Diagnostics)
		return
	}
	r.planExisting(ctx, record, req, resp)
}

func (r backupResource) planNew(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	plan := loadReplacement(ctx, req.Private, &resp.Diagnostics)
	inherits := len(r.samePredecessors(req.Config.Raw, &resp.Diagnostics)) > 0
	in, _ := r.decode(req.Config.Raw, &resp.Diagnostics)
	resp.Plan.Raw = binding.With(req.Plan.Raw, in.backup().plannedRemoval())
	switch {
	case inherits:
	case r.dryRun(ctx, req.Config.Raw, &resp.Diagnostics):
		plan.keepAdopted()
	case plan.DrainedAs != "" && in.Drains() && in.mayName(plan.DrainedAs, nil) && !resp.Diagnostics.HasError():
		reportError(&resp.Diagnostics, backupRefused, errDrainedBefore(plan.DrainedAs))
	}
	r.client.newBackups.plan(r.planCreation(ctx, plan, req, resp), &resp.Diagnostics)
	if resp.Diagnostics.HasError() { // Create will not be called.
		r.finishDestroy(ctx, req.Config.Raw, &resp.Diagnostics)
	}
}

func (r backupResource) planExisting(ctx context.Context, record backupRecord, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	changes := r.planUpdate(req, resp)
	if record.Imported {
		// Only -replace can replace it now.
		jobChanges{}.firstPlan().save(ctx, resp.Private, &resp.Diagnostics)
		r.acceptImport(record, resp)
		return
	}
	plan := changes.firstPlan()
	// A replacement for values that are not known yet may turn out to be none.
	if prior, _ := r.decode(req.State.Raw, &resp.Diagnostics); prior.Drains() && !plan.Postponed {
		plan.DrainedAs = record.ID
	}
	if resp.RequiresReplace = changes.paths(); len(resp.RequiresReplace) > 0 {
		// Another job under the same id is refused, and the old backup must survive that.
		in, unknown := r.decode(req.Config.Raw, &resp.Diagnostics)
		plan.Postponed = plan.Postponed || in.mayName(record.ID, unknown)
		keepsID := in.BackupID != nil && *in.BackupID == record.ID
		if prior, _ := r.decode(req.State.Raw, &resp.Diagnostics); plan.Postponed && prior.DeleteOnDestroy && !keepsID {
			plan.Deletes = record.ID
		}
		previewWarnings(&resp.Diagnostics, func(diags *diag.Diagnostics) { r.dryRun(ctx, req.Config.Raw, diags) })
	}
	plan.save(ctx, resp.Private, &resp.Diagnostics)
}

func (r backupResource) dryRun(ctx context.Context, configured tftypes.Value, diags *diag.Diagnostics) (adopts bool) {
	in, unknown := r.decode(configured, diags)
	return in.backup().dryRun(ctx, r.client, unknown, diags)
}

// Create returns no state when it fails, so that the next apply resumes.
func (r backupResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	in, _ := r.decode(req.Plan.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() || r.inherit(req, resp) {
		return
	}
	defer r.finishDestroy(ctx, req.Config.Raw, &resp.Diagnostics)
	ctx, cancel := in.Timeouts.Create.limit(ctx, "create")
	defer cancel()
	if stored := in.backup().take(ctx, r.client, nil, &resp.Diagnostics); stored != nil {
		resp.State.Raw = binding.With(binding.With(req.Plan.Raw, newBackupResults(stored.Backup, false)), stored.recordedCopies)
	}
}

// Read never drops the resource, because that would take the backup again.
func (r backupResource) Read(ctx context.Context, req resource.ReadRequest, resp *resource.ReadResponse) {
	var record backupRecord
	decodeState(req.State.Raw, &record, &resp.Diagnostics)
	in, _ := r.decode(req.State.Raw, &resp.Diagnostics)
	if notKnown := r.client.unknownSettings(); len(notKnown) > 0 {
		resp.Diagnostics.AddWarning("Backup not refreshed", fmt.Sprintf("These provider settings are not known yet: %v. The state keeps its recorded values.", notKnown))
		return
	}
	ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
	defer cancel()

	stored, err := call(ctx, r.client, remote.Describe, r.jobFor(record))
	switch {
	case err == nil:
		resp.State.Raw = binding.With(req.State.Raw, newBackupResults(stored, record.Imported))
		return
	case errors.Is(err, archive.ErrNotFound), errors.Is(err, archive.ErrUnfinished):
		record.Status = statusMissing
	case errors.Is(err, archive.ErrChecksum):
		record.Status = statusChanged
	case errors.Is(err, archive.ErrDamaged):
		// A manifest in an archive tier must not fail every plan from then on.
		resp.Diagnostics.AddWarning("Backup not refreshed", engineText(err.Error()))
		return
	default:
		reportError(&resp.Diagnostics, "Cannot read the backup", err)
		return
	}
	resp.Diagnostics.AddWarning("The stored backup is "+record.Status, fmt.Sprintf(
		"%v\n\nThe resource keeps its recorded checksum, and no new backup is taken unless you change backup_id or triggers.", engineText(err.Error())))
	resp.State.Raw = binding.With(req.State.Raw, record)
}

// jobFor returns a job that names the recorded backup and no other under its id.
func (r backupResource) jobFor(record backupRecord) config.Job {
	job := r.client.settings.job()
	job.BackupID, job.ManifestChecksum = record.ID, record.ManifestChecksum
	return job
}
