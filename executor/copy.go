package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/transfer"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/config/jobfile"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newCopyCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "copy --path URL --backup-id ID --to URL",
		Short: "Copy a backup to other storage, and verify it",
		Long: `Copy a finished backup to other storage, under the same id. The manifest checksum stays the same, unless
the backup is incremental: its copy has every segment in its own folder, and so a new manifest.

Each object is checked against the manifest before it is stored, and the manifest is stored last.
Run the command again to resume a copy, or to check and repair a finished one. An encrypted
backup needs no key. If the destination has credentials of its own, use --to-config.`,
		Example: `  rabbitmq-backup copy --path ./backups --backup-id 2027-q1 --to s3://offsite/prod
  rabbitmq-backup copy --config backup.yaml --backup-id latest --to-config offsite.yaml`,
		// Cobra's own check would quote the argument, which here is likely to be a URL with a secret.
		Args: onlyFlags,
	}
	flags, to, format := addBackupFlags(cmd), addDestinationFlags(cmd), addFormatFlag(cmd)
	var request engine.CopyRequest
	cmd.Flags().StringVar(&request.SpoolDir, "spool-dir", "", "verify objects in this `DIRECTORY`, instead of the system's temporary directory")
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) (err error) {
		request.Job = job
		if request.To, err = to.storage(c); err != nil {
			return err
		}
		result, err := engine.Copy(ctx, request, observer)
		if err != nil && ctx.Err() != nil {
			return fmt.Errorf("%w. Copy the same backup again to resume", err)
		} else if err != nil {
			return withSpoolFlag(err)
		}
		return format.print(c.stdout, result, copyPage(result).Print)
	})
	return cmd
}

// destinationFlags say where a copy goes.
type destinationFlags struct{ location, configPath string }

func addDestinationFlags(cmd *cobra.Command) *destinationFlags {
	d := new(destinationFlags)
	cmd.Flags().StringVar(&d.location, "to", "", "the destination: a directory or a `URL`, as for --path")
	cmd.Flags().StringVar(&d.configPath, "to-config", "", "take the destination, with its credentials, from the storage section of this YAML `FILE`")
	cobra.CheckErr(cmd.MarkFlagFilename("to-config", "yaml", "yml"))
	return d
}

func (d *destinationFlags) storage(c *console) (config.Storage, error) {
	switch {
	case d.location == "" && d.configPath == "":
		return config.Storage{}, usagef("--to is missing. Pass the destination's directory or URL, or pass a file with --to-config")
	case d.location != "" && d.configPath != "":
		return config.Storage{}, usagef("--to and --to-config both name the destination. Pass only one of them")
	case d.configPath != "":
		file, err := c.readFileOfFlag("--to-config", d.configPath, jobfile.Options{
			Unused:  keysExcept("storage"),
			Prepare: func(job *config.Job) error { return job.Storage.Validate() },
		})
		if err != nil {
			return config.Storage{}, err
		}
		return file.Job.Storage, nil
	}
	to, err := parseLocation(d.location)
	if err != nil {
		return to, usagef("--to: %w", err)
	}
	// A typing mistake, or a volume that is not mounted, must not put the copy on the wrong disk.
	parent := filepath.Dir(filepath.Clean(to.Path))
	if _, err := os.Stat(parent); to.Path != "" && errors.Is(err, fs.ErrNotExist) {
		return to, usagef("--to: there is no directory %q to hold the destination. Check the path, or create that directory", parent)
	}
	return to, nil
}

func copyPage(r *transfer.Result) *terminal.Page {
	page := new(terminal.Page)
	if r.AlreadyThere {
		page.Linef("Backup %s (%s) was already in %s.", r.BackupID, r.Status, r.To)
	} else {
		page.Linef("Copied backup %s (%s) from %s to %s.", r.BackupID, r.Status, r.From, r.To)
	}
	line := func(label string, amount transfer.Amount) {
		if amount.Objects > 0 {
			page.Linef("%s: %s, %s.", label, terminal.Count(amount.Objects, "object"), terminal.Size(amount.Bytes))
		}
	}
	line("Verified and stored", r.Copied)
	line("Wrong in the destination, and replaced", r.Replaced)
	line("Already there, with the right checksum", r.Skipped)
	line("In an archive tier, so checked only by size", r.Archived)
	page.Linef("Manifest checksum: %s", r.ManifestChecksum)
	if r.ManifestChecksum != r.SourceChecksum {
		page.Linef("The source refers to earlier backups and the copy needs none, so the source's checksum differs: %s", r.SourceChecksum)
	}
	page.List("Queues that fall short, whose last good copies are only in the source. Copy those backups too", r.LeftBehind.Lines())
	return page
}
