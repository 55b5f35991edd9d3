package provider

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/backup"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

type backupPlanQuery struct {
	backupSettings
	queryTimeouts

	BackupID *string           `json:"backup_id" doc:"The backup's name. If that backup is finished, nothing more would be read or removed."`
	Triggers map[string]string `json:"triggers"  doc:"The triggers of the backup resource, if it has any."`
}

func (q backupPlanQuery) backup() backupJob {
	return backupJob{backupSettings: q.backupSettings, id: q.BackupID, triggers: q.Triggers}
}

func (q backupPlanQuery) check() error { return q.backup().check() }

type backupPlanResults struct {
	MessagesToRemove int64  `json:"messages_to_remove" doc:"How many messages drain would remove from the broker now."`
	Summary          string `json:"summary" doc:"For a person: what would be removed, read and left out."`
}

func newBackupPlanSource(c *client) dataSource[backupPlanQuery, backupPlanResults] {
	return dataSource[backupPlanQuery, backupPlanResults]{
		client: c, needs: []string{sourceSection}, read: readBackupPlan,
		model: model[backupPlanQuery, backupPlanResults]{
			name: "backup_plan",
			description: "The dry run of a backup with the same arguments. It takes no message. A resource cannot plan a queue's depth, which " +
				"changes before the apply; an output of this data source puts the depths in a saved plan, for whoever approves a drain.",
			defaults: backupPlanQuery{backupSettings: backupSettings{Backup: config.Default().Backup}},
		},
	}
}

func readBackupPlan(ctx context.Context, c *client, q backupPlanQuery) (backupPlanResults, error) {
	request, err := q.backup().request(c)
	if err != nil {
		return backupPlanResults{}, err
	}
	plan, err := call(ctx, c, remote.PlanBackup, request)
	if err != nil {
		return backupPlanResults{}, pointAtBackupID(err)
	}
	_, removed := plan.Removals()
	return backupPlanResults{MessagesToRemove: removed, Summary: summarizeBackupPlan(plan, request.Job.Source.Address())}, nil
}

func summarizeBackupPlan(plan *backup.Plan, address string) string {
	if plan.Finished != nil {
		return fmt.Sprintf("Backup %q is finished. Nothing more will be read or removed.\n", plan.BackupID)
	}
	var page terminal.Page
	page.Linef("Source: cluster %q at %s", plan.SourceCluster, address)
	list := func(title string, lines []string) { page.List(title, config.Capped(lines, maxListed)) }
	removals, messages := plan.Removals()
	list(fmt.Sprintf("%s will be REMOVED from the broker, with any that arrive before the apply", terminal.Count(messages, "message")), removals)
	for _, section := range plannedSections(plan) {
		list(section.title, section.lines)
	}
	return pageText(page.Print)
}
