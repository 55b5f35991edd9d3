package main

import (
	"context"
	"io"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
)

func newDefinitionsExportCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "definitions-export --config FILE",
		Short: "Write a broker's definitions as JSON",
		Long: `Write a broker's definitions as JSON that RabbitMQ's own import accepts.

The broker is the file's source, or its target if it has no source. source.queues.vhosts
limits the export. The result holds password hashes and the URIs of shovels and federation.`,
		Example: `  rabbitmq-backup definitions-export --config backup.yaml --output definitions.json`,
		Args:    onlyFlags,
	}
	var configPath string
	addConfigFlag(cmd, &configPath, "a job's YAML `FILE`, for its broker")
	output := addOutputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		file, err := c.readJobFile(configPath, jobfile.Options{Unused: keysExcept("source", "target"), Prepare: chooseBrokerToExport})
		if err != nil {
			return err
		}
		return addLineNumbers(file, c.call(cmd.Context(), func(ctx context.Context, observer event.Observer) error {
			document, err := engine.ExportDefinitions(ctx, file.Job, observer)
			if err != nil {
				return err
			}
			return c.writeOutput(*output, func(w io.Writer) error {
				_, err := w.Write(document)
				return err
			})
		}))
	}
	return cmd
}

func chooseBrokerToExport(job *config.Job) error {
	if job.Source != nil || job.Target == nil {
		return job.ValidateDefinitionsExport()
	}
	job.Source = &config.Source{Broker: *job.Target}
	return job.Target.ValidateWithManagement("target")
}
