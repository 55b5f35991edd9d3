// Package config holds a job's settings, with their defaults and validation
// written once for YAML and HCL.
//
// Struct tags drive both front ends: `json` is a setting's name, `doc` its
// description, and `job:"defines"` marks one that changes what a job does
// rather than how fast it does it.
package config

import (
	"log/slog"
	"math"
	"regexp"
	"slices"
	"strings"
	"time"
)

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

// The values of [OffsetStorage.Backend].
const (
	CheckpointSQLite = "sqlite"
	CheckpointMemory = "memory"
)

// OffsetStorage says where checkpoints are kept.
type OffsetStorage struct {
	Backend          string `json:"backend"            doc:"sqlite, or memory for a backup that cannot resume."`
	DBPath           string `json:"db_path"            doc:"The SQLite file."`
	S3Key            string `json:"s3_key"             doc:"A key in storage to sync the checkpoint to, so that another machine can resume."`
	SyncIntervalSecs int    `json:"sync_interval_secs" doc:"The longest time between two syncs. Overrides backup.sync_interval_secs."`
}

// DefaultOffsetStorage returns the section as it is when present but empty.
func DefaultOffsetStorage() OffsetStorage {
	return OffsetStorage{Backend: CheckpointSQLite, DBPath: "./offsets.db"}
}

// Validate checks the offset_storage section.
func (o OffsetStorage) Validate() error {
	f := findings{section: "offset_storage"}
	oneOf(&f, "backend", o.Backend, CheckpointSQLite, CheckpointMemory)
	if o.Backend == CheckpointMemory && o.S3Key != "" {
		f.add("s3_key", "is set, but the memory backend keeps nothing to sync. Set backend to sqlite, or remove s3_key")
	}
	localPath(&f, "db_path", o.DBPath)
	outside := func(part string) bool { return part == "" || part == "." || part == ".." }
	if o.S3Key != "" && slices.ContainsFunc(strings.Split(o.S3Key, "/"), outside) {
		f.add("s3_key", "%q is not a key inside the storage. Use a relative key such as state/offsets.db", o.S3Key)
	}
	inRange(&f, "sync_interval_secs", o.SyncIntervalSecs, 0, maxIntervalSecs)
	return f.err()
}

// Metrics configures the executor's Prometheus endpoint.
type Metrics struct {
	Enabled     bool   `json:"enabled"      doc:"Serve metrics over HTTP."`
	Port        int    `json:"port"         doc:"The port to listen on."`
	BindAddress string `json:"bind_address" doc:"The address to listen on."`
	Path        string `json:"path"         doc:"The URL path of the metrics."`
	Textfile    string `json:"textfile"     doc:"A file to leave the metrics in when the job ends."`
}

// DefaultMetrics returns the section as it is when present but empty.
func DefaultMetrics() Metrics {
	return Metrics{Enabled: true, Port: 8080, BindAddress: "0.0.0.0", Path: "/metrics"}
}

var metricsPathForm = regexp.MustCompile(`^/[\w.~/-]+$`)

// Validate checks the metrics section.
func (m Metrics) Validate() error {
	f := findings{section: "metrics"}
	inRange(&f, "port", m.Port, 0, math.MaxUint16)
	localPath(&f, "textfile", m.Textfile)
	if !metricsPathForm.MatchString(m.Path) || m.Path == "/health" || m.Path == "/healthz" {
		f.add("path", "%q cannot be the path of the metrics. Use a path such as /metrics, but not /, /health or /healthz", m.Path)
	}
	return f.err()
}

const redacted = "[redacted]"

// Secret is text that is redacted when it is printed or logged. It does marshal to JSON, because
// that is how a job reaches an executor process.
type Secret string

// Reveal returns the text, for the one call that must present it.
func (s Secret) Reveal() string { return string(s) }

// String hides the text from fmt's verbs.
func (Secret) String() string { return redacted }

// GoString hides the text from %#v.
func (Secret) GoString() string { return redacted }

// LogValue hides the text from slog.
func (Secret) LogValue() slog.Value { return slog.StringValue(redacted) }
