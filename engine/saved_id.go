package engine

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// savedIDFolder is part of the stored format, so its name cannot change.
	savedIDFolder   = ".refused/"
	maxSavedIDBytes = 1 << 10
)

// SavedID lets a job whose backup id is new on every run find the backup of its
// previous run. Storage holds at most one saved id for each job. The next
// [Backup] with these options clears the id, whether or not it reuses it.
type SavedID struct {
	// SaveIfPartial saves this run's id if its backup is partial.
	SaveIfPartial bool `json:"save_if_partial,omitempty"`
	// Reuse runs the job under the saved id, if there is one.
	Reuse bool `json:"reuse,omitempty"`
	// MaxAge is the age after which a saved id is ignored.
	MaxAge time.Duration `json:"max_age"`
}

func savedIDKey(job config.Job) string {
	name := config.Fingerprint(job.BackupFingerprint(), job.Source.Address())
	return savedIDFolder + strings.TrimPrefix(name, "sha256:")
}

// loadSavedID returns "" unless the id is recent and its backup is still stored.
func loadSavedID(ctx context.Context, store storage.Store, job config.Job, maxAge time.Duration) (string, error) {
	id, err := readSavedID(ctx, store, savedIDKey(job), maxAge)
	switch {
	case errors.Is(err, storage.ErrNotFound), errors.Is(err, archive.ErrNotFound):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("could not check storage for this job's earlier partial backup: %w", err)
	}
	return id, nil
}

func readSavedID(ctx context.Context, store storage.Store, key string, maxAge time.Duration) (string, error) {
	object, err := store.Stat(ctx, key)
	if err != nil || object.Size == 0 || time.Since(object.Modified) > maxAge {
		return "", err
	}
	id, err := storage.ReadAll(ctx, store, key, maxSavedIDBytes)
	if err != nil {
		return "", err
	}
	backups, err := archive.New(store, config.Encryption{})
	if err != nil {
		return "", err
	}
	_, err = backups.Find(ctx, string(id))
	return string(id), err
}

// saveID clears the saved id if id is empty. Clearing needs no permission to delete.
func saveID(ctx context.Context, store storage.Store, job config.Job, id string) error {
	return storage.PutBytes(ctx, store, savedIDKey(job), []byte(id))
}
