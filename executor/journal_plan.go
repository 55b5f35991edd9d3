package main

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// journalRefusal is short, because the plan has each queue's cause and remedy.
func journalRefusal(plan *companion.Plan) error {
	if refused := plan.Refused(); len(refused) > 0 && !plan.Continues {
		return fmt.Errorf("%s cannot be journaled, so the job would not start. Follow the remedies in the plan", terminal.Count(len(refused), "queue"))
	}
	return nil
}

// addJournalPlan adds nothing for a job without a journal.
func addJournalPlan(page *terminal.Page, plan *companion.Plan) {
	if plan == nil {
		return
	}
	rows := [][]string{{"", "VHOST", "QUEUE", "ACTION", "MAX BYTES", "MAX MESSAGES", "COMPANION"}}
	var refusals []string
	var total int64
	for _, q := range plan.Queues {
		row := []string{"", q.Vhost, q.Name, string(q.Action), "-", "-", q.Companion}
		switch q.Action {
		case companion.Journal:
			row[4], row[5], total = terminal.Size(q.MaxBytes), terminal.Number(q.MaxLength), total+q.MaxBytes
		case companion.Refuse:
			refusals = append(refusals, manifest.AboutQueue(q.Vhost, q.Name, q.Reason))
		default:
		}
		rows = append(rows, row)
	}
	page.Title("Journal")
	page.Table(rows, 4, 5)
	page.Linef("  While the job is away, up to %s of messages wait on each node that has replicas.", terminal.Size(total))
	page.List("Would be created on the broker", texts(plan.Create))
	page.List("Would be removed from the broker", texts(plan.Remove))
	title := "Cannot be journaled"
	if plan.Continues {
		title += ". The journal has run before, so the job would start, and record a gap for each"
	}
	page.List(title, refusals)
}
