package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func newValidateCommand(c *console) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "validate --path URL --backup-id ID",
		Short: "Check that a stored backup is undamaged",
		Long: `Check that a backup's manifest is consistent, and that each object exists with the right size.

--deep also verifies every object's checksum and counts its records. An encrypted
backup's checksums need no key; counting its records does.`,
		Example: `  rabbitmq-backup validate --path ./backups --backup-id latest
  rabbitmq-backup validate --path s3://backups/prod --backup-id 2027-q1 --deep --checksum "$RECORDED"`,
		Args: onlyFlags,
	}
	flags, format := addBackupFlags(cmd), addFormatFlag(cmd)
	flags.addIdentityFlag(cmd)
	deep := cmd.Flags().Bool("deep", false, "read every object, and find any changed bit")
	cmd.RunE = flags.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		result, err := engine.Validate(ctx, engine.ValidateRequest{Job: job, Deep: *deep}, observer)
		if err != nil {
			return err
		}
		if err := format.print(c.stdout, result, validationPage(result).Print); err != nil {
			return err
		}
		if !result.Valid {
			return fmt.Errorf("backup %q failed validation with %s. The command's output has the details", result.BackupID, terminal.Count(len(result.Damage), "problem"))
		}
		return nil
	})
	return cmd
}

func validationPage(v *archive.Validation) *terminal.Page {
	verdict, checked := "valid", "presence and size"
	if !v.Valid {
		verdict = "NOT valid"
	}
	if v.Deep {
		checked = "checksum"
	}
	page := new(terminal.Page)
	page.Linef("Backup %s (%s) is %s.", v.BackupID, v.Status, verdict)
	page.Linef("Checked the %s of %s, %s in all.", checked, terminal.Count(v.Objects, "object"), terminal.Size(v.Bytes))
	if v.RecordsChecked {
		page.Linef("Counted %s.", terminal.Count(v.Records, "message"))
	}
	page.Linef("Manifest checksum: %s", v.ManifestChecksum)
	var damage []string
	for _, d := range v.Damage {
		damage = append(damage, d.Error())
	}
	page.List("Problems", damage)
	page.List("Notes", v.Notes)
	return page
}
