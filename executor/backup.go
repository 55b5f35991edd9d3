package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxNotesShown keeps a good night's log short. The describe command has every note.
const maxNotesShown = 3

type backupCommand struct {
	*console
	jobFlags
}

func newBackupCommand(c *console) *cobra.Command {
	b := &backupCommand{console: c}
	cmd := &cobra.Command{
		Use:   "backup --config FILE",
		Short: "Copy a broker's messages and definitions to storage",
		Long: `Copy a broker's messages and definitions to storage. The messages stay in their queues,
except in the queues that backup.drain names: those are moved into the backup.

A queue that cannot be read without harm is not read, and is listed. The exit code is then 3,
unless backup.allow_partial_queues names the queue.
An unfinished backup resumes when it is run again under the same id.

The smallest configuration:

  mode: backup
  backup_id: "nightly-{timestamp}"
  source:
    amqp_url: "amqp://backup:${RABBITMQ_PASSWORD}@localhost:5672/%2f"
    management_url: "http://localhost:15672"
  storage:
    backend: filesystem
    path: ./backups`,
		Example: `  rabbitmq-backup backup --config backup.yaml --dry-run
  rabbitmq-backup backup --config backup.yaml
  rabbitmq-backup backup --config backup.yaml --backup-id before-upgrade --format json`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return b.run(cmd.Context()) },
	}
	b.addTo(cmd, "use this `ID` instead of the file's, for example to resume a run",
		"list which queues would be read and which refused; take no message and write nothing")
	return cmd
}

func (b *backupCommand) run(ctx context.Context) error {
	file, err := b.readJob(b.console)
	if err != nil {
		return err
	}
	if b.dryRun {
		return addLineNumbers(file, b.plan(ctx, file.Job))
	}
	return addLineNumbers(file, b.take(ctx, file.Job))
}

func (b *backupCommand) take(ctx context.Context, job config.Job) error {
	if job.Storage.Backend == config.BackendMemory {
		b.log().Warn("the memory backend keeps nothing, so this backup is lost when the command ends")
	}
	waitingFor := "the messages being read to go back to their queues, in order"
	if job.Backup.Drains() {
		waitingFor = "the messages being drained to be stored, and " + waitingFor
	}
	var result *backup.Result
	err := b.runJob(ctx, monitoredJob{
		Job:        job,
		configPath: b.configPath,
		waitingFor: waitingFor,
		run: func(ctx context.Context, observer event.Observer) (_ outcome, err error) {
			if result, err = engine.Backup(ctx, engine.BackupRequest{Job: job}, observer); err != nil {
				return outcome{}, err
			}
			m := result.Manifest
			if m.Status == manifest.Running {
				return outcome{}, nil
			}
			return outcome{completed: time.UnixMilli(m.CompletedAt), manifest: m}, partialError(m)
		},
	})
	if result == nil {
		if exitCode(err) == exitInterrupted && job.Backup.Drains() {
			return fmt.Errorf("%w before the drain had ended. Every message that it has removed is in backup %q, which can be restored as it is. "+
				"To resume it, run the same job again", errInterrupted, job.BackupID)
		} else if exitCode(err) == exitInterrupted {
			return fmt.Errorf("%w before the backup was finished. To resume it, run again with --backup-id=%s", errInterrupted, terminal.Quote(job.BackupID))
		}
		return err
	}
	return cmp.Or(b.printResult(result), err)
}

// partialError returns errPartial for a backup that is partial for more than its accepted queues.
func partialError(m *manifest.Manifest) error {
	if !m.FailsJob() {
		return nil
	}
	short := slices.DeleteFunc(slices.Clone(m.Queues), func(q manifest.Queue) bool { return !q.FailsJob() })
	var lacks []string
	if len(short) > 0 {
		lacks = append(lacks, fmt.Sprintf("%s of %s not fully backed up", terminal.Number(len(short)), terminal.Count(len(m.Queues), "queue")))
	}
	if len(m.UnreadVhosts) > 0 {
		lacks = append(lacks, terminal.Count(len(m.UnreadVhosts), "vhost")+" unread")
	}
	if len(m.Lacks) > 0 {
		lacks = append(lacks, m.Lacks[0].Text) // The result lists any others.
	}
	return fmt.Errorf("%w: %s", errPartial, strings.Join(lacks, ", and "))
}

func (b *backupCommand) printResult(result *backup.Result) error {
	m := result.Manifest
	report := newManifestReport(m, m.BackupID, result.Checksum)
	report.AlreadyFinished, report.LastGoodCopies = result.AlreadyFinished, result.LastGoodCopies
	return b.format.print(b.stdout, report, func(w io.Writer) error {
		var page terminal.Page
		if result.AlreadyFinished {
			page.Linef("Already finished at %s, and verified again; nothing was read or removed.", terminal.Time(m.CompletedAt))
			if m.FailsJob() {
				page.Linef("The causes below date from then. If you have fixed them, run the job under a new backup id.")
			}
		}
		if m.Status == manifest.Running {
			page.Linef("Backup %s was stopped before it could be finished. It keeps what it has stored, and goes on when the job is started again.", m.BackupID)
		} else {
			page.Linef("Backup %s is %s: %s from %s, %s stored%s, in %s.", m.BackupID, m.Status,
				terminal.Count(m.TotalMessages, "message"), terminal.Count(len(m.Queues), "queue"), terminal.Size(m.TotalBytes), referredShare(m), backupDuration(m))
		}
		if m.Journal != nil {
			page.Linef("Journaled in this cycle: %s", terminal.Count(m.Journal.MessageCount(), "message"))
		}
		page.Linef("Manifest checksum: %s", result.Checksum)
		if read := queuesByProtocol(m); read != "" {
			page.Linef("Read over: %s", read)
		}
		addCaveats(&page, m)
		page.List("Notes", config.Capped(readingNotes(m), maxNotesShown))
		page.List("Last good copies", result.LastGoodCopies.Lines())
		if result.AlreadyFinished || !b.sharesScreen(formatText) {
			page.List("Warnings", m.Warnings)
		}
		return page.Print(w)
	})
}

// queuesByProtocol counts the queues that have messages in the backup.
func queuesByProtocol(m *manifest.Manifest) string {
	counts := map[manifest.Protocol]int{}
	for _, q := range m.Queues {
		if q.MessageCount > 0 && q.Protocol != "" {
			counts[q.Protocol]++
		}
	}
	var parts []string
	for _, protocol := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, fmt.Sprintf("%s (%s)", protocol, terminal.Count(counts[protocol], "queue")))
	}
	return strings.Join(parts, ", ")
}

func (b *backupCommand) plan(ctx context.Context, job config.Job) error {
	return b.call(ctx, func(ctx context.Context, observer event.Observer) error {
		plan, err := engine.PlanBackup(ctx, engine.BackupRequest{Job: job}, observer)
		if err != nil {
			return err
		}
		if plan.Finished != nil {
			return cmp.Or(b.printResult(plan.Finished), partialError(plan.Finished.Manifest))
		}
		if err := b.format.print(b.stdout, plan, planPage(plan).Print); err != nil {
			return err
		}
		return cmp.Or(journalRefusal(plan.Journal), plannedPartialError(plan))
	})
}

func plannedPartialError(plan *backup.Plan) error {
	var unread []string
	if refused := plan.Refused(); len(refused) > 0 {
		unread = append(unread, terminal.Count(len(refused), "queue"))
	}
	if len(plan.UnreadVhosts) > 0 {
		unread = append(unread, terminal.Count(len(plan.UnreadVhosts), "vhost"))
	}
	if len(unread) == 0 {
		return nil
	}
	state := " unread"
	if len(engine.NotWhole(plan)) > 0 {
		state += " or partial"
	}
	return &rewordedError{cause: errPartial, message: "the backup would be partial, with " + strings.Join(unread, " and ") + state}
}

func planPage(plan *backup.Plan) *terminal.Page {
	actions := map[manifest.QueueStatus]string{manifest.Captured: "read", manifest.Truncated: "read", manifest.Unread: "refuse", manifest.Skipped: "skip"}
	rows := [][]string{{"VHOST", "QUEUE", "TYPE", "MESSAGES", "UNACKED", "ACTION"}}
	for _, q := range plan.Queues {
		action := actions[q.Status]
		if q.Protocol == manifest.OverAMQP10 && q.Status == manifest.Captured {
			action += " over AMQP 1.0"
		}
		if q.UnchangedSince != "" {
			action = "unchanged"
		} else if q.Drained {
			action = "DRAIN"
		}
		if q.Base != "" {
			action = fmt.Sprintf("read all but %s, which %s has", terminal.Number(q.ReusedMessages), q.Base)
		}
		rows = append(rows, []string{q.Vhost, q.Name, string(q.QueueType), numberIfKnown(q.Messages), numberIfKnown(q.Unacknowledged), action})
	}
	page := new(terminal.Page)
	page.Linef("Dry run of backup %s from %s (RabbitMQ %s); no message was taken.", plan.BackupID, plan.SourceCluster, plan.RabbitMQVersion)
	page.Linef("")
	page.Table(rows, 3, 4)
	removals, removed := plan.Removals()
	page.List("Would REMOVE "+terminal.Count(removed, "message")+" from the broker, so that the backup is the only copy", removals)
	page.List("Would not be read", engine.NotRead(plan))
	page.List("Would be partial", engine.NotWhole(plan))
	addJournalPlan(page, plan.Journal)
	page.List("Notes", plan.Notes)
	page.List("Warnings", plan.Warnings)
	return page
}
