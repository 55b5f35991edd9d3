package provider

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// Terraform must plan a replacement for a defining argument that is unknown, and
// destroys the old resource before the value is known. So Delete only sets the old
// state aside, and Create inherits it if the job turns out the same.

// Terraform hands these keys of the private state from the first plan of a
// replacement to the second, which has no prior state, and then to Delete.
const (
	// sameJobKey is true if nothing defining changes, so that a replacement was
	// asked for with -replace. A tainted resource has no first plan to set it.
	sameJobKey = "same_job"
	// postponedKey lists the causes of a replacement whose Delete is left to Create.
	postponedKey = "postponed"
)

// redefinition lists the arguments that make a job another than the one in a state.
type redefinition struct {
	changed []string
	// unknown may yet turn out to be as they were.
	unknown []string
}

func (r redefinition) names() []string { return slices.Concat(r.changed, r.unknown) }

func (r redefinition) paths() path.Paths { return each(r.names(), path.Root) }

// postponeDestroy has Delete leave the old resource to the new one's Create.
func (r redefinition) postponeDestroy(ctx context.Context, resp *resource.ModifyPlanResponse) {
	names, err := json.Marshal(r.names())
	if !report(&resp.Diagnostics, "Cannot plan the replacement", err) {
		resp.Diagnostics.Append(resp.Private.SetKey(ctx, postponedKey, names)...)
	}
}

// firstPlan says, in a plan with no prior state, whether it is the second of a
// replacement, and whether that is by the same job.
func firstPlan(ctx context.Context, req resource.ModifyPlanRequest, diags *diag.Diagnostics) (made, sameJob bool) {
	value, found := req.Private.GetKey(ctx, sameJobKey)
	diags.Append(found...)
	return value != nil, string(value) == "true"
}

// keepAdopted makes good a plan's promise to adopt. A tainted resource is planned
// as if it were new, yet its Delete would remove what the plan found.
func keepAdopted(ctx context.Context, req resource.ModifyPlanRequest, resp *resource.ModifyPlanResponse) {
	if made, _ := firstPlan(ctx, req, &resp.Diagnostics); !made {
		redefinition{}.postponeDestroy(ctx, resp)
	}
}

// compare takes a computed argument that is left unset to be as it was.
func (r jobResource[In, Out]) compare(configured, state tftypes.Value, diags *diag.Diagnostics) (reasons redefinition) {
	prior, _ := r.decode(state, diags)
	in, unknown := r.decode(configured, diags)
	before, after, attributes := binding.Defining(prior), binding.Defining(in), r.attributes(nil)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		switch {
		case unknown.Touches(name):
			reasons.unknown = append(reasons.unknown, name)
		case attributes[name].IsComputed() && binding.Get(configured, name).IsNull():
		case before[name] != after[name]:
			reasons.changed = append(reasons.changed, name)
		}
	}
	return reasons
}
