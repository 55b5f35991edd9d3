package provider

import (
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// jobOwners detects a finished job that passes from one resource to another in a
// single plan or apply. Destroying the first must not undo what the second
// adopts, and Terraform tells neither resource about the other.
type jobOwners struct {
	// uses holds a jobUse for each job, by a key that identifies the job.
	uses sync.Map
}

type jobUse int

const (
	toBeAdopted jobUse = iota
	toBeDestroyed
	claimed
)

// plan refuses to both adopt and destroy one job, because the apply would do both at once.
func (h *jobOwners) plan(job string, planned jobUse, diags *diag.Diagnostics) {
	if other, _ := h.uses.LoadOrStore(job, planned); other != planned && other != claimed {
		diags.AddError("The same job is destroyed and created",
			"This plan destroys one resource and creates another for the same finished job, which could delete a backup "+
				"or restore messages twice. If the resource was renamed, add a moved block from its old address to the new. "+
				"To run the job again, change its triggers, and give a backup a new backup_id.")
	}
}

// claim records that a new resource owns the job in this apply.
func (h *jobOwners) claim(job string) { h.uses.Store(job, claimed) }

func (h *jobOwners) isClaimed(job string) bool {
	found, _ := h.uses.Load(job)
	return found == claimed
}
