package archive

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// deletionPoll is how often a restore looks whether a deletion has ended.
const deletionPoll = 200 * time.Millisecond

// Backup is a stored backup. It is safe for concurrent use.
type Backup struct {
	// ID is the backup's folder. It differs from the manifest's in a copy made
	// under another name.
	ID       string             `json:"backup_id"`
	Manifest *manifest.Manifest `json:"manifest"`
	// Checksum is that of the manifest's stored bytes, and so covers the whole backup.
	Checksum string `json:"manifest_checksum"`
	// Caveat, if set, says why the latest backup may be older than expected.
	Caveat string `json:"-"`

	source segment.Source
	// openSplit is set only by [Backup.Compose].
	openSplit SplitOpener
}

// Folder returns where the backup is stored.
func (b *Backup) Folder() folder.Folder { return b.source.Folder }

// Restorable returns why no restore can use the backup, as far as its manifest and
// the keys can tell: [manifest.ErrFormat], [segment.ErrKey] or ErrDamaged.
func (b *Backup) Restorable() error {
	if err := b.canRead(b.Manifest.Objects()...); err != nil {
		return err
	}
	if damage := b.Manifest.Contradictions(); len(damage) > 0 {
		return b.failure(&damage[0])
	}
	return nil
}

func (b *Backup) canRead(objects ...manifest.Object) error {
	if b.Manifest.FromOriginalTool() {
		return b.failure(fmt.Errorf("%w: the original rabbitmq-backup wrote it, and the layout of that tool's RBAK segments "+
			"is not published. Restore or validate the backup with that tool, or take a new backup", manifest.ErrFormat))
	}
	return b.failure(b.source.Keys.CanDecrypt(objects...))
}

// OpenSegment returns a reader of a verified segment, as [segment.Source.Open] describes.
func (b *Backup) OpenSegment(ctx context.Context, stored manifest.Segment, spoolDir string) (*segment.Reader, error) {
	if b.openSplit != nil && isSplit(stored.Object) {
		return b.openSplit(ctx, stored)
	}
	if err := b.canRead(stored.Object); err != nil {
		return nil, err
	}
	reader, err := b.source.Open(ctx, stored, spoolDir)
	return reader, b.failure(err)
}

// MarkInUse prevents the backup's deletion until release is called. It returns
// ErrNotFound if a deletion came first. Storage that cannot be written is no
// error: the backup is then used without a mark.
func (b *Backup) MarkInUse(ctx context.Context, log *slog.Logger) (release func(), err error) {
	mark := lease.NewMark(b.source.Folder, lease.Restore)
	if err := mark.Put(ctx); err != nil {
		level := slog.LevelWarn
		if errors.Is(err, storage.ErrDenied) {
			level = slog.LevelInfo // Restoring from read-only storage is ordinary.
		}
		log.Log(ctx, level, "the backup cannot be marked as in use, so a prune could delete it. Do not prune until this job has ended", "cause", err)
		return func() {}, context.Cause(ctx)
	}
	if err := awaitDeletions(ctx, b.source.Folder, mark, log); err != nil {
		mark.Release(ctx)
		return nil, err
	}
	mark.KeepRenewing(ctx, log)
	return func() { mark.Release(ctx) }, nil
}

// awaitDeletions returns nil if the backup is still stored once every deletion
// that may not have seen mark has ended.
func awaitDeletions(ctx context.Context, backup folder.Folder, mark *lease.Mark, log *slog.Logger) error {
	logWait := sync.OnceFunc(func() {
		log.InfoContext(ctx, "waiting for a prune that has begun on this backup", "backup_id", backup.ID)
	})
	_, err := wait.Until(ctx, lease.Deletion.Lifetime, deletionPoll, func() (bool, error) {
		deletion, err := mark.FindOther(ctx, lease.Deletion)
		if err != nil {
			return false, err
		}
		if _, err = backup.StatManifest(ctx); errors.Is(err, storage.ErrNotFound) {
			err = fmt.Errorf("%w: %q has just been deleted from %s. List the backups, and choose another", ErrNotFound, backup.ID, backup.Store)
		}
		if err == nil && deletion != nil {
			logWait()
		}
		return deletion == nil, err
	})
	return err
}

// failure names the backup in err, unless err is nil.
func (b *Backup) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("backup %q: %w", b.ID, err)
}
