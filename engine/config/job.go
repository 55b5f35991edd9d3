// Package config holds a job's settings, with their defaults and validation
// written once for YAML and HCL.
//
// Struct tags drive both front ends: `json` is a setting's name, `doc` its
// description, and `job:"defines"` marks one that changes what a job does
// rather than how fast it does it.
package config

import "time"

// Mode says which kind of job a file describes.
type Mode string

// The kinds of job.
const (
	ModeBackup  Mode = "backup"
	ModeRestore Mode = "restore"
)

// Latest stands for the newest finished backup wherever an id is read.
const Latest = "latest"

// Job is everything that one engine call needs. Start from [Default].
type Job struct {
	Mode             Mode              `json:"mode,omitempty"              doc:"The kind of job: backup or restore."`
	BackupID         string            `json:"backup_id,omitempty"         doc:"The backup's name, and its folder in storage."`
	Labels           map[string]string `json:"labels,omitempty"            doc:"Labels to record in a backup, or that the latest backup must have."`
	Triggers         map[string]string `json:"triggers,omitempty"          doc:"Any values. Changing them makes this a different job."`
	ManifestChecksum string            `json:"manifest_checksum,omitempty" doc:"Refuse a backup whose manifest does not have this checksum."`

	Source        *Source        `json:"source,omitempty"         doc:"The broker to back up."`
	Target        *Broker        `json:"target,omitempty"         doc:"The broker to restore into."`
	Storage       Storage        `json:"storage"                  doc:"Where backups are kept."`
	Encryption    Encryption     `json:"encryption"               doc:"Client-side encryption of segments and definitions."`
	Backup        Backup         `json:"backup"                   doc:"How to back up."`
	Restore       Restore        `json:"restore"                  doc:"How to restore."`
	OffsetStorage *OffsetStorage `json:"offset_storage,omitempty" doc:"Where a job records its progress."`
	Metrics       *Metrics       `json:"metrics,omitempty"        doc:"Prometheus metrics of the executor."`
}

// Default returns a job with every default set, for a front end to overlay.
func Default() Job {
	return Job{Backup: defaultBackup(), Restore: defaultRestore()}
}

// SyncInterval is the longest time between two syncs of a checkpoint to storage.
func (j Job) SyncInterval() time.Duration {
	seconds := j.Backup.SyncIntervalSecs
	if j.OffsetStorage != nil && j.OffsetStorage.SyncIntervalSecs != 0 {
		seconds = j.OffsetStorage.SyncIntervalSecs
	}
	return time.Duration(seconds) * time.Second
}
