package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func (r backupResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if r.beginDelete(ctx, req, &resp.Diagnostics) {
		reportError(&resp.Diagnostics, backupKept, r.destroy(ctx, req.State.Raw, &resp.Diagnostics))
	}
}

// destroy deletes the stored backup, if the state asks for that.
func (r backupResource) destroy(ctx context.Context, state tftypes.Value, diags *diag.Diagnostics) error {
	var record backupRecord
	decodeState(state, &record, diags)
	in, _ := r.decode(state, diags)
	if !in.DeleteOnDestroy || diags.HasError() {
		return nil
	}
	// With create_before_destroy, the replacement may have adopted this backup.
	if r.client.jobOwners.isClaimed(record.ManifestChecksum) {
		diags.AddWarning(backupKept, fmt.Sprintf("Backup %q was kept, because another resource adopted it in this apply.", record.ID))
		return nil
	}
	ctx, cancel := in.Timeouts.Delete.limit(ctx, "delete")
	defer cancel()
	space, err := call(ctx, r.client, remote.Destroy, r.jobFor(record))
	if errors.Is(err, archive.ErrChecksum) || errors.Is(err, catalog.ErrOnlyCopy) {
		diags.AddWarning(backupKept, engineText(err.Error()))
		return nil
	}
	kept := each(space.Warnings, reason.Reason.Error)
	if space.SharedBytes > 0 {
		kept = append(kept, fmt.Sprintf("Deleting backup %q freed %s. %s", record.ID, terminal.Size(space.FreedBytes), space.SharedRemark()))
	}
	warnList(diags, filesKept, kept)
	return err
}

// finishDestroy does what Delete left to Create. It only warns, as an error
// would taint the new backup.
func (r backupResource) finishDestroy(ctx context.Context, configured tftypes.Value, diags *diag.Diagnostics) {
	for _, old := range r.predecessors.of(r.fingerprints(configured, diags)) {
		in, _ := r.decode(old.state, diags)
		var err error
		switch {
		case !in.DeleteOnDestroy:
		case diags.HasError():
			err = errors.New("its replacement failed")
		case old.plan.Deletes == "": // The plan has not ruled out another backup with the same fingerprints.
			err = errors.New("its replacement was planned under the same id")
		case r.predecessors.take(old):
			err = r.destroy(ctx, old.state, diags)
		}
		if err != nil {
			diags.AddWarning(backupKept, fmt.Sprintf("Backup %q remains in storage:\n%s\n\nIf no resource records it, delete it with rabbitmqbackup_prune.",
				*in.BackupID, engineText(err.Error())))
		}
	}
}
