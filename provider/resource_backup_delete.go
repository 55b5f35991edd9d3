package provider

import (
	"context"
	"errors"
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

func (r backupResource) Delete(ctx context.Context, req resource.DeleteRequest, resp *resource.DeleteResponse) {
	if !r.setAside(ctx, req, &resp.Diagnostics) {
		report(&resp.Diagnostics, backupKept, r.destroy(ctx, req.State.Raw, &resp.Diagnostics))
	}
}

// destroy deletes the stored backup, if the state asks for that.
func (r backupResource) destroy(ctx context.Context, state tftypes.Value, diags *diag.Diagnostics) error {
	var record backupRecord
	recall(state, &record, diags)
	in, _ := r.decode(state, diags)
	if !in.DeleteOnDestroy || diags.HasError() {
		return nil
	}
	// With create_before_destroy, the replacement may have adopted this very backup.
	if r.client.handovers.isClaimed(record.ManifestChecksum) {
		diags.AddWarning(backupKept, fmt.Sprintf("Backup %q was adopted in this same apply.", record.ID))
		return nil
	}
	ctx, cancel := in.Timeouts.Delete.limit(ctx, "delete")
	defer cancel()
	_, err := call(ctx, r.client, remote.Destroy, r.pinned(record))
	if errors.Is(err, archive.ErrChecksum) {
		diags.AddWarning(backupKept, err.Error())
		return nil
	}
	return err
}

// finishDestroy does what Delete left to Create. It only warns, as an error
// would taint the new backup.
func (r backupResource) finishDestroy(ctx context.Context, configured tftypes.Value, diags *diag.Diagnostics) {
	possible, _ := r.findPredecessors(configured, diags)
	for _, old := range possible {
		in, _ := r.decode(old.state, diags)
		var err error
		switch {
		case !in.DeleteOnDestroy:
		case diags.HasError():
			err = errors.New("its replacement failed")
		case len(possible) > 1:
			err = errors.New("several resources that differ only in unknown values are being replaced at once")
		case r.client.predecessors.take(old):
			err = r.destroy(ctx, old.state, diags)
		}
		if err != nil {
			diags.AddWarning(backupKept, fmt.Sprintf("Backup %q stays: %v. If no resource records it, delete it with rabbitmqbackup_prune.",
				*in.BackupID, err))
		}
	}
}
