package restore

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// checkLacks asks for allow_partial where the restore depends on what the backup lacks.
func (r *restore) checkLacks() {
	for _, lack := range r.backup.Manifest.Lacks {
		cause, remedy := fmt.Sprintf("the backup is partial (%q)", lack.Text), "set allow_partial: true to restore what it has"
		needed := true // An unknown code, from a later release, could concern anything.
		if concernsOnlyDefinitions(lack.Code) {
			needed, remedy = r.settings.RestoreDefinitions, remedy+", or restore_definitions: false"
		}
		if needed && !r.settings.AllowPartial {
			r.refuse("restore.allow_partial", cause, remedy)
		} else {
			r.warn("%s", cause)
		}
	}
}

func concernsOnlyDefinitions(code reason.Code) bool {
	return code == reason.DefinitionsMissing || code == reason.BindingUncertain
}

// warnOfUnseen names the queues that had more messages than the backup could read.
func (r *restore) warnOfUnseen() {
	var lines []string
	for _, t := range r.transfers {
		if remark := t.queue.UnseenRemark(); remark != "" {
			t.note("%s", remark)
			lines = append(lines, fmt.Sprintf("queue %s: %s", t.Source, remark))
		}
	}
	r.plan.Warnings = append(r.plan.Warnings, config.Capped(lines, maxNamesInWarning)...)
}
