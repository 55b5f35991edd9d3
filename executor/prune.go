package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newPruneCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "prune --path URL --keep-last N",
		Short: "List the backups that no keep rule keeps, and delete them with --apply",
		Long: `List the backups that no keep rule keeps, and delete them with --apply.

A backup stays if any rule keeps it. Each series (cluster, selection and labels) is counted
separately. Days, weeks and months are in UTC. --keep-within counts back from a series' newest
finished backup, so a job that has stopped keeps its history.

Whatever the rules say, these stay: a series' newest complete backup, its newest backup that
lacks only accepted queues, the last whole copy of a queue that is incomplete in newer backups,
a backup that a restore, a copy or an incremental backup is using, and a backup dated in the future.
An unfinished backup is deleted only after a day without writes.
A segment that a remaining backup refers to stays until no backup does.

No rule deletes a drained backup, which is the only copy of its messages. Name it with --backup-id.`,
		Example: `  rabbitmq-backup prune --path ./backups --keep-last 7
  rabbitmq-backup prune --path ./backups --keep-within 7d --keep-weekly 4
  rabbitmq-backup prune --path s3://backups/prod --label schedule=nightly \
    --keep-daily 7 --keep-weekly 4 --keep-monthly 12 --apply
  rabbitmq-backup prune --path ./backups --backup-id drained-backlog --apply`,
		Args: onlyFlags,
	}
	flags, format := addStorageFlags(cmd), addFormatFlag(cmd)
	flags.keys = append(flags.keys, "labels") // A job's file prunes that job's backups.
	var keep catalog.KeepPolicy
	cmd.Flags().IntVar(&keep.Last, "keep-last", 0, "keep the `N` newest backups")
	cmd.Flags().IntVar(&keep.Daily, "keep-daily", 0, "keep the newest backup of each of the last `N` days that have one")
	cmd.Flags().IntVar(&keep.Weekly, "keep-weekly", 0, "keep the newest backup of each of the last `N` weeks that have one")
	cmd.Flags().IntVar(&keep.Monthly, "keep-monthly", 0, "keep the newest backup of each of the last `N` months that have one")
	cmd.Flags().TextVar(&keep.Within, "keep-within", catalog.Span(0), "keep every backup within this `TIME` of the newest, such as 36h, 7d or 4w")
	ids := cmd.Flags().StringArray("backup-id", nil, "choose the backup with this `ID`, in place of keep rules (repeatable)")
	apply := cmd.Flags().Bool("apply", false, "delete the backups")
	cmd.PreRunE = func(*cobra.Command, []string) error {
		if len(*ids) > 0 && (keep.HasRule() || cmd.Flags().Changed("label")) {
			return usagef("--backup-id chooses the backups by itself. Remove the keep rules and --label")
		}
		if len(*ids) == 0 && keep.Validate() != nil {
			return usagef("there is no valid keep rule. Set --keep-within, or set --keep-last, --keep-daily, --keep-weekly or --keep-monthly above 0. Set none of them below 0")
		}
		return nil
	}
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		keep.Labels = job.Labels
		request := engine.PruneRequest{Job: job, IDs: *ids, Apply: *apply}
		if len(*ids) == 0 {
			request.Keep = &keep
		}
		result, err := engine.Prune(ctx, request, observer)
		if result != nil {
			err = errors.Join(err, dropAbsent(result))
		}
		if result == nil {
			return err
		}
		return errors.Join(err, format.print(c.stdout, result, prunePage(result, *apply, err != nil).Print))
	})
	return cmd
}

// dropAbsent reports the ids that name no backup. The engine takes them as deleted, but on a command line they are typing mistakes.
func dropAbsent(result *catalog.Pruning) (err error) {
	result.Expired = slices.DeleteFunc(result.Expired, func(id string) bool {
		absent := !slices.ContainsFunc(result.Entries, func(e catalog.Entry) bool { return e.ID == id })
		if absent {
			err = errors.Join(err, fmt.Errorf("%w: %q. List the backups, and check the id", archive.ErrNotFound, id))
		}
		return absent
	})
	return err
}

// addDeletions gives a line to each chosen backup. Those that stay would fill a nightly log.
func addDeletions(page *terminal.Page, result *catalog.Pruning) {
	for _, entry := range slices.Backward(result.Entries) {
		if !slices.Contains(result.Expired, entry.ID) {
			continue
		}
		outcome := "Deleted backup"
		if !slices.Contains(result.Deleted, entry.ID) {
			outcome = "NOT deleted: backup"
		}
		if entry.CreatedAt == 0 {
			page.Linef("%s %s (%s).", outcome, entry.ID, entry.Status)
		} else {
			page.Linef("%s %s (%s, started %s, %s).", outcome, entry.ID, entry.Status, terminal.Time(entry.CreatedAt), terminal.Count(entry.TotalMessages, "message"))
		}
	}
}

func choiceRows(result *catalog.Pruning) [][]string {
	rows := entryRows(result.Entries)
	rows[0] = slices.Insert(rows[0], 0, "ACTION")
	for i, entry := range result.Entries {
		action := "keep"
		if slices.Contains(result.Expired, entry.ID) {
			action = "delete"
		}
		rows[i+1] = slices.Insert(rows[i+1], 0, action)
	}
	return rows
}

func prunePage(result *catalog.Pruning, applied, failed bool) *terminal.Page {
	if len(result.Entries)+len(result.Warnings) == 0 {
		return listPage(nil)
	}
	page := new(terminal.Page)
	if applied {
		addDeletions(page, result)
	} else {
		page.Table(choiceRows(result), 4, 5, 6)
	}
	var kept []string
	for _, backup := range result.Kept {
		kept = append(kept, backup.ID+": "+backup.Text)
	}
	page.List("Kept although no rule keeps them", kept)
	page.List("Warnings", reasonTexts(result.Warnings))
	if !applied || len(kept)+len(result.Warnings) > 0 {
		page.Linef("")
	}
	freed := result.FreedBytes
	switch {
	case len(result.Expired) == 0:
		page.Linef("Nothing to delete.")
	case applied:
		page.Linef("Deleted %s, which freed %s, and kept %s.", terminal.Count(len(result.Deleted), "backup"), terminal.Size(freed),
			terminal.Number(len(result.Entries)-len(result.Deleted)))
	case failed:
		page.Linef("No rule keeps %s, but not all can be deleted.", terminal.Count(len(result.Expired), "backup"))
	default:
		page.Linef("Would delete %s, which frees %s. Run again with --apply to do it.", terminal.Count(len(result.Expired), "backup"), terminal.Size(freed))
	}
	if result.SharedBytes > 0 {
		page.Linef("%s", result.SharedRemark())
	}
	return page
}
