package lease

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// marksFolder lies outside every backup, so that a copy of a backup has no marks.
	marksFolder = ".in-use/"
	// markRenewal lets several renewals fail before a restore's mark expires.
	markRenewal = 2 * time.Minute
)

// Kind says who writes a mark.
type Kind struct {
	prefix string
	// Lifetime is how long a mark stays in force after its last renewal.
	Lifetime time.Duration
}

// The kinds of mark. A copy writes a Restore mark, which every release respects.
// A deletion needs its mark only until the manifest is gone.
var (
	Restore  = Kind{prefix: "restore-", Lifetime: 10 * time.Minute}
	Deletion = Kind{prefix: "delete-", Lifetime: time.Minute}
)

// inForce reports whether mark is of this kind, and neither withdrawn nor expired.
func (k Kind) inForce(mark storage.Object, now time.Time) bool {
	return strings.HasPrefix(path.Base(mark.Key), k.prefix) && mark.Size > 0 && now.Sub(mark.Modified) < k.Lifetime
}

// Mark shows that a restore or a deletion is working on a backup. Each writes its
// mark before it looks for the other's, so of two that race, at least one sees the
// other. The deletion then stops, and the restore waits to learn whether it did.
type Mark struct {
	backup  folder.Folder
	kind    Kind
	key     string
	renewer renewer
}

// NewMark returns a mark that is not yet stored.
func NewMark(backup folder.Folder, kind Kind) *Mark {
	return &Mark{backup: backup, kind: kind, key: newMarkKey(backup.ID, kind)}
}

func newMarkKey(id string, kind Kind) string {
	return marksFolder + id + "/" + kind.prefix + rand.Text()
}

// Put stores the mark.
func (m *Mark) Put(ctx context.Context) error {
	return storage.PutBytes(ctx, m.backup.Store, m.key, []byte(time.Now().UTC().Format(time.RFC3339)+"\n"))
}

// KeepRenewing keeps the mark in force until Release.
func (m *Mark) KeepRenewing(ctx context.Context, log *slog.Logger) {
	m.renewer.start(ctx, markRenewal, log, func(ctx context.Context) error {
		err := m.Put(ctx)
		if errors.Is(err, storage.ErrLocked) || errors.Is(err, storage.ErrDenied) {
			m.key = newMarkKey(m.backup.ID, m.kind) // Some storage accepts new objects, but replaces none.
			err = m.Put(ctx)
		}
		return err
	})
}

// Release withdraws the mark.
func (m *Mark) Release(ctx context.Context) {
	m.renewer.stop()
	withdraw(ctx, m.backup.Store, m.key)
}

// Stat describes the mark, and so shows how storage treats a new object. It must not overlap a renewal.
func (m *Mark) Stat(ctx context.Context) (storage.Object, error) {
	return m.backup.Store.Stat(ctx, m.key)
}

// IsIn reports whether store shows the mark. Its key is random, so only the storage that holds it does.
func (m *Mark) IsIn(ctx context.Context, store storage.Store) (bool, error) {
	_, err := store.Stat(ctx, m.key)
	if errors.Is(err, storage.ErrNotFound) {
		return false, nil
	}
	return err == nil, err
}

// FindOther returns the backup's newest mark of that kind that is in force, or nil. If m
// is stored, its time in storage is taken as the present, so that clocks need not agree.
func (m *Mark) FindOther(ctx context.Context, kind Kind) (*storage.Object, error) {
	now := time.Now()
	var marks []storage.Object
	for mark, err := range m.backup.Store.List(ctx, marksFolder+m.backup.ID+"/") {
		if err != nil {
			return nil, fmt.Errorf("check whether backup %q is in use: %w", m.backup.ID, err)
		}
		if marks = append(marks, mark); mark.Key == m.key {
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

// RemoveStaleMarks removes the marks of deleted backups, which killed processes and
// object locks leave behind. It ignores errors, because a stale mark does no harm.
func RemoveStaleMarks(ctx context.Context, store storage.Store) {
	for mark, err := range store.List(ctx, marksFolder) {
		if err != nil || Restore.inForce(mark, time.Now()) {
			continue
		}
		backup := folder.Folder{Store: store, ID: path.Base(path.Dir(mark.Key))}
		if _, err := backup.StatManifest(ctx); errors.Is(err, storage.ErrNotFound) {
			_ = store.Delete(ctx, mark.Key)
		}
	}
}
