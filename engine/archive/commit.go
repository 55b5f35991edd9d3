package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Commit writes the manifest, which makes the backup exist. It stores a copy of
// m with the counts, times, totals and status that its queues imply. It returns
// ErrFinished if there is a manifest already, other than this job's running one,
// and ErrClaimed if another process has taken that over.
func (d *Draft) Commit(ctx context.Context, m *Manifest) (*Backup, error) {
	if d.err != nil {
		return nil, d.err
	}
	manifest := m.derive()
	manifest.FormatVersion, manifest.BackupID = FormatVersion, d.id
	manifest.CreatedAt = cmp.Or(manifest.CreatedAt, d.started.UnixMilli())
	if manifest.Status != Running {
		manifest.CompletedAt = cmp.Or(manifest.CompletedAt, time.Now().UnixMilli())
	}
	data, err := manifest.encode()
	backup := &Backup{ID: d.id, Manifest: manifest, Checksum: checksumOf(data), archive: d.archive}
	if err == nil && manifest.Status != Running {
		if err = backup.CheckStillStored(ctx); err != nil {
			err = fmt.Errorf("%w; run the job again", err)
		}
	}
	if err == nil {
		err = d.writeManifest(ctx, data, manifest)
	}
	if err != nil {
		return nil, fmt.Errorf("write the manifest of %q: %w", d.id, err)
	}
	return backup, nil
}

// CheckStillStored guards against a prune that took a resumed job for abandoned.
func (b *Backup) CheckStillStored(ctx context.Context) error {
	err := b.checkStored(ctx)
	if damage, ok := errors.AsType[*Damage](err); ok {
		return fmt.Errorf("%q %s, so something else has changed it", damage.Key, damage.Problem)
	}
	return err
}

func (d *Draft) writeManifest(ctx context.Context, data []byte, m *Manifest) (err error) {
	key := fullKey(d.id, manifestName)
	if err := d.options.Claim.check(ctx); err != nil {
		return err
	}
	if d.isAsLeft(ctx, key) {
		err = storage.PutBytes(ctx, d.archive.store, key, data)
	} else {
		err = d.createManifest(ctx, key, data, m.Fingerprint)
	}
	if d.runningHead = nil; err == nil && m.Status == Running {
		d.runningHead = headOf(data, *m)
	}
	return err
}

// headOf returns enough of m's encoding to cover the fields before its long lists.
// It returns nil if it cannot tell how much that is.
func headOf(data []byte, m Manifest) []byte {
	m.Warnings, m.UnreadVhosts, m.Lacks, m.Queues = nil, nil, nil, nil
	withoutLists, err := m.encode()
	if err != nil {
		return nil
	}
	return bytes.Clone(data[:min(len(data), len(withoutLists))])
}

// isAsLeft spares a continuous backup the reading of its whole manifest before
// each rewrite: the status and the fingerprint come first.
func (d *Draft) isAsLeft(ctx context.Context, key string) bool {
	if d.runningHead == nil {
		return false
	}
	body, err := d.archive.store.Open(ctx, key)
	if err != nil {
		return false
	}
	defer func() { _ = body.Close() }()
	head := make([]byte, len(d.runningHead))
	_, err = io.ReadFull(body, head)
	return err == nil && bytes.Equal(head, d.runningHead)
}

func (d *Draft) createManifest(ctx context.Context, key string, data []byte, fingerprint string) error {
	store := d.archive.store
	if err := storage.CreateBytes(ctx, store, key, data); !errors.Is(err, storage.ErrExists) {
		return err
	}
	stored, err := storage.ReadAll(ctx, store, key, maxManifestBytes)
	if err != nil || bytes.Equal(stored, data) { // Equal: the answer to a first attempt was lost.
		return err
	}
	if old, err := parseManifest(stored); err != nil || old.Status != Running || old.Fingerprint != fingerprint {
		return fmt.Errorf("%w in %s, and is never replaced; choose another backup_id", ErrFinished, store)
	}
	return storage.PutBytes(ctx, store, key, data)
}
