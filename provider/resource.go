package provider

import (
	"context"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-framework/resource/schema"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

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
	// predecessors belong to this resource type. A job that needs no broker has neither.
	broker       string
	predecessors *predecessors
}

func (r jobResource[In, Out]) Metadata(_ context.Context, _ resource.MetadataRequest, resp *resource.MetadataResponse) {
	resp.TypeName = r.typeName()
}

func (r jobResource[In, Out]) Schema(_ context.Context, _ resource.SchemaRequest, resp *resource.SchemaResponse) {
	resp.Schema = r.schema("Changing it replaces the resource.")
}

// schema adds a note to the description of each argument that defines the job.
func (r jobResource[In, Out]) schema(note string) schema.Schema {
	attributes := r.attributes(func(_ string, defines, _ bool) string {
		if defines {
			return note
		}
		return ""
	})
	binding.PlanObjectsByMeaning(attributes, r.defaults)
	return schema.Schema{Version: stateVersion, Description: r.description, Attributes: attributes}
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
func (r jobResource[In, Out]) planUpdate(req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) jobChanges {
	resp.Plan.Raw = binding.WithPrior(req.Plan.Raw, req.Config.Raw, req.State.Raw)
	return r.compare(req.Config.Raw, req.State.Raw, &resp.Diagnostics)
}

func (r jobResource[In, Out]) plannedSettings() []plannedSetting {
	return r.client.plannedSettings(r.broker, r.attributes(nil))
}

// planCreation ends every plan of a backup or restore that has no prior state.
func (r jobResource[In, Out]) planCreation(ctx context.Context, plan replacement, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) replacement {
	plan.Successor, plan.Settings = r.fingerprints(req.Config.Raw, &resp.Diagnostics), planSettings(r.plannedSettings(), &resp.Plan.Raw)
	plan.save(ctx, resp.Private, &resp.Diagnostics)
	return plan
}

// beginDelete reports whether Delete has work to do now. It has none if the plan
// left that to Create, or was made for another broker or other storage.
func (r jobResource[In, Out]) beginDelete(ctx context.Context, req resource.DeleteRequest, diags *diag.Diagnostics) bool {
	plan := loadReplacement(ctx, req.Private, diags)
	if checkPlannedSettings(r.plannedSettings(), plan.Settings, r.name, diags); diags.HasError() {
		return false
	}
	if plan.Postponed {
		r.predecessors.add(&predecessor{state: req.State.Raw, plan: plan})
	}
	return !plan.Postponed
}

// samePredecessors returns the predecessors that ran exactly the configured job.
// Among plans, only the one that Terraform makes just before Create finds any.
func (r jobResource[In, Out]) samePredecessors(configured tftypes.Value, diags *diag.Diagnostics) []*predecessor {
	return slices.DeleteFunc(r.predecessors.of(r.fingerprints(configured, diags)), func(old *predecessor) bool {
		return len(r.compare(configured, old.state, diags).names()) > 0
	})
}

// inherit gives a resource the results of the resource it replaces, if both
// have the same job. It needs no broker, checkpoint or stored backup.
func (r jobResource[In, Out]) inherit(req resource.CreateRequest, resp *resource.CreateResponse) bool {
	for _, old := range r.samePredecessors(req.Config.Raw, &resp.Diagnostics) {
		if r.predecessors.take(old) {
			resp.State.Raw = binding.WithPrior(req.Plan.Raw, req.Config.Raw, old.state)
			resp.Diagnostics.AddWarning("The "+r.name+" does not run again",
				"The replaced resource ran exactly the same job, so its results are kept. For a new "+r.name+", change triggers.")
			return true
		}
	}
	return false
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
