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
	refusalsFolder = ".refused/"
	// refusalLifetime keeps an old backup from standing in for a new one.
	refusalLifetime = 24 * time.Hour
	maxRefusalBytes = 1 << 10
)

// A refusal is a note in storage of the partial backup that a job last took
// under a generated id and did not accept. Nothing else leads back to that id.
type refusal struct {
	store storage.Store
	key   string
}

func refusalOf(job config.Job, store storage.Store) refusal {
	name := config.Fingerprint(job.BackupFingerprint(), job.Source.Address())
	return refusal{store: store, key: refusalsFolder + strings.TrimPrefix(name, "sha256:")}
}

// backupID returns "" unless the note is recent and its backup is still stored.
func (r refusal) backupID(ctx context.Context) (string, error) {
	id, err := r.read(ctx)
	switch {
	case errors.Is(err, storage.ErrNotFound), errors.Is(err, archive.ErrNotFound):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("look for this job's earlier partial backup: %w", err)
	}
	return id, nil
}

func (r refusal) read(ctx context.Context) (string, error) {
	note, err := r.store.Stat(ctx, r.key)
	if err != nil || note.Size == 0 || time.Since(note.Modified) > refusalLifetime {
		return "", err
	}
	id, err := storage.ReadAll(ctx, r.store, r.key, maxRefusalBytes)
	if err != nil {
		return "", err
	}
	backups, err := archive.New(r.store, config.Encryption{})
	if err != nil {
		return "", err
	}
	_, err = backups.Find(ctx, string(id))
	return string(id), err
}

// record with no id withdraws the note, which needs no right to delete.
func (r refusal) record(ctx context.Context, id string) error {
	return storage.PutBytes(ctx, r.store, r.key, []byte(id))
}
