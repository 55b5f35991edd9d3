package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// A marker is a flag in a resource's private state. Terraform hands that from the
// first plan of a replacement to the second, which has no prior state, and then
// to Delete.
type marker string

const (
	// hasRun is in the state of every restore.
	hasRun marker = "has_run"
	// redefined marks a replacement by what is, or may be, another job.
	redefined marker = "redefined"
	// mayBeUnchanged marks one that will adopt the old job's work if its unknown
	// values turn out as they were. Delete must leave that work.
	mayBeUnchanged marker = "may_be_unchanged"
)

type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func (m marker) set(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	diags.Append(private.SetKey(ctx, string(m), []byte("true"))...)
}

func (m marker) isSet(ctx context.Context, private privateState, diags *diag.Diagnostics) bool {
	value, found := private.GetKey(ctx, string(m))
	diags.Append(found...)
	return value != nil
}
