package archive

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// A restore and a deletion each write a mark, and only then look for the
// other's. So of two that race, at least one sees the other. The deletion gives
// way, and the restore waits to learn whether it did.

const (
	// marksFolder lies outside every backup, so that no copy of one has its marks.
	marksFolder = ".in-use/"
	// markRenewal leaves room for several renewals to fail within a restore's lifetime.
	markRenewal = 2 * time.Minute
	markPoll    = 200 * time.Millisecond
	// cleanupTimeout is short enough for an interrupted job to stop promptly.
	cleanupTimeout = 3 * time.Second
)

// markKind is who writes a mark.
type markKind struct {
	prefix string
	// lifetime is how long the mark of a process that was killed stays in force.
	lifetime time.Duration
}

var (
	restoreMark = markKind{prefix: "restore-", lifetime: 10 * time.Minute}
	// A deletion needs its mark only until the manifest is gone.
	deleteMark = markKind{prefix: "delete-", lifetime: time.Minute}
)

func (k markKind) newKey(id string) string { return marksFolder + id + "/" + k.prefix + rand.Text() }

// inForce reports whether mark is of this kind, and neither withdrawn nor lapsed.
func (k markKind) inForce(mark storage.Object, now time.Time) bool {
	return strings.HasPrefix(path.Base(mark.Key), k.prefix) && mark.Size > 0 && now.Sub(mark.Modified) < k.lifetime
}

func markedID(mark storage.Object) string { return path.Base(path.Dir(mark.Key)) }

func (a *Archive) putMark(ctx context.Context, key string) error {
	return storage.PutBytes(ctx, a.store, key, []byte(time.Now().UTC().Format(time.RFC3339)+"\n"))
}

// withdraw deletes a mark or a claim or, where storage forbids that, empties it.
// One that stays lapses by itself.
func (a *Archive) withdraw(ctx context.Context, key string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
	defer cancel()
	if a.store.Delete(ctx, key) != nil {
		_ = storage.PutBytes(ctx, a.store, key, nil)
	}
}

// findMark returns a backup's newest mark of that kind that is in force, or nil.
// It takes the time from the caller's own mark, if that is stored, so that the
// clocks of machines need not agree.
func (a *Archive) findMark(ctx context.Context, id string, kind markKind, ownKey string) (*storage.Object, error) {
	now := time.Now()
	var marks []storage.Object
	for mark, err := range a.store.List(ctx, marksFolder+id+"/") {
		if err != nil {
			return nil, fmt.Errorf("check whether backup %q is in use: %w", id, err)
		}
		if marks = append(marks, mark); mark.Key == ownKey {
			now = mark.Modified
		}
	}
	var newest *storage.Object
	for _, mark := range marks {
		if kind.inForce(mark, now) && (newest == nil || mark.Modified.After(newest.Modified)) {
			newest = &mark
		}
	}
	return newest, nil
}

// checkUnused returns a [*ProtectedError] if a restore has marked the backup.
func (a *Archive) checkUnused(ctx context.Context, id, ownKey string) error {
	mark, err := a.findMark(ctx, id, restoreMark, ownKey)
	if mark == nil {
		return err
	}
	return &ProtectedError{ID: id, Reason: reason.InUse.Because(
		"a restore is using it. Try again when the restore has ended; if the restore was killed, its mark %q lapses at %s",
		mark.Key, mark.Modified.Add(restoreMark.lifetime).UTC().Format(time.RFC3339))}
}

// MarkInUse keeps every deletion away from the backup until release is called.
// It returns ErrNotFound if a deletion came first. Storage that cannot be
// written is no error: the backup is then used without a mark.
func (b *Backup) MarkInUse(ctx context.Context, log *slog.Logger) (release func(), err error) {
	a, key := b.archive, restoreMark.newKey(b.ID)
	if err := a.putMark(ctx, key); err != nil {
		level := slog.LevelWarn
		if errors.Is(err, storage.ErrDenied) {
			level = slog.LevelInfo // Restoring from read-only storage is ordinary.
		}
		log.Log(ctx, level, "the backup cannot be marked as in use, so a prune could delete it during the restore", "cause", err)
		return func() {}, context.Cause(ctx)
	}
	if err := a.awaitDeletions(ctx, b.ID, key, log); err != nil {
		a.withdraw(ctx, key)
		return nil, err
	}

	ctx, stop := context.WithCancel(context.WithoutCancel(ctx))
	lastKey := make(chan string)
	go func() { lastKey <- a.renewMark(ctx, b.ID, key, log) }()
	return func() { stop(); a.withdraw(ctx, <-lastKey) }, nil
}

// awaitDeletions returns nil if the backup is still stored once every deletion
// that may have missed the mark at ownKey has ended.
func (a *Archive) awaitDeletions(ctx context.Context, id, ownKey string, log *slog.Logger) error {
	for waited, deadline := false, time.Now().Add(deleteMark.lifetime); ; waited = true {
		deletion, err := a.findMark(ctx, id, deleteMark, ownKey)
		if err != nil {
			return err
		}
		switch _, err := a.store.Stat(ctx, fullKey(id, manifestName)); {
		case errors.Is(err, storage.ErrNotFound):
			return fmt.Errorf("%w: %q has just been deleted from %s. List the backups, and choose another", ErrNotFound, id, a.store)
		case err != nil || deletion == nil || time.Now().After(deadline):
			return err
		case !waited:
			log.InfoContext(ctx, "waiting for a prune that has begun on this backup", "backup_id", id)
		}
		if err := wait.For(ctx, markPoll); err != nil {
			return err
		}
	}
}

// renewMark keeps a restore's mark in force until ctx ends, and returns its last key.
func (a *Archive) renewMark(ctx context.Context, id, key string, log *slog.Logger) string {
	for wait.For(ctx, markRenewal) == nil {
		err := a.putMark(ctx, key)
		if errors.Is(err, storage.ErrLocked) || errors.Is(err, storage.ErrDenied) {
			key = restoreMark.newKey(id) // Some storage takes new objects, and replaces none.
			err = a.putMark(ctx, key)
		}
		if err != nil && ctx.Err() == nil {
			log.WarnContext(ctx, "the backup's in-use mark could not be renewed; trying again later", "cause", err)
		}
	}
	return key
}

// sweepMarks removes what killed processes and locks have left of the marks of
// deleted backups. It is housekeeping: no deletion should fail because it did.
func (a *Archive) sweepMarks(ctx context.Context) {
	for mark, err := range a.store.List(ctx, marksFolder) {
		if err != nil || restoreMark.inForce(mark, time.Now()) {
			continue
		}
		if _, err := a.store.Stat(ctx, fullKey(markedID(mark), manifestName)); errors.Is(err, storage.ErrNotFound) {
			_ = a.store.Delete(ctx, mark.Key)
		}
	}
}
