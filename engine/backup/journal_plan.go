package backup

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/backup/queue"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

func companionConfig(id companion.ID, job config.Job, finder *discover.Finder) companion.Config {
	return companion.Config{
		ID: id, Selection: job.Source.Queues, Journal: job.Backup.Journal, InOtherShards: finder.MatchingOtherShards(job.Backup.Journal.Queues),
	}
}

// planJournal returns nil for a job without a journal.
func planJournal(ctx context.Context, job config.Job, cycle follow.Cycle, store storage.Store, in *sources, selected []discover.Queue) (*companion.Plan, error) {
	if !job.Backup.Journal.Enabled() {
		return nil, nil
	}
	id, err := companion.FindID(ctx, store, job.BackupID)
	if err != nil {
		return nil, err
	}
	plan, err := companion.NewKeeper(in.broker, companionConfig(id, job, in.finder)).Plan(ctx)
	if err != nil {
		return nil, err
	}
	ledger, err := queue.PlanLedger(ctx, in.broker.Client.Management, selected)
	if err != nil {
		return nil, err
	}
	plan.Create, plan.Continues = append(plan.Create, ledger...), earlierJournal(job, cycle) != nil
	unmatched := plan.CheckPatterns()
	if unmatched != nil && !plan.Continues {
		return nil, unmatched
	}
	for _, field := range config.FieldErrors(unmatched) {
		in.warnings.Add(field.Error())
	}
	for _, warning := range plan.Warnings {
		in.warnings.Add(warning)
	}
	return plan, nil
}
