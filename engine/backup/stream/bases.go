package stream

import (
	"context"
	"errors"
	"log/slog"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// EarlierBackups are the finished backups of the job's series.
type EarlierBackups interface {
	// Newest returns the stream's entry in the newest backup that has any of its messages, or nil.
	Newest(ctx context.Context, vhost, name string) (*archive.StoredQueue, error)
}

// Bases opens the backups that an incremental job reuses, each once. A job
// that is not incremental has a nil *Bases. It is safe for concurrent use.
type Bases struct {
	backups *archive.Archive
	earlier EarlierBackups
	log     *slog.Logger

	mu     sync.Mutex
	opened map[baseKey]openedBase
}

type baseKey struct {
	id     string
	marked bool
}

type openedBase struct {
	base *archive.Base
	err  error
}

// NewBases makes no request. The caller calls Release once the job's last manifest is written, or never will be.
func NewBases(backups *archive.Archive, earlier EarlierBackups, log *slog.Logger) *Bases {
	return &Bases{backups: backups, earlier: earlier, log: log, opened: map[baseKey]openedBase{}}
}

// open returns a backup, marked as in use if references will be taken.
func (b *Bases) open(ctx context.Context, id string, marked bool) (*archive.Base, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	key := baseKey{id, marked}
	opened, found := b.opened[key]
	switch {
	case found:
	case marked:
		opened.base, opened.err = b.backups.MarkBase(ctx, id, b.log)
	default:
		opened.base, opened.err = b.backups.ReadBase(ctx, id)
	}
	b.opened[key] = opened
	return opened.base, opened.err
}

// Release lets a prune delete the backups again.
func (b *Bases) Release(ctx context.Context) {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, opened := range b.opened {
		if opened.err == nil {
			opened.base.Release(ctx)
		}
	}
	clear(b.opened)
}

// Renew reports whether this run may keep the references in an entry of its checkpoint. They have
// had no protection since the earlier run ended, so it marks their base and checks them again.
func (b *Bases) Renew(ctx context.Context, entry manifest.Queue, log *slog.Logger) bool {
	var references []manifest.Segment
	for _, s := range entry.Segments {
		if s.StoredIn != "" {
			references = append(references, s)
		}
	}
	if len(references) == 0 {
		return true
	}
	err := errors.New("backup.incremental is no longer set")
	if b != nil {
		err = b.renew(ctx, entry.Stream.Base.BackupID, references)
	}
	if err != nil {
		log.InfoContext(ctx, "the interrupted run's references to earlier backups cannot be kept, so the stream's backup begins again", "cause", err)
	}
	return err == nil
}

func (b *Bases) renew(ctx context.Context, id string, references []manifest.Segment) error {
	base, err := b.open(ctx, id, true)
	if err != nil {
		return err
	}
	if err := base.Check(references); err != nil {
		return err
	}
	copies, err := base.NeedsCopies(ctx, references)
	if copies {
		return errors.New("storage now locks objects, or deletes them at a set time")
	}
	return err
}
