package provider

import (
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// handovers notices one finished job passing from one resource to another in a
// single plan or apply. Destroying the first must not undo what the second
// adopts, and Terraform tells neither of the other.
type handovers struct {
	// fates holds a fate for each job, by a key that identifies its work.
	fates sync.Map
}

type fate int

const (
	toBeAdopted fate = iota
	toBeDestroyed
	claimed
)

// plan refuses a plan with both fates for one job: the apply would race them.
func (h *handovers) plan(job string, planned fate, diags *diag.Diagnostics) {
	if other, _ := h.fates.LoadOrStore(job, planned); other != planned && other != claimed {
		diags.AddError("The same job is destroyed and created",
			"This plan destroys one resource and creates another for the same finished job, which could delete a backup "+
				"or restore messages twice. If the resource was renamed, add a moved block from its old address to the new. "+
				"To run the job again, change its triggers, and give a backup a new backup_id.")
	}
}

// claim records that the job is a new resource's in this apply.
func (h *handovers) claim(job string) { h.fates.Store(job, claimed) }

func (h *handovers) isClaimed(job string) bool {
	found, _ := h.fates.Load(job)
	return found == claimed
}
