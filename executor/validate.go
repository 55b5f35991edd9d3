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
		Short: "Check that a backup is whole",
		Long: `Check that a backup's manifest adds up and that each of its objects is there, at its size.

--deep also reads every object against its checksum and counts its records. An encrypted
backup's checksums need no key; counting its records does.`,
		Example: `  rabbitmq-backup validate --path ./backups --backup-id latest
  rabbitmq-backup validate --path s3://backups/prod --backup-id 2027-q1 --deep --checksum "$RECORDED"`,
		Args: cobra.NoArgs,
	}
	where, format := addBackupFlags(cmd), addFormatFlag(cmd)
	where.addIdentityFlag(cmd)
	deep := cmd.Flags().Bool("deep", false, "read every object, and find any changed bit")
	cmd.RunE = where.run(c, func(ctx context.Context, job config.Job, observer event.Observer) error {
		result, err := engine.Validate(ctx, engine.ValidateRequest{Job: job, Deep: *deep}, observer)
		if err != nil {
			return err
		}
		if err := format.print(c.stdout, result, validationPage(result).Print); err != nil {
			return err
		}
		if !result.Valid {
			return fmt.Errorf("backup %q failed validation with %s", result.BackupID, terminal.Count(len(result.Damage), "fault"))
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
	page.List("Faults", damage)
	page.List("Notes", v.Notes)
	return page
}
