package main

import (
	"context"
	"errors"
	"io"
	"os"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

type importCommand struct {
	*console

	configPath, inputPath, vhost string
	dryRun                       bool
	format                       *format
}

func newDefinitionsImportCommand(c *console) *cobra.Command {
	i := &importCommand{console: c}
	cmd := &cobra.Command{
		Use:        "definitions-import [--config FILE] --input FILE",
		SuggestFor: []string{"import"},
		Short:      "Import a definitions file by the rules of a restore",
		Long: `Import a definitions file by the rules of a restore. The target is the one in --config,
or in the RABBITMQBACKUP_TARGET_ variables.

The file is compared with the target before the first write, and the target is read back
after the last. The restore section's mappings, selections and rules for conflicts apply.`,
		Example: `  rabbitmq-backup definitions-import --config restore.yaml --input definitions.json --dry-run
  rabbitmq-backup definitions-import --config restore.yaml --input one-vhost.json --vhost orders`,
		Args: onlyFlags,
		RunE: func(cmd *cobra.Command, _ []string) error { return i.run(cmd.Context()) },
	}
	addConfigFlag(cmd, &i.configPath, "a job's YAML `FILE`, for its target and restore sections")
	cmd.Flags().StringVarP(&i.inputPath, "input", "i", "", "the definitions' JSON `FILE`, or - for stdin")
	cmd.Flags().StringVar(&i.vhost, "vhost", "", "the `NAME` of the vhost to import into, if the file is the export of a single vhost")
	cmd.Flags().BoolVar(&i.dryRun, "dry-run", false, "print the changes and write nothing")
	i.format = addFormatFlag(cmd)
	return cmd
}

func (i *importCommand) run(ctx context.Context) error {
	file, err := i.readBrokerSettings(i.configPath, jobfile.Options{Unused: keysExcept("target", "restore"), Variables: []string{"target"}, Prepare: i.prepare})
	if err != nil {
		return err
	}
	document, err := i.readInput()
	if err != nil {
		return err
	}
	return addLineNumbers(file, i.call(ctx, func(ctx context.Context, observer event.Observer) error {
		result, err := engine.ImportDefinitions(ctx, engine.ImportRequest{Job: file.Job, File: document, Vhost: i.vhost}, observer)
		if result == nil {
			return err
		}
		return errors.Join(err, i.format.print(i.stdout, result, result.Page(i.detail()).Print))
	}))
}

func (i *importCommand) prepare(job *config.Job) error {
	job.Restore.DryRun = job.Restore.DryRun || i.dryRun
	return job.ValidateDefinitionsImport()
}

// readInput reads one byte past the limit, so that the engine refuses the file.
func (i *importCommand) readInput() ([]byte, error) {
	input := os.Stdin
	switch i.inputPath {
	case "":
		return nil, usagef("--input is missing. Pass the path of the definitions file")
	case "-":
	default:
		var err error
		if input, err = os.Open(i.inputPath); err != nil {
			return nil, usagef("could not open the --input file: %w", err)
		}
		defer input.Close()
	}
	return io.ReadAll(io.LimitReader(input, definitions.MaxBytes+1))
}
