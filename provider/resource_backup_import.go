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
	if awaited := r.client.unknownSettings(); len(awaited) > 0 {
		resp.Diagnostics.AddError(summary, fmt.Sprintf("Not known yet: the provider's %v. Apply what supplies it first.", awaited))
		return
	}
	stored, err := call(ctx, r.client, remote.Describe, r.pinned(backupRecord{ID: req.ID}))
	if err == nil && stored.Manifest.Status == manifest.Running {
		err = fmt.Errorf("backup %q is continuous and still running; read it with the rabbitmqbackup_manifest data source", stored.ID)
	}
	if report(&resp.Diagnostics, summary, err) {
		return
	}
	// This makes the null state an object.
	resp.Diagnostics.Append(resp.State.SetAttribute(ctx, path.Root("id"), stored.ID)...)
	resp.State.Raw = binding.With(resp.State.Raw, newBackupResults(stored, true))
}

// acceptImport plans the one update that takes the arguments as they stand. It
// is planned even if none differs, or a later change would be taken for it.
func (r backupResource) acceptImport(record backupRecord, resp *resource.ModifyPlanResponse) {
	if in, unknown := r.decode(resp.Plan.Raw, &resp.Diagnostics); !in.mayName(record.ID, unknown) {
		resp.Diagnostics.AddAttributeError(path.Root("backup_id"), "Another backup was imported",
			fmt.Sprintf("Set backup_id to %q, the backup that was imported, or leave it unset.", record.ID))
		return
	}
	record.Imported = false
	resp.Plan.Raw = binding.With(resp.Plan.Raw, record)
}
