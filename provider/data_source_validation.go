package provider

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

type validationQuery struct {
	reference
	queryTimeouts

	Deep bool `json:"deep" doc:"Read every object, and check its checksum and its count of records. Otherwise only presence and sizes are checked."`
}

type validationResults struct {
	identity

	Valid          bool     `json:"valid"           doc:"Whether no damage was found. A partial backup can be valid."`
	Status         string   `json:"status"          doc:"The backup's status; empty if its manifest is damaged or has another checksum."`
	Problems       []string `json:"problems"        doc:"Each damaged or missing object, with what to do about it."`
	Notes          []string `json:"notes"           doc:"What was not checked, such as records without the private key."`
	Objects        int      `json:"objects"         doc:"How many stored objects were checked."`
	RecordsChecked bool     `json:"records_checked" doc:"Whether the segments were decoded and their records counted."`
}

const validationDescription = "Checks a stored backup, for `check` blocks and conditions. Damage is returned in `problems`, not as an error. It needs no broker."

func readValidation(ctx context.Context, c *client, q validationQuery) (validationResults, error) {
	job := q.job(c.settings.job())
	found, err := call(ctx, c, remote.Validate, engine.ValidateRequest{Job: job, Deep: q.Deep})
	switch {
	case errors.Is(err, archive.ErrChecksum), errors.Is(err, archive.ErrDamaged):
		return validationResults{identity: identify(job.BackupID, job.ManifestChecksum), Problems: []string{err.Error()}}, nil
	case err != nil:
		return validationResults{}, err
	}
	return validationResults{
		identity: identify(found.BackupID, found.ManifestChecksum),
		Valid:    found.Valid, Status: string(found.Status), Problems: each(found.Damage, manifest.Damage.Error),
		Notes: found.Notes, Objects: found.Objects, RecordsChecked: found.RecordsChecked,
	}, nil
}
