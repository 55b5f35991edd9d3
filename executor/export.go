package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/export"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newExportCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "export --path URL --backup-id ID",
		Short: "Write a backup's messages as JSON lines",
		Long: `Write a backup's messages as JSON lines, with no broker.

A text body is in "body", and any other body is in "body_base64". Times are epoch milliseconds or
RFC 3339, and both ends of a window are included.

A message must match each of --routing-key, --header and --message-id that is given. In a GLOB,
* is any text and ? is one character; [*] and [?] are those characters themselves.
A dot in a header's name leads into a table.`,
		Example: `  rabbitmq-backup export --path ./backups --backup-id latest --queue 'orders-*' | jq -r .body
  rabbitmq-backup export --path ./backups --backup-id 2027-q1 --message-id 7f3a
  rabbitmq-backup export --path ./backups --backup-id latest --header customer_id=4711 --routing-key 'order.*'
  rabbitmq-backup export --path ./backups --backup-id 2027-q1 --output march.jsonl \
    --time-field timestamp --since 2027-03-01T00:00:00Z --until 2027-03-31T23:59:59Z`,
		Args: onlyFlags,
	}
	flags := addBackupFlags(cmd)
	flags.addIdentityFlag(cmd)
	options := addExportFlags(cmd)
	output := addOutputFlag(cmd)
	cmd.PreRunE = func(cmd *cobra.Command, _ []string) error {
		return checkWindow(options.Window, cmd.Flags().Changed("time-field"))
	}
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		return c.writeOutput(*output, func(w io.Writer) error {
			result, err := engine.Export(ctx, engine.ExportRequest{Job: job, Options: *options, Output: w}, observer)
			if err != nil {
				return reword(withSpoolFlag(err), func(field *config.FieldError) string {
					if cmd.Flags().Lookup(field.Path) == nil {
						return field.Error()
					}
					return "--" + field.Error()
				})
			}
			for _, warning := range result.Warnings {
				observer.Log().Warn(warning)
			}
			observer.Log().Info("exported " + terminal.Count(result.Messages, "message"))
			return nil
		})
	})
	return cmd
}

func addExportFlags(cmd *cobra.Command) *export.Options {
	options, flags := new(export.Options), cmd.Flags()
	instant := func(end **config.Instant) func(string) error {
		return func(text string) error {
			*end = new(config.Instant)
			return (*end).UnmarshalText([]byte(text))
		}
	}
	flags.StringArrayVar(&options.Queues, "queue", nil, "only queues that match this `GLOB` (repeatable)")
	flags.StringArrayVar(&options.Vhosts, "vhost", nil, "only the vhost of this `NAME` (repeatable)")
	addFilterFlags(cmd, &options.Messages)
	flags.StringVar(&options.SpoolDir, "spool-dir", "", "verify segments in this `DIRECTORY`, instead of the system's temporary directory")
	flags.Func("since", "no message before this `TIME`", instant(&options.Window.Start))
	flags.Func("until", "no message after this `TIME`", instant(&options.Window.End))
	flags.StringVar((*string)(&options.Window.Field), "time-field", string(config.BackedUpAt),
		"the `FIELD` that --since and --until compare: backed_up_at, timestamp (the publisher's), stored_at (streams) or arrived_at (the journal)")
	completeWith(cmd, "time-field", string(config.BackedUpAt), string(config.PublishedAt), string(config.StoredAt), string(config.ArrivedAt))
	return options
}

func checkWindow(w manifest.Window, fieldGiven bool) error {
	switch {
	case w.Field != config.BackedUpAt && w.Field != config.PublishedAt && w.Field != config.StoredAt && w.Field != config.ArrivedAt:
		return usagef("--time-field %q is not known. Use backed_up_at, timestamp, stored_at or arrived_at", w.Field)
	case fieldGiven && w.Unbounded() && w.Field != config.ArrivedAt:
		return usagef("--time-field has no effect without --since or --until. Add one of them, or remove --time-field")
	case w.Start != nil && w.End != nil && *w.End < *w.Start:
		return usagef("--until is before --since, so no message can match. Swap them")
	}
	return nil
}
