// Package transfer copies a finished backup to another store. It moves the stored
// bytes as they are, so it needs no private key. A copy refers to no other backup.
package transfer

import (
	"context"
	"errors"
	"fmt"
	"log/slog"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// The refusals of a copy.
var (
	// ErrRunning means that the source is a continuous backup that is still being written.
	ErrRunning = errors.New("the backup is still running")
	// ErrSameStorage means that the source and the destination are one place.
	ErrSameStorage = errors.New("the destination is the same storage as the source")
	// ErrTaken means that the destination has something else under the backup's id.
	ErrTaken = errors.New("the id is taken in the destination")
)

// Result describes a copy that is whole.
type Result struct {
	BackupID string `json:"backup_id"`
	// ManifestChecksum is the copy's. It differs from SourceChecksum if the source refers to earlier backups.
	ManifestChecksum string          `json:"manifest_checksum"`
	SourceChecksum   string          `json:"source_manifest_checksum"`
	Status           manifest.Status `json:"status"`
	From             string          `json:"from"`
	To               string          `json:"to"`
	// AlreadyThere means that the destination had this manifest before the run.
	AlreadyThere bool `json:"already_there"`
	// Each object that the manifest names is in one of these four. Copied were absent, Replaced
	// were wrong, and Skipped matched their checksums. Archived have the right size, but
	// could not be read. They occur only in a copy that was AlreadyThere.
	Copied   Amount `json:"copied"`
	Replaced Amount `json:"replaced"`
	Skipped  Amount `json:"skipped"`
	Archived Amount `json:"archived"`
	// LeftBehind are the last good copies, in the source, of the queues that the backup falls short of. The destination has none as new.
	LeftBehind manifest.LastGoodCopies `json:"good_copies_left_behind,omitempty"`
}

// Amount counts objects and their stored bytes.
type Amount struct {
	Objects int   `json:"objects"`
	Bytes   int64 `json:"bytes"`
}

func amountOf(objects []manifest.Object) Amount {
	amount := Amount{Objects: len(objects)}
	for _, object := range objects {
		amount.Bytes += object.SizeBytes
	}
	return amount
}

// Copy stores backup in another store under the same id. Calling it again resumes an
// interrupted copy, and checks and repairs a finished one. Large objects wait in spoolDir
// while they are verified. Its errors include the refusals above and [archive.ErrDamaged].
func Copy(ctx context.Context, backup *archive.Backup, to storage.Store, spoolDir string, log *slog.Logger) (*Result, error) {
	result, err := copyBackup(ctx, backup, to, spoolDir, log)
	if err != nil {
		return nil, fmt.Errorf("could not copy backup %q to %s: %w", backup.ID, to, err)
	}
	return result, nil
}

func copyBackup(ctx context.Context, backup *archive.Backup, to storage.Store, spoolDir string, log *slog.Logger) (*Result, error) {
	if err := checkCopyable(backup.Manifest); err != nil {
		return nil, err
	}
	release, err := backup.MarkInUse(ctx, log)
	if err != nil {
		return nil, err
	}
	defer release()

	from := sourceOf(backup)
	target := destination{folder: folder.Folder{Store: to, ID: backup.ID}}
	if target.manifest, err = manifestOfCopy(ctx, backup); err != nil {
		return nil, err
	}
	found, err := target.inspect(ctx, from.folder.Store, target.manifest.objects, log)
	if err != nil {
		return nil, err
	}
	if err := from.check(ctx, found.needed()); err != nil {
		return nil, err
	}
	if err := newSender(from, target, spool.New(spoolDir, to)).sendAll(ctx, found, log); err != nil {
		return nil, err
	}
	if err := target.commit(ctx, target.manifest.objects); err != nil {
		return nil, err
	}
	if later := from.folder.ReadAcceptance(ctx, backup.Manifest); later != nil {
		if err := target.folder.PutAcceptance(ctx, *later); err != nil {
			return nil, destinationFailure(err)
		}
	}
	return &Result{
		BackupID: backup.ID, ManifestChecksum: target.manifest.Checksum, SourceChecksum: backup.Checksum, Status: backup.Manifest.Status,
		From: from.folder.Store.String(), To: to.String(), AlreadyThere: found.finished,
		Copied: amountOf(found.absent), Replaced: amountOf(found.wrong), Skipped: amountOf(found.right), Archived: amountOf(found.archived),
		LeftBehind: goodCopiesLeftBehind(ctx, backup, to),
	}, nil
}

func checkCopyable(m *manifest.Manifest) error {
	switch {
	case m.FromOriginalTool():
		return fmt.Errorf("%w: the original rabbitmq-backup wrote the backup, so its files cannot be verified. "+
			"Copy its folder with another tool, or take a new backup", manifest.ErrFormat)
	case m.Status == manifest.Running && m.IsOnlyCopy():
		return fmt.Errorf("%w, because its drain has not ended. Run its job to the end first", ErrRunning)
	case m.Status == manifest.Running:
		return fmt.Errorf("%w, so its manifest will change. Copy a finished cycle, or stop its job first. "+
			"If the job was killed, start it again and then stop it", ErrRunning)
	}
	if damage := m.Contradictions(); len(damage) > 0 {
		return sourceFailure(&damage[0])
	}
	return nil
}

// sourceFailure and destinationFailure name the end that failed, because two
// services may have buckets of the same name. They return nil if err is nil.
func sourceFailure(err error) error      { return failureIn("source", err) }
func destinationFailure(err error) error { return failureIn("destination", err) }

func failureIn(end string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("in the %s: %w", end, err)
}
