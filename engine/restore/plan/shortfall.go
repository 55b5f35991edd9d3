package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// checkLacks asks for allow_partial where the restore depends on what the backup lacks.
func (b *builder) checkLacks() {
	const withoutDefinitions = ", or restore_definitions: false"
	var uncertain []reason.Reason
	for _, lack := range b.manifest.Lacks {
		switch {
		case lack.Code == reason.BindingUncertain && b.storage.HasDefinitions:
			uncertain = append(uncertain, lack)
		case lack.Code == reason.BindingUncertain, lack.Code == reason.DefinitionsMissing:
			b.checkLack(lack, b.settings.RestoreDefinitions, withoutDefinitions)
		default: // An unknown code, from a later release, could concern anything.
			b.checkLack(lack, true, "")
		}
	}
	// A lack names its binding only in prose, so the definitions say which are selected.
	selected := b.storage.Prepared.Uncertain
	if len(uncertain) > 0 && len(selected) > 0 {
		uncertain = selected
	}
	for _, lack := range uncertain {
		b.checkLack(lack, len(selected) > 0, ", or leave the binding's destination out with restore.queues"+withoutDefinitions)
	}
}

func (b *builder) checkLack(lack reason.Reason, needed bool, otherRemedies string) {
	cause := fmt.Sprintf("the backup is partial (%q)", lack.Text)
	if needed && !b.settings.AllowPartial {
		b.refuse("restore.allow_partial", cause, "set allow_partial: true to restore what it has"+otherRemedies)
	} else {
		b.warn("%s", cause)
	}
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
