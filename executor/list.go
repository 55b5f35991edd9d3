package main

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newListCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list --path URL",
		Short: "List the backups in storage, newest first",
		Example: `  rabbitmq-backup list --path ./backups
  rabbitmq-backup list --path 's3://backups/prod?region=eu-west-1' --label schedule=nightly
  rabbitmq-backup list --path ./backups --queue 'orders-*'
  rabbitmq-backup list --config backup.yaml --format json`,
		Args: onlyFlags,
	}
	flags, format := addStorageFlags(cmd), addFormatFlag(cmd)
	queues := cmd.Flags().StringArray("queue", nil, "only backups that hold a queue which matches this `GLOB`, with its counts (repeatable)")
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		if len(*queues) > 0 {
			search, err := engine.FindQueues(ctx, job, *queues, observer)
			if err != nil {
				return err
			}
			return format.print(c.stdout, append([]catalog.Holding{}, search.Holdings...), holdingsPage(search, *queues).Print)
		}
		entries, err := engine.List(ctx, job, observer)
		if err != nil {
			return err
		}
		return format.print(c.stdout, append([]catalog.Entry{}, entries...), listPage(entries).Print)
	})
	return cmd
}

func listPage(entries []catalog.Entry) *terminal.Page {
	page := new(terminal.Page)
	if len(entries) == 0 {
		page.Linef("No backups found. If you expected some, check the directory or bucket, the prefix and the labels.")
		return page
	}
	rows, numbers := entryRows(entries), []int{3, 4, 5, 6}
	if slices.ContainsFunc(entries, func(e catalog.Entry) bool { return e.JournaledMessages > 0 }) {
		const afterMessages = 5
		rows[0], numbers = slices.Insert(rows[0], afterMessages, "JOURNALED"), append(numbers, 7)
		for i, e := range entries {
			rows[i+1] = slices.Insert(rows[i+1], afterMessages, terminal.Number(e.JournaledMessages))
		}
	}
	page.Table(rows, numbers...)
	var drained, problems, lacks, misdated, incremental []string
	for _, entry := range entries {
		if entry.Problem != "" {
			problems = append(problems, entry.ID+": "+entry.Problem)
		}
		if entry.Drained {
			drained = append(drained, entry.ID+": "+entry.DrainRemark())
		}
		if entry.Misdated {
			misdated = append(misdated, entry.ID+": "+entry.DateRemark())
		}
		if entry.ReferredBytes > 0 {
			incremental = append(incremental, fmt.Sprintf("%s: %s of its %s", entry.ID, terminal.Size(entry.ReferredBytes), terminal.Size(entry.TotalBytes)))
		}
		for _, lack := range entry.Lacks {
			lacks = append(lacks, entry.ID+": "+lack.Text)
		}
	}
	page.List("Drained, and deleted only by id", drained)
	page.List("Stored in part in the folders of earlier backups", incremental)
	page.List("Partial for reasons other than queues", lacks)
	page.List("Misdated", misdated)
	page.List("Unreadable", problems)
	return page
}

func entryRows(entries []catalog.Entry) [][]string {
	rows := [][]string{{"ID", "STATUS", "STARTED", "QUEUES", "MESSAGES", "UNSEEN", "SIZE", "CLUSTER", "LABELS"}}
	for _, e := range entries {
		queues, messages, unseen := terminal.Number(e.TotalQueues), terminal.Number(e.TotalMessages), numberIfKnown(e.UnseenMessages)
		if e.Status == manifest.Unfinished || e.Status == manifest.Unreadable {
			queues, messages, unseen = "-", "-", "-"
		}
		rows = append(rows, []string{
			e.ID, string(e.Status), terminal.Time(e.CreatedAt), queues, messages, unseen, terminal.Size(e.TotalBytes),
			e.SourceCluster, terminal.Labels(e.Labels),
		})
	}
	return rows
}
