package provider

import (
	"cmp"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// reference is how a data source names one backup.
type reference struct {
	BackupID         *string           `json:"backup_id"         tf:"computed" doc:"The backup's id. If unset, the latest finished backup is used, even if it is partial."`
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
		return &config.FieldError{Path: "labels", Problem: "cannot select a backup, because backup_id names one already. Remove labels or backup_id"}
	default:
		return errors.Join(checkChecksumNotEmpty(r.ManifestChecksum), checkArguments(job))
	}
}

// checkChecksumNotEmpty refuses an empty checksum, which the engine would treat as unset.
func checkChecksumNotEmpty(checksum *string) error {
	if checksum != nil && *checksum == "" {
		return &config.FieldError{Path: "manifest_checksum", Problem: "is empty, so any backup would be accepted. Set it to the checksum, or to null"}
	}
	return nil
}

// identity is the backup that was found for a reference.
type identity struct {
	ID               string `json:"id" doc:"The backup's id."`
	BackupID         string `json:"backup_id"`
	ManifestChecksum string `json:"manifest_checksum"`
}

func identify(id, checksum string) identity {
	return identity{ID: id, BackupID: id, ManifestChecksum: checksum}
}
