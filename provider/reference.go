package provider

import (
	"cmp"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// reference is how a data source names one backup.
type reference struct {
	BackupID         *string           `json:"backup_id"         tf:"computed" doc:"The backup. If unset, it is the latest finished one, partial or not."`
	Labels           map[string]string `json:"labels"            doc:"Labels that the latest backup must have."`
	ManifestChecksum *string           `json:"manifest_checksum" tf:"computed" doc:"Refuse a backup whose manifest does not have this checksum. If unset, it is the checksum that was found."`
}

func (r reference) job(job config.Job) config.Job {
	job.BackupID = *cmp.Or(r.BackupID, new(config.Latest))
	job.Labels, job.ManifestChecksum = r.Labels, *cmp.Or(r.ManifestChecksum, new(""))
	return job
}

func (r reference) check() error {
	switch job := r.job(config.Default()); {
	case job.BackupID == "":
		return config.ValidateBackupID("")
	case job.BackupID != config.Latest && len(r.Labels) > 0:
		return &config.FieldError{Path: "labels", Problem: "choose among backups, but backup_id names one; remove either"}
	default:
		return errors.Join(checkPin(r.ManifestChecksum), checkArguments(job))
	}
}

// checkPin refuses an empty pin, which a job would take for none.
func checkPin(checksum *string) error {
	if checksum != nil && *checksum == "" {
		return &config.FieldError{Path: "manifest_checksum", Problem: "is empty, and would pin nothing; give the checksum, or null"}
	}
	return nil
}

// identity is the backup that a reference turned out to mean.
type identity struct {
	ID               string `json:"id" doc:"The backup's id."`
	BackupID         string `json:"backup_id"`
	ManifestChecksum string `json:"manifest_checksum"`
}

func identify(id, checksum string) identity {
	return identity{ID: id, BackupID: id, ManifestChecksum: checksum}
}
