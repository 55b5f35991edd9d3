package provider

import (
	"cmp"
	"fmt"
	"sync"

	"github.com/hashicorp/terraform-plugin-framework/diag"
)

// newBackups lists every backup that one plan creates. A Create deletes the backup
// that it replaces, and can find it only by job fingerprints. The match is certain
// because the plan is refused if any other new resource could have those fingerprints.
type newBackups struct {
	mu sync.Mutex
	// all has every plan, and deleting has the plans that delete a backup.
	deleting, all []replacement
}

func (l *newBackups) plan(created replacement, diags *diag.Diagnostics) {
	l.mu.Lock()
	defer l.mu.Unlock()
	others := l.deleting
	if created.Deletes != "" {
		others, l.deleting = l.all, append(l.deleting, created)
	}
	l.all = append(l.all, created)
	for _, other := range others {
		if other.Successor.mayEqual(created.Successor) {
			diags.AddError("Two new backups cannot be told apart", fmt.Sprintf(
				"Backup %q has delete_on_destroy, and is to be deleted once its replacement has been taken. This plan also creates "+
					"another backup that differs from the replacement only in values that are not known yet, so the wrong backup could "+
					"cause the deletion. Give each resource its own labels, or apply them one at a time with -target.",
				cmp.Or(created.Deletes, other.Deletes)))
			return
		}
	}
}
