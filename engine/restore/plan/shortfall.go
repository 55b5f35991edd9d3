package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// checkLacks asks for allow_partial where the restore depends on what the backup lacks.
func (b *builder) checkLacks() {
	for _, lack := range b.manifest.Lacks {
		cause, remedy := fmt.Sprintf("the backup is partial (%q)", lack.Text), "set allow_partial: true to restore what it has"
		needed := true // An unknown code, from a later release, could concern anything.
		if concernsOnlyDefinitions(lack.Code) {
			needed, remedy = b.settings.RestoreDefinitions, remedy+", or restore_definitions: false"
		}
		if needed && !b.settings.AllowPartial {
			b.refuse("restore.allow_partial", cause, remedy)
		} else {
			b.warn("%s", cause)
		}
	}
}

func concernsOnlyDefinitions(code reason.Code) bool {
	return code == reason.DefinitionsMissing || code == reason.BindingUncertain
}

// warnOfUnseen names the queues that had more messages than the backup could read.
func (b *builder) warnOfUnseen() {
	var lines []string
	for _, q := range b.work.Queues {
		if remark := q.Recorded.UnseenRemark(); remark != "" {
			q.note("%s", remark)
			lines = append(lines, fmt.Sprintf("queue %s: %s", q.Source, remark))
		}
	}
	b.plan.Warnings = append(b.plan.Warnings, config.Capped(lines, MaxNames)...)
}
