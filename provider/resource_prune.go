package provider

import (
	"context"
	"errors"
	"fmt"
	"slices"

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

const filesKept = "Some files of deleted backups are kept"

type pruneList struct {
	BackupIDs []string `json:"backup_ids" job:"defines" tf:"required" doc:"The backups to delete. A backup that is already gone is not an error. Removing ids from the list plans no change."`
}

type pruneTimeouts struct {
	readTimeout

	Create duration `json:"create" doc:"The longest that deleting may take, such as \"30m\"."`
}

type pruneArguments struct {
	pruneList

	Timeouts pruneTimeouts `json:"timeouts" doc:"Time limits. By default there are none."`
}

func (a pruneArguments) check() error {
	var errs []error
	for _, id := range a.BackupIDs {
		for _, field := range config.FieldErrors(config.ValidateBackupID(id)) {
			errs = append(errs, &config.FieldError{Path: "backup_ids", Problem: field.Problem})
		}
	}
	return errors.Join(errs...)
}

type pruneResults struct {
	DeletedIDs    []string `json:"deleted_ids" doc:"The backups that were found and deleted."`
	FreedBytes    int64    `json:"freed_bytes" doc:"The size of the files that were deleted."`
	SharedBytes   int64    `json:"shared_bytes" doc:"The size of the files of deleted backups that stay, because other backups refer to them. They go with the last such backup."`
	DoubtfulBytes int64    `json:"doubtful_bytes" doc:"The size of the files of deleted backups that stay, because a backup whose manifest cannot be read may refer to them."`
}

type pruneAttributes struct {
	pruneResults
	plannedStorage
}

type pruneResource struct {
	jobResource[pruneArguments, pruneAttributes]
}

var (
	_ resource.ResourceWithModifyPlan     = pruneResource{}
	_ resource.ResourceWithValidateConfig = pruneResource{}
)

func newPruneResource(c *client) pruneResource {
	return pruneResource{jobResource[pruneArguments, pruneAttributes]{client: c, model: model[pruneArguments, pruneAttributes]{
		name: "prune",
		description: "Deletes exactly the listed backups from storage. The plan fails if a listed backup is running, is being restored, " +
			"is the newest complete backup of its cluster, selection and labels, is the newest that lacks only accepted queues, " +
			"or has the last whole copy of a queue that is incomplete in newer backups. Segments that other backups refer to stay. Destroying the resource does nothing.",
	}}}
}

func (r pruneResource) ModifyPlan(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if req.Plan.Raw.IsNull() {
		return
	}
	if req.State.Raw.IsNull() {
		r.dryRun(ctx, req.Config.Raw, &resp.Diagnostics)
		planSettings(r.plannedSettings(), &resp.Plan.Raw)
		return
	}
	changes := r.planUpdate(req, resp)
	prior, _ := r.decode(req.State.Raw, &resp.Diagnostics)
	planned, _ := r.decode(req.Config.Raw, &resp.Diagnostics)
	isNew := func(id string) bool { return !slices.Contains(prior.BackupIDs, id) }
	// Once deleted, backups leave expired_ids; that must not make the next plan a change.
	if len(changes.unknown) == 0 && !slices.ContainsFunc(planned.BackupIDs, isNew) {
		resp.Plan.Raw = binding.With(resp.Plan.Raw, prior.pruneList)
		return
	}
	resp.RequiresReplace = changes.paths()
	previewWarnings(&resp.Diagnostics, func(diags *diag.Diagnostics) { r.dryRun(ctx, req.Config.Raw, diags) })
}

func (r pruneResource) dryRun(ctx context.Context, configured tftypes.Value, diags *diag.Diagnostics) {
	in, unknown := r.decode(configured, diags)
	if notKnown := slices.Concat(r.client.unknownSettings(), unknown.Only("backup_ids")); len(notKnown) > 0 {
		warnPostponed(diags, "The backups to delete will be checked", notKnown)
		return
	}
	ctx, cancel := in.Timeouts.Read.limit(ctx, "read")
	defer cancel()
	found, err := call(ctx, r.client, remote.Prune, engine.PruneRequest{Job: r.client.settings.job(), IDs: in.BackupIDs})
	if err != nil {
		diags.Append(pointAt(diag.NewErrorDiagnostic("Prune refused", engineText(err.Error())), "backup_ids"))
		return
	}
	warnList(diags, filesKept, each(found.Warnings, reason.Reason.Error))
	var drained []string
	for _, e := range found.Entries {
		if e.Drained && slices.Contains(in.BackupIDs, e.ID) {
			drained = append(drained, fmt.Sprintf("%q: %s", e.ID, e.DrainRemark()))
		}
	}
	warnList(diags, "These backups may be the only copy of their messages", drained)
	stored := each(found.Entries, func(e catalog.Entry) string { return e.ID })
	var absent []string
	for _, id := range in.BackupIDs {
		if !slices.Contains(stored, id) {
			absent = append(absent, fmt.Sprintf("%q; %s", id, config.Suggest(id, stored, "it may have been deleted already")))
		}
	}
	warnList(diags, "These backups are not in storage", absent)
}

func (r pruneResource) Create(ctx context.Context, req resource.CreateRequest, resp *resource.CreateResponse) {
	in, _ := r.decode(req.Plan.Raw, &resp.Diagnostics)
	if resp.Diagnostics.HasError() {
		return
	}
	ctx, cancel := in.Timeouts.Create.limit(ctx, "create")
	defer cancel()
	result, err := call(ctx, r.client, remote.Prune, engine.PruneRequest{Job: r.client.settings.job(), IDs: in.BackupIDs, Apply: true})
	if !reportError(&resp.Diagnostics, "Prune failed", err) {
		resp.State.Raw = binding.With(req.Plan.Raw, pruneResults{
			DeletedIDs: result.Deleted, FreedBytes: result.FreedBytes, SharedBytes: result.SharedBytes, DoubtfulBytes: result.DoubtfulBytes,
		})
		warnList(&resp.Diagnostics, filesKept, each(result.Warnings, reason.Reason.Error))
	}
}

func (pruneResource) Delete(context.Context, resource.DeleteRequest, *resource.DeleteResponse) {}
