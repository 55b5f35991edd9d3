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
	jobFlags

	reportPath string
	restart    bool
}

func newRestoreCommand(c *console) *cobra.Command {
	r := &restoreCommand{console: c}
	cmd := &cobra.Command{
		Use:   "restore --config FILE",
		Short: "Restore a backup's definitions and messages into a broker",
		Long: `Restore a backup's definitions and messages into a broker, and check that they arrived.

Every check that is possible is made before the first write. --dry-run shows the result.
A restore that was stopped resumes when it is run again.

The smallest configuration:

  mode: restore
  backup_id: latest
  target:
    amqp_url: "amqp://restore:${RABBITMQ_PASSWORD}@localhost:5672/%2f"
    management_url: "http://localhost:15672"
    management_username: restore
    management_password: "${RABBITMQ_PASSWORD}"
  storage:
    backend: filesystem
    path: ./backups`,
		Example: `  rabbitmq-backup restore --config restore.yaml --dry-run
  rabbitmq-backup restore --config restore.yaml --report report.json
  rabbitmq-backup restore --config restore.yaml --backup-id before-upgrade --restart`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return r.run(cmd.Context()) },
	}
	r.addTo(cmd, "use this `ID`, or latest, instead of the file's", "print the plan and write nothing")
	cmd.Flags().BoolVar(&r.restart, "restart", false, "ignore the progress of earlier runs; this empties no queue")
	cmd.Flags().StringVar(&r.reportPath, "report", "", "also write the report to this `FILE`, even on failure: as text if it ends in .txt, else as JSON")
	return cmd
}

func (r *restoreCommand) run(ctx context.Context) error {
	file, err := r.readJob(r.console, config.ModeRestore)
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
	if refusal, ok := errors.AsType[*plan.RefusedError](err); ok && r.sharesScreen(*r.format) {
		err = fmt.Errorf("the restore is refused for the %s above, and nothing was written", terminal.Count(len(refusal.Problems), "reason"))
	}
	return errors.Join(addLineNumbers(file, err), r.save(result), r.format.print(r.stdout, result, result.WriteText))
}

// restore always returns a report.
func (r *restoreCommand) restore(ctx context.Context, job config.Job) (result *report.Report, err error) {
	if job.Restore.DryRun || job.Restore.DefinitionsDryRun {
		job.Metrics = nil // The metrics must not count a dry run as a restore.
	}
	started := time.Now().UTC()
	err = r.runJob(ctx, monitoredJob{
		Job:        job,
		configPath: r.configPath,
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
	if err := writeFile(r.reportPath, func(w io.Writer) error { return form.print(w, result, result.WriteText) }); err != nil {
		return fmt.Errorf("could not save the --report file: %w", err)
	}
	return nil
}
