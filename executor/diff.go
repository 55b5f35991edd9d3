package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newDiffCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "diff --path URL ID ID",
		Short: "Show how definitions and depths changed between two backups",
		Long: `Show how definitions and queue depths changed from the first backup to the second, with no broker.

An ID may be latest. A password, a shovel or any other parameter is shown only as changed, never with
its value. Encrypted definitions are compared only with --identity. The exit code is 0 whatever differs.`,
		Example: `  rabbitmq-backup diff --path ./backups before-upgrade latest
  rabbitmq-backup diff --path s3://backups/prod monday tuesday --identity key.txt --format json`,
		Args: twoBackupIDs,
	}
	flags, format := addStorageFlags(cmd), addFormatFlag(cmd)
	flags.keys = append(flags.keys, "labels")
	flags.addIdentityFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, ids []string) error {
		if cmd.Flags().Changed("label") && !slices.Contains(ids, config.Latest) {
			return usagef("--label has no effect, because both backups are named. Use latest for one of them, or remove --label")
		}
		return flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
			differences, err := engine.Diff(ctx, engine.DiffRequest{Job: job, Before: ids[0], After: ids[1]}, observer)
			if err != nil {
				return err
			}
			return format.print(c.stdout, differences, diffPage(differences).Print)
		})(cmd, ids)
	}
	return cmd
}

// twoBackupIDs does not repeat an argument, which may be a URL with a secret in it.
func twoBackupIDs(_ *cobra.Command, args []string) error {
	isNoID := func(arg string) bool { return arg != config.Latest && config.ValidateBackupID(arg) != nil }
	if len(args) != 2 || slices.ContainsFunc(args, isNoID) {
		return errors.New("diff takes the ids of two backups. Pass the older and then the newer, as the list command shows them, and the storage with --path")
	}
	return nil
}

func diffPage(d *engine.Differences) *terminal.Page {
	page := new(terminal.Page)
	heading := func(title string, b engine.Compared) []string {
		return []string{title, b.ID, string(b.Status), terminal.Time(b.CreatedAt), terminal.Count(b.TotalMessages, "message") + " in " + terminal.Count(b.TotalQueues, "queue")}
	}
	page.Table([][]string{heading("From:", d.Before), heading("To:", d.After)})
	if len(d.Definitions) > 0 {
		page.Title("Definitions")
	}
	marks := map[definitions.Edit]string{definitions.Added: "+", definitions.Removed: "-", definitions.Changed: "~"}
	for _, difference := range d.Definitions {
		page.Linef("  %s %s", marks[difference.Edit], difference.Key)
		for _, setting := range difference.Settings {
			page.Linef("      %s", setting)
		}
	}
	if len(d.Depths) > 0 {
		page.Title("Depths")
		page.Table(depthChangeRows(d.Depths), 1, 2, 3)
	}
	page.MarkedList("Warnings", "!", d.Caveats)
	changed := terminal.Count(len(d.Definitions), "change")
	if d.Definitions == nil {
		changed = "not compared"
	}
	page.Text(fmt.Sprintf("\nDefinitions: %s. Depths: %s.", changed, terminal.Count(len(d.Depths), "change")))
	return page
}

func depthChangeRows(changes []manifest.DepthChange) [][]string {
	rows := [][]string{{"", "FROM", "TO", "CHANGE", "VHOST", "QUEUE"}}
	for _, c := range changes {
		growth := terminal.Number(c.Growth())
		switch {
		case c.Before != nil && c.Before.Status.FallsShort(), c.After != nil && c.After.Status.FallsShort():
			growth = "?" // A queue that could not be read was not emptied.
		case c.Growth() > 0:
			growth = "+" + growth
		}
		rows = append(rows, []string{"", depthText(c.Before), depthText(c.After), growth, c.Vhost, c.Name})
	}
	return rows
}

func depthText(d *manifest.Depth) string {
	if d == nil {
		return "-"
	}
	text := []string{terminal.Number(d.Messages)}
	switch {
	case d.Status == manifest.Unread:
		return string(d.Status)
	case d.Status != manifest.Captured:
		text = append(text, "("+string(d.Status)+")")
	case d.UnseenMessages == nil || *d.UnseenMessages > 0:
		text = append(text, "(unseen: "+numberIfKnown(d.UnseenMessages)+")")
	}
	return strings.Join(text, " ")
}
