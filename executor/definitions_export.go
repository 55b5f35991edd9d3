package main

import (
	"context"
	"io"
	"slices"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
)

func newDefinitionsExportCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "definitions-export [--config FILE | --path URL --backup-id ID]",
		Short: "Write the definitions of a broker or of a backup as JSON",
		Long: `Write the definitions of a broker or of a backup as JSON that RabbitMQ's own import accepts.

With --backup-id they are that backup's, and no broker is needed. Otherwise the broker is the
file's source, or its target if it has no source, and source.queues.vhosts limits the export.
Without a file, the RABBITMQBACKUP_SOURCE_ variables name the broker.
The result holds password hashes and the URIs of shovels and federation.`,
		Example: `  rabbitmq-backup definitions-export --config backup.yaml --output definitions.json
  rabbitmq-backup definitions-export --path ./backups --backup-id latest --identity key.txt`,
		Args: onlyFlags,
	}
	flags, output := addBackupFlags(cmd), addOutputFlag(cmd)
	flags.addIdentityFlag(cmd)
	cmd.Flags().Lookup("config").Usage = "a job's YAML `FILE`, for its broker, or with --backup-id for its storage"
	write := func(document []byte, err error) error {
		if err != nil {
			return err
		}
		return c.writeOutput(*output, func(w io.Writer) error {
			_, err := w.Write(document)
			return err
		})
	}
	fromBackup := flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		return write(engine.ExportStoredDefinitions(ctx, job, observer))
	})
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if slices.ContainsFunc([]string{"path", "backup-id", "label", "checksum", "identity"}, cmd.Flags().Changed) {
			return fromBackup(cmd, args)
		}
		file, err := c.readBrokerSettings(flags.configPath, brokerToExport())
		if err != nil {
			return err
		}
		return addLineNumbers(file, c.call(cmd.Context(), func(ctx context.Context, observer event.Observer) error {
			return write(engine.ExportDefinitions(ctx, file.Job, observer))
		}))
	}
	return cmd
}

// brokerToExport chooses before the variables are read, so that they cannot replace the file's target with a source.
func brokerToExport() jobfile.Options {
	var fromTarget bool
	return jobfile.Options{
		Unused: keysExcept("source", "target"), Variables: []string{"source", "target"},
		Override: func(job *config.Job) { fromTarget = job.Source == nil && job.Target != nil },
		Prepare: func(job *config.Job) error {
			if !fromTarget {
				return job.ValidateDefinitionsExport()
			}
			job.Source = &config.Source{Broker: *job.Target}
			return job.Target.ValidateWithManagement("target")
		},
	}
}
