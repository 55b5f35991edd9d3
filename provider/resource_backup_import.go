package provider

import (
	"context"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

func (r backupResource) ImportState(ctx context.Context, req resource.ImportStateRequest, resp *resource.ImportStateResponse) {
	const summary = "Cannot import the backup"
	if notKnown := r.client.unknownSettings(); len(notKnown) > 0 {
		resp.Diagnostics.AddError(summary, fmt.Sprintf("These provider settings are not known yet: %v. Apply the resources that supply them, then import again.", notKnown))
		return
	}
	stored, err := call(ctx, r.client, remote.Describe, r.jobFor(backupRecord{ID: req.ID}))
	if err == nil && stored.Manifest.Status == manifest.Running {
		err = fmt.Errorf("backup %q is continuous or an unfinished drain, so it cannot be imported. Read it with the rabbitmqbackup_manifest data source", stored.ID)
	}
	if reportError(&resp.Diagnostics, summary, err) {
		return
	}
	// This makes the null state an object.
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), stored.ID)...)
	resp.State.Raw = binding.With(resp.State.Raw, newBackupResults(stored, true))
}

// acceptImport plans the one update that accepts the configured arguments. It is planned
// even if no argument differs. Otherwise a later change would be accepted in its place.
func (r backupResource) acceptImport(record backupRecord, resp *resource.ModifyPlanResponse) {
	if in, unknown := r.decode(resp.Plan.Raw, &resp.Diagnostics); !in.mayName(record.ID, unknown) {
		resp.Diagnostics.AddAttributeError(path.Root("backup_id"), "Another backup was imported",
			fmt.Sprintf("Set backup_id to %q, the backup that was imported, or leave it unset.", record.ID))
		return
	}
	record.Imported = false
	resp.Plan.Raw = binding.With(resp.Plan.Raw, record)
}
