package provider

import (
	"fmt"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const willRead = "The backup will read these queues"

// A plannedSection lists the queues that a backup will treat alike.
type plannedSection struct {
	title string
	lines []string
	// routine means that the queues ask for no action.
	routine bool
}

// plannedSections lists every queue of a plan that is not drained.
func plannedSections(plan *backup.Plan) []plannedSection {
	var read, unchanged []string
	for _, q := range plan.Queues {
		if q.UnchangedSince != "" {
			unchanged = append(unchanged, manifest.AboutQueue(q.Vhost, q.Name, fmt.Sprintf("unchanged since backup %q", q.UnchangedSince)))
		} else if q.Status == manifest.Captured && !q.Drained {
			read = append(read, describePlanned(q))
		}
	}
	return []plannedSection{
		{willRead, read, true},
		{"The backup will copy these queues from an earlier backup", unchanged, true},
		{"The backup will not read these queues", engine.NotRead(plan), false},
		{"The backup of these queues will be partial", engine.NotWhole(plan), false},
	}
}

func (b backupJob) reportPlan(plan *backup.Plan, address string, diags *diag.Diagnostics) {
	warnOfDrain(plan, address, diags)
	fallsShort := len(plan.Refused())+len(plan.UnreadVhosts) > 0
	for _, section := range plannedSections(plan) {
		switch {
		case len(section.lines) == 0, b.scheduled && (section.routine || !fallsShort):
		case section.title == willRead:
			diags.AddWarning(willRead, fmt.Sprintf("From cluster %q at %s:\n%s", plan.SourceCluster, address, bulletList(section.lines)))
		default:
			warnList(diags, section.title, section.lines)
		}
	}
	if fallsShort && !b.AllowPartial {
		diags.AddWarning("The backup will be partial", "The backup will be stored, but the apply will fail. "+
			"Fix the causes listed for those queues, exclude them, name them in allow_partial_queues, or set allow_partial = true.")
	}
	// An apply plans twice, in two processes, and then the backup gives the same warnings with what it measured.
	if !b.repeats {
		warnList(diags, aboutBackup, plan.Warnings)
	}
}

func describePlanned(q backup.PlannedQueue) string {
	kind := string(q.QueueType)
	if q.Protocol == manifest.OverAMQP10 {
		kind += ", over AMQP 1.0"
	}
	text := fmt.Sprintf("%q in vhost %q (%s): ", q.Name, q.Vhost, kind)
	switch {
	case q.Messages == nil && q.Base != "":
		return text + fmt.Sprintf("%d taken from backup %q, and the rest not counted until it is read", q.ReusedMessages, q.Base)
	case q.Messages == nil:
		return text + "not counted until it is read"
	case q.Base != "":
		return text + fmt.Sprintf("up to %d ready, of which %d are taken from backup %q", *q.Messages, q.ReusedMessages, q.Base)
	case q.QueueType == config.Stream:
		return text + fmt.Sprintf("up to %d ready", *q.Messages)
	}
	text += fmt.Sprintf("%d ready", *q.Messages)
	switch {
	case q.Unacknowledged == nil:
		return text + "; consumers hold an unknown number, which no backup can read"
	case *q.Unacknowledged > 0:
		return text + fmt.Sprintf("; consumers hold %d, which no backup can read", *q.Unacknowledged)
	default:
		return text
	}
}

// reportResult adds the warnings about a finished backup, or an error if it is not acceptable.
func (b backupJob) reportResult(result *backup.Result, diags *diag.Diagnostics) {
	m := result.Manifest
	routine := b.scheduled && !m.FailsJob()
	if !routine {
		warnList(diags, "Last good copies of the queues that fall short", result.LastGoodCopies.Lines())
		warnList(diags, "Some messages could not be read", m.UnseenRemarks())
	}
	warnList(diags, "The backup is the only copy of the drained messages", m.DrainRemarks())
	warnList(diags, "The backup affected its source", m.Effects())
	warnList(diags, aboutBackup, m.Warnings)
	short := m.Shortfalls()
	if m.FailsJob() && !b.AllowPartial {
		remedy := "set allow_partial = true"
		if m.Accepting([]string{"*"}).OnlyAcceptedShortfalls() {
			remedy = "name these queues in allow_partial_queues, or " + remedy
		}
		if b.id == nil {
			remedy += ", and apply within a day. Otherwise fix the causes above, and apply again"
		} else {
			remedy += ". Otherwise fix the causes above, and take another backup under a new backup_id"
		}
		state := fmt.Sprintf("Backup %q is stored, but is incomplete", m.BackupID)
		if result.AlreadyFinished && b.id != nil {
			state = fmt.Sprintf("Backup %q was finished at %s, so this backup_id reads no queue again. "+
				"If you have fixed the causes since, apply with a new backup_id. The stored backup is incomplete", m.BackupID, timestamp(m.CompletedAt))
		}
		diags.Append(pointAt(diag.NewErrorDiagnostic(backupPartial, fmt.Sprintf(
			"%s:\n%s\n\nTo accept this backup, %s.", state, bulletList(short), remedy)), "allow_partial"))
		return
	}
	if result.AlreadyFinished {
		diags.AddWarning("Backup adopted", fmt.Sprintf("This job already took backup %q, of cluster %q at %s, so no new backup is taken. "+
			"To take a new backup, use another backup_id.", m.BackupID, m.SourceCluster, timestamp(m.CreatedAt)))
	}
	if !routine {
		warnList(diags, backupPartial, short)
	}
}
