package provider

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"sync"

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

// predecessor is the state of a resource that this apply is replacing.
type predecessor struct {
	kind  string
	state tftypes.Value
	// causes are the only defining arguments in which its successor can differ.
	causes []string
}

// predecessors are those set aside. Terraform does not say which is whose.
type predecessors struct {
	mu      sync.Mutex
	waiting []*predecessor
}

func (p *predecessors) add(old *predecessor) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.waiting = append(p.waiting, old)
}

func (p *predecessors) list() []*predecessor {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.waiting)
}

// take reports whether old was still there to be taken.
func (p *predecessors) take(old *predecessor) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	i := slices.Index(p.waiting, old)
	if i >= 0 {
		p.waiting = slices.Delete(p.waiting, i, i+1)
	}
	return i >= 0
}

// setAside reports whether the plan left this destroy to Create.
func (r jobResource[In, Out]) setAside(ctx context.Context, req resource.DeleteRequest, diags *diag.Diagnostics) bool {
	causes, found := req.Private.GetKey(ctx, postponedKey)
	if diags.Append(found...); causes == nil {
		return false
	}
	old := &predecessor{kind: r.name, state: req.State.Raw}
	report(diags, "Unreadable plan", json.Unmarshal(causes, &old.causes))
	r.client.predecessors.add(old)
	return true
}

// findPredecessors returns those that a configuration could be replacing, and
// those of them that are its very job.
func (r jobResource[In, Out]) findPredecessors(configured tftypes.Value, diags *diag.Diagnostics) (possible, same []*predecessor) {
	for _, old := range r.client.predecessors.list() {
		if old.kind != r.name {
			continue
		}
		differences := r.compare(configured, old.state, diags).names()
		if len(differences) == 0 {
			same = append(same, old)
		}
		if !slices.ContainsFunc(differences, func(name string) bool { return !slices.Contains(old.causes, name) }) {
			possible = append(possible, old)
		}
	}
	return possible, same
}

// willInherit is for the plan that Terraform makes just before Create.
func (r jobResource[In, Out]) willInherit(configured tftypes.Value, diags *diag.Diagnostics) bool {
	_, same := r.findPredecessors(configured, diags)
	return len(same) > 0
}

// inherit gives a resource the results of the one it replaces, if that is the
// same job after all. It needs no broker, checkpoint or stored backup.
func (r jobResource[In, Out]) inherit(req resource.CreateRequest, resp *resource.CreateResponse) bool {
	_, same := r.findPredecessors(req.Config.Raw, &resp.Diagnostics)
	for _, old := range same {
		if r.client.predecessors.take(old) {
			resp.State.Raw = binding.WithPrior(req.Plan.Raw, req.Config.Raw, old.state)
			resp.Diagnostics.AddWarning("The "+r.name+" does not run again",
				"The resource that this one replaces ran the very same job, so its results are kept. For a new "+r.name+", change triggers.")
			return true
		}
	}
	return false
}
