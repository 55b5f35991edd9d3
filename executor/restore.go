package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

type restoreCommand struct {
	*console

	flags           *storageFlags
	format          *format
	reportPath      string
	dryRun, restart bool
}

func newRestoreCommand(c *console) *cobra.Command {
	r := &restoreCommand{console: c}
	cmd := &cobra.Command{
		Use:   "restore (--path URL --backup-id ID | --config FILE)",
		Short: "Restore a backup's definitions and messages into a broker",
		Long: `Restore a backup's definitions and messages into a broker, and check that they arrived.

Every check that is possible is made before the first write. --dry-run shows the result.
Empty queues and routine definitions are only counted, unless you add --verbose.
A restore that was stopped resumes when it is run again.

Without a file, these variables name the target. The URL's login also serves for management.

  export RABBITMQBACKUP_TARGET_AMQP_URL=amqp://restore:PASSWORD@localhost:5672/%2f
  export RABBITMQBACKUP_TARGET_MANAGEMENT_URL=http://localhost:15672

A flag replaces the same setting in the file, and the file replaces a variable. The smallest file:

  mode: restore
  backup_id: latest
  target:
    amqp_url: "amqp://restore:${RABBITMQ_PASSWORD}@localhost:5672/%2f"
    management_url: "http://localhost:15672"
  storage:
    backend: filesystem
    path: ./backups`,
		Example: `  rabbitmq-backup restore --path ./backups --backup-id latest --queue orders --dry-run
  rabbitmq-backup restore --path s3://backups/prod --backup-id journal --queue orders --as-of 2027-03-01T14:00:00Z
  rabbitmq-backup restore --path ./backups --backup-id latest --queue orders --header customer_id=4711 --on-nonempty-queue append
  rabbitmq-backup restore --path ./backups --backup-id 2027-q1 --vhost prod --vhost-mapping prod=staging
  rabbitmq-backup restore --config restore.yaml --report report.json`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	cmd.Flags().SortFlags = false
	r.flags = addBackupFlags(cmd)
	r.flags.addIdentityFlag(cmd)
	r.flags.mode, r.flags.keys = config.ModeRestore, keysExcept()
	cmd.Flags().Lookup("config").Usage = "the job's YAML `FILE`"
	cmd.Flags().BoolVar(&r.dryRun, "dry-run", false, "print the plan and write nothing")
	addRestoreFlags(r.flags.settingFlags)
	r.format = addFormatFlag(cmd)
	cmd.Flags().BoolVar(&r.restart, "restart", false, "ignore the progress of earlier runs; this empties no queue")
	cmd.Flags().StringVar(&r.reportPath, "report", "", "also write the report to this `FILE`, even on failure: as text if it ends in .txt, else as JSON")
	return cmd
}

func (r *restoreCommand) run(ctx context.Context) error {
	file, err := r.flags.read(r.console)
	if err != nil {
		return err
	}
	file.Job.Restore.DryRun = file.Job.Restore.DryRun || r.dryRun
	if r.reportPath != "" {
		if err := checkWritable("--report", r.reportPath); err != nil {
			return err
		}
	}
	result, err := r.restore(ctx, file.Job)
	if _, refused := errors.AsType[*plan.RefusedError](err); refused && r.sharesScreen(*r.format) {
		err = errors.New(`the restore is refused, and nothing was written. See "Problems" above`)
	}
	return errors.Join(addLineNumbers(file, err), r.save(result), r.print(result))
}

// print leaves out the error where the reader is about to see it anyway.
func (r *restoreCommand) print(result *report.Report) error {
	shown := *result
	if r.sharesScreen(*r.format) {
		if shown.Plan == nil && shown.Definitions == nil && len(shown.Queues) == 0 && shown.Error != "" {
			return nil
		}
		shown.Error = ""
	}
	return r.format.print(r.stdout, result, r.text(shown.Page(r.detail())))
}

func (r *restoreCommand) text(page *terminal.Page) func(io.Writer) error {
	return func(w io.Writer) error { return page.Print(r.wording.writer(w)) }
}

// restore always returns a report.
func (r *restoreCommand) restore(ctx context.Context, job config.Job) (result *report.Report, err error) {
	if job.Restore.DryRun || job.Restore.DefinitionsDryRun {
		job.Metrics = nil // The metrics must not count a dry run as a restore.
	}
	started := time.Now().UTC()
	err = r.runJob(ctx, monitoredJob{
		Job:        job,
		configPath: r.flags.configPath,
		waitingFor: "the broker to confirm what was sent, so that the next run repeats nothing",
		run: func(ctx context.Context, observer event.Observer) (ended outcome, err error) {
			result, err = engine.Restore(ctx, engine.RestoreRequest{Job: job, Options: restore.Options{Restart: r.restart}}, observer)
			if err == nil && result.Status == report.Restored {
				ended.completed = result.FinishedAt
			}
			return ended, err
		},
	})
	if result == nil {
		result = &report.Report{
			Status: report.Failed, Error: err.Error(), StartedAt: started, FinishedAt: time.Now().UTC(),
			Backup: plan.Origin{ID: job.BackupID}, Target: plan.Cluster{Address: job.Target.Address()},
			PublishMode: job.Restore.PublishMode, Verify: job.Restore.Verify,
		}
	}
	return result, err
}

func (r *restoreCommand) save(result *report.Report) error {
	if r.reportPath == "" {
		return nil
	}
	form := format(formatJSON)
	if strings.EqualFold(filepath.Ext(r.reportPath), ".txt") {
		form = formatText
	}
	if err := writeFile(r.reportPath, func(w io.Writer) error { return form.print(w, result, r.text(result.Page(terminal.Full))) }); err != nil {
		return fmt.Errorf("could not save the --report file: %w", err)
	}
	return nil
}
