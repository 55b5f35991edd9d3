package provider

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/resource"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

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
