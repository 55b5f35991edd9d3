package provider

import (
	"context"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// stateVersion is the version of every resource's state. A release may add or
// drop attributes under it, but must upgrade the state to change one, or to drop
// a key from an object among the arguments.
const stateVersion = 2

// jobResource is what the resources share. Each runs a job once, in Create, and
// is from then on a record of it.
type jobResource[In arguments, Out any] struct {
	model[In, Out]

	client *client
	// broker is the section of the provider block that the job connects to, and
	// predecessors are this type's. A job that needs no broker has neither.
	broker       string
	predecessors *predecessors
}

func (r jobResource[In, Out]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName()
}

func (r jobResource[In, Out]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	attributes := r.attributes(func(_ string, defines, _ bool) string {
		if defines {
			return "Changing it replaces the resource."
		}
		return ""
	})
	binding.PlanObjectsByMeaning(attributes, r.defaults)
	resp.Schema = schema.Schema{Version: stateVersion, Description: r.description, Attributes: attributes}
}

// UpgradeState reads version 1, in which the objects among the arguments had fixed types.
func (r jobResource[In, Out]) UpgradeState(context.Context) map[int64]resource.StateUpgrader {
	return map[int64]resource.StateUpgrader{1: binding.UpgradeTypedObjects(r.attributes(nil), r.defaults)}
}

func (r jobResource[In, Out]) ValidateConfig(_ context.Context, req resource.ValidateConfigRequest, resp *resource.ValidateConfigResponse) {
	r.validate(req.Config.Raw, &resp.Diagnostics)
}

// Read keeps the record, because dropping it would run the job again.
func (jobResource[In, Out]) Read(context.Context, resource.ReadRequest, *resource.ReadResponse) {}

// Update stores the new arguments, and runs nothing.
func (jobResource[In, Out]) Update(_ context.Context, req resource.UpdateRequest, resp *resource.UpdateResponse) {
	resp.State.Raw = req.Plan.Raw
}

// planUpdate plans a resource that exists as an update in place, with all that
// it computed kept, and returns the reasons to replace it instead.
func (r jobResource[In, Out]) planUpdate(req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) redefinition {
	resp.Plan.Raw = binding.WithPrior(req.Plan.Raw, req.Config.Raw, req.State.Raw)
	return r.compare(req.Config.Raw, req.State.Raw, &resp.Diagnostics)
}

// previewWarnings gives a replacement's warnings in its first plan, because
// Terraform drops those of the second. Errors are left to the second, which
// alone sees the arguments under ignore_changes as they will be.
func previewWarnings(diags *diag.Diagnostics, dryRun func(*diag.Diagnostics)) {
	var found diag.Diagnostics
	if dryRun(&found); !found.HasError() {
		diags.Append(found...)
	}
}
