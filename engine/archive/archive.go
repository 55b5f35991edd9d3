// Package archive opens and writes the backups in one store. Package manifest
// describes them, segment encodes their messages, and catalog lists and deletes them.
package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// The failures that callers act on.
var (
	// ErrNotFound means that storage holds nothing of the backup.
	ErrNotFound = errors.New("no such backup")
	// ErrUnfinished means that the backup was started and has no manifest.
	ErrUnfinished = errors.New("unfinished backup")
	// ErrFinished means that the id belongs to a backup that cannot be replaced.
	ErrFinished = errors.New("backup already exists")
	// ErrChecksum means that the manifest does not have the expected checksum.
	ErrChecksum = errors.New("manifest checksum mismatch")
	// ErrDamaged means that stored bytes are not what was written.
	ErrDamaged = manifest.ErrDamaged
	// ErrClaimed means that another process runs the same continuous backup.
	ErrClaimed = lease.ErrClaimed
)

// Archive is the backups in one store. It is safe for concurrent use.
type Archive struct {
	store storage.Store
	keys  segment.Keyring
}

// New returns the archive in store. It does not touch the store.
func New(store storage.Store, encryption config.Encryption) (*Archive, error) {
	keys, err := segment.NewKeyring(encryption)
	if err != nil {
		return nil, err
	}
	return &Archive{store: store, keys: keys}, nil
}

// Store returns where the backups are.
func (a *Archive) Store() storage.Store { return a.store }

func (a *Archive) source(id string) segment.Source {
	return segment.Source{Folder: folder.Folder{Store: a.store, ID: id}, Keys: a.keys}
}

// Ref names a backup.
type Ref struct {
	// ID is a backup's id. Package catalog also takes [config.Latest].
	ID string `json:"backup_id"`
	// Labels are those that the latest backup must have.
	Labels map[string]string `json:"labels,omitempty"`
	// Checksum, if set, is the manifest checksum that the backup must have.
	Checksum string `json:"manifest_checksum,omitempty"`
}

// Open reads a backup's manifest. Its errors include ErrNotFound, ErrUnfinished,
// ErrChecksum, ErrDamaged and [manifest.ErrFormat].
func (a *Archive) Open(ctx context.Context, ref Ref) (*Backup, error) {
	backup, err := a.find(ctx, ref.ID, ref.Checksum)
	if errors.Is(err, ErrNotFound) {
		return nil, explainAbsence(ctx, a.source(ref.ID).Folder)
	}
	return backup, err
}

// Find is Open for a caller that expects no backup. Where there is no manifest
// it returns ErrNotFound, and makes no requests to explain why.
func (a *Archive) Find(ctx context.Context, id string) (*Backup, error) { return a.find(ctx, id, "") }

func (a *Archive) find(ctx context.Context, id, checksum string) (*Backup, error) {
	if err := config.ValidateBackupID(id); err != nil {
		return nil, err
	}
	stored, err := a.source(id).Folder.StatManifest(ctx)
	if errors.Is(err, storage.ErrNotFound) {
		return nil, ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	backup, err := a.Load(ctx, Ref{ID: id, Checksum: checksum}, stored)
	if err != nil {
		return nil, fmt.Errorf("backup %q in %s: %w", id, a.store, err)
	}
	return backup, nil
}

// Load is Open for a caller that has already looked up the stored manifest. It compares
// the checksum first, so that a manifest which was tampered with is never parsed.
func (a *Archive) Load(ctx context.Context, ref Ref, stored storage.Object) (*Backup, error) {
	data, err := a.readManifest(ctx, stored)
	if err != nil {
		return nil, err
	}
	return a.parse(ctx, ref, data)
}

func (a *Archive) readManifest(ctx context.Context, stored storage.Object) ([]byte, error) {
	switch {
	case stored.Size > manifest.MaxBytes:
		return nil, manifest.ErrTooLarge
	case stored.Archived:
		return nil, folder.Archived(manifest.Object{Key: manifest.FileName})
	}
	return storage.ReadObject(ctx, a.store, stored, manifest.MaxBytes)
}

func (a *Archive) parse(ctx context.Context, ref Ref, data []byte) (*Backup, error) {
	checksum := manifest.Checksum(data)
	if ref.Checksum != "" && !strings.EqualFold(ref.Checksum, checksum) {
		return nil, fmt.Errorf("%w: it is %s, not the expected %s. The manifest was changed, or this is another backup. Check backup_id and manifest_checksum",
			ErrChecksum, checksum, ref.Checksum)
	}
	m, err := manifest.Parse(data)
	if err == nil {
		err = readPages(ctx, a.source(ref.ID), m)
	}
	if err != nil {
		return nil, err
	}
	if later := a.source(ref.ID).Folder.ReadAcceptance(ctx, m); later != nil {
		m = m.Accepting(later.Patterns)
	}
	return &Backup{ID: ref.ID, Manifest: m, Checksum: checksum, source: a.source(ref.ID)}, nil
}

func explainAbsence(ctx context.Context, backup folder.Folder) error {
	switch contents, err := backup.Contents(ctx); {
	case folder.IsDeleted(contents):
		return fmt.Errorf("%w: %q was deleted from %s. List the backups, and choose another", ErrNotFound, backup.ID, backup.Store)
	case len(contents) > 0:
		return fmt.Errorf("%w: %q in %s has no manifest. Run its job again to resume it, or choose another backup", ErrUnfinished, backup.ID, backup.Store)
	case err != nil:
		return err
	}
	ids, _ := folder.IDs(ctx, backup.Store) // If the listing fails, the error only lacks a suggestion.
	advice := "Check the id, and the storage's path or prefix"
	if nearest, ok := config.Nearest(backup.ID, ids); ok {
		advice = fmt.Sprintf("Did you mean %q?", nearest)
	}
	return fmt.Errorf("%w: %q is not in %s. %s", ErrNotFound, backup.ID, backup.Store, advice)
}

// Claim is the right to write the manifests of a continuous backup.
type Claim = lease.Claim

// Claim takes the continuous backup id for this process, as [lease.TakeClaim] describes.
func (a *Archive) Claim(ctx context.Context, id string, lifetime time.Duration, log *slog.Logger) (context.Context, *Claim, error) {
	if err := config.ValidateBackupID(id); err != nil {
		return nil, nil, err
	}
	return lease.TakeClaim(ctx, a.store, id, lifetime, log)
}
