package provider

import (
	"context"
	"encoding/json"
	"maps"
	"slices"

	"github.com/hashicorp/terraform-plugin-framework/diag"
	"github.com/hashicorp/terraform-plugin-framework/path"
	"github.com/hashicorp/terraform-plugin-go/tftypes"

	"terraform-provider-rabbitmqbackup/provider/binding"
)

// Terraform must plan a replacement for a defining argument that is unknown, and
// destroys the old resource before the value is known. So Delete only sets the old
// state aside, and Create inherits it if the job turns out the same.

// replacement is what the plans of a replacement tell its Delete. Terraform hands
// the private state from the first plan to the second, which has no prior state,
// and then to Delete. Nothing reaches Create, nor the plan that is made just before it.
type replacement struct {
	// Compared means that there was a first plan. A tainted resource has none.
	Compared bool `json:"compared,omitempty"`
	// SameJob means that no defining argument changes, so the user gave -replace.
	SameJob bool `json:"same_job,omitempty"`
	// Postponed leaves the work of Delete to the new resource's Create.
	Postponed bool `json:"postponed,omitempty"`
	// Deletes is the id of the stored backup that this Create is to delete.
	Deletes string `json:"deletes,omitempty"`
	// DrainedAs is the id under which the old resource drained its queues.
	DrainedAs string `json:"drained_as,omitempty"`

	// Successor and Pins describe the new resource, as the second plan saw it.
	Successor jobFingerprints   `json:"successor,omitempty"`
	Settings  map[string]string `json:"pins,omitempty"`
}

const replacementKey = "replacement"

// privateState is the framework's type, which it does not export.
type privateState interface {
	GetKey(ctx context.Context, key string) ([]byte, diag.Diagnostics)
	SetKey(ctx context.Context, key string, value []byte) diag.Diagnostics
}

func loadReplacement(ctx context.Context, private privateState, diags *diag.Diagnostics) (r replacement) {
	text, found := private.GetKey(ctx, replacementKey)
	if diags.Append(found...); text != nil {
		reportError(diags, "Cannot read the saved plan", json.Unmarshal(text, &r))
	}
	return r
}

func (r replacement) save(ctx context.Context, private privateState, diags *diag.Diagnostics) {
	if text, err := json.Marshal(r); !reportError(diags, "Cannot plan the replacement", err) {
		diags.Append(private.SetKey(ctx, replacementKey, text)...)
	}
}

// keepAdopted protects a job that the plan will adopt. A tainted resource is planned
// as if it were new, yet its Delete would remove what the plan found.
func (r *replacement) keepAdopted() {
	r.Postponed = r.Postponed || !r.Compared
}

// jobChanges lists the arguments that make a job differ from the job in a state.
type jobChanges struct {
	changed []string
	// unknown may turn out to be unchanged.
	unknown []string
}

func (r jobChanges) names() []string { return slices.Concat(r.changed, r.unknown) }

func (r jobChanges) paths() path.Paths { return each(r.names(), path.Root) }

// firstPlan returns the replacement as far as the changes decide it.
func (r jobChanges) firstPlan() replacement {
	return replacement{Compared: true, SameJob: len(r.names()) == 0, Postponed: len(r.changed) == 0 && len(r.unknown) > 0}
}

// compare treats a computed argument that is left unset as unchanged.
func (m model[In, Out]) compare(configured, state tftypes.Value, diags *diag.Diagnostics) (changes jobChanges) {
	prior, _ := m.decode(state, diags)
	in, unknown := m.decode(configured, diags)
	before, after, attributes := binding.Defining(prior), binding.Defining(in), m.attributes(nil)
	for _, name := range slices.Sorted(maps.Keys(after)) {
		switch {
		case unknown.Touches(name):
			changes.unknown = append(changes.unknown, name)
		case attributes[name].IsComputed() && binding.Get(configured, name).IsNull():
		case before[name] != after[name]:
			changes.changed = append(changes.changed, name)
		}
	}
	return changes
}
