package provider

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// lookalikes sees every backup that one plan creates. A Create deletes the backup
// that it replaces, and can find that only by definition. The match is certain
// because the plan is refused if any other new resource could have that definition.
type lookalikes struct {
	mu sync.Mutex
	// deleting are the plans that delete a backup, and all are those and the rest.
	deleting, all []replacement
}

func (l *lookalikes) plan(created replacement, diags *diag.Diagnostics) {
	l.mu.Lock()
	defer l.mu.Unlock()
	rivals := l.deleting
	if created.Deletes != "" {
		rivals, l.deleting = l.all, append(l.deleting, created)
	}
	l.all = append(l.all, created)
	for _, rival := range rivals {
		if rival.Successor.mayBe(created.Successor) {
			diags.AddError("Two new backups cannot be told apart", fmt.Sprintf(
				"Backup %q has delete_on_destroy, and is to be deleted once its replacement has been taken. This plan also creates "+
					"another backup that differs from the replacement only in values that are not known yet, so the wrong one could "+
					"cause the deletion. Give each resource its own labels, or apply them one at a time with -target.",
				cmp.Or(created.Deletes, rival.Deletes)))
			return
		}
	}
}
