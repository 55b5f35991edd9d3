package provider

import (
	"context"
	"errors"
	"time"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/restore"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

type restorePlanQuery struct {
	reference
	config.Restore
	queryTimeouts
}

func (q restorePlanQuery) job(job config.Job) config.Job {
	job = q.reference.job(job)
	job.Mode, job.Restore = config.ModeRestore, q.Restore
	return job
}

func (q restorePlanQuery) check() error {
	return errors.Join(q.reference.check(), checkArguments(q.job(config.Default())))
}

type restorePlanResults struct {
	identity

	Plan       restoreContents `json:"plan" doc:"What the restore would bring back, and where to."`
	Restorable bool            `json:"restorable" doc:"Whether the restore would go ahead: true when there are no problems."`
	Problems   []string        `json:"problems"   doc:"Each reason to refuse the restore, with its remedy."`
	Warnings   []string        `json:"warnings"   doc:"Findings that would not stop the restore."`
	Unchecked  []string        `json:"unchecked"  doc:"The checks that could not be made, such as every check of the target when the provider has no target_broker."`
	Summary    string          `json:"summary" doc:"The plan in short, with the backup's present age and what the target has already. As an output, it is shown with a saved plan."`
	Text       string          `json:"text"       doc:"The whole plan as a diff against the target, for a person to approve."`
}

func newRestorePlanSource(c *client) dataSource[restorePlanQuery, restorePlanResults] {
	return dataSource[restorePlanQuery, restorePlanResults]{
		client: c, needs: []string{targetSection}, read: readRestorePlan,
		model: model[restorePlanQuery, restorePlanResults]{
			name: "restore_plan",
			description: "The dry run of a restore, for checking regularly that a restore would succeed. It writes nothing, " +
				"and returns the reasons for a refusal in `problems`.",
			defaults: restorePlanQuery{Restore: config.Default().Restore},
			omit:     dryRunSettings,
		},
	}
}

func readRestorePlan(ctx context.Context, c *client, q restorePlanQuery) (restorePlanResults, error) {
	job := q.job(c.settings.job())
	job.Target = c.target()
	// The data source plans a new restore, so it ignores the progress of earlier runs.
	preview, err := call(ctx, c, remote.PlanRestore, engine.RestoreRequest{Job: job, Options: restore.Options{Restart: true}})
	if err != nil {
		return restorePlanResults{}, err
	}
	return restorePlanResults{
		Plan: newPlannedRestore(preview).Plan, identity: identify(preview.Backup.ID, preview.Backup.ManifestChecksum),
		Restorable: len(preview.Problems) == 0, Problems: each(each(preview.Problems, plan.Problem.String), inHCL),
		Warnings: each(preview.Warnings, inHCL), Unchecked: each(preview.Unchecked, inHCL),
		Summary: inHCL(preview.Summary(time.Now())), Text: pageText(preview.WriteText),
	}, nil
}
