package config

import (
	"slices"
	"strings"
)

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
