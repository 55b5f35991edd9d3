package archive

import (
	"cmp"
	"context"
	"errors"

	"golang.org/x/sync/errgroup"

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
	// ErrChecksum means that the manifest is not the one that was pinned.
	ErrChecksum = errors.New("manifest checksum mismatch")
	// ErrDamaged means that stored bytes are not what was written.
	ErrDamaged = errors.New("damaged backup")
	// ErrFormat means that the backup is in a format this version cannot read.
	ErrFormat = errors.New("unsupported backup format")
	// ErrKey means that the backup is encrypted to a key that was not given.
	ErrKey = errors.New("cannot decrypt")
	// ErrProtected means that a rule of retention forbids a deletion.
	ErrProtected = errors.New("protected backup")
)

// requestsAtOnce hides the latency of storage when reading many small things.
const requestsAtOnce = 32

// Archive is the backups in one store. It is safe for concurrent use.
type Archive struct {
	store storage.Store
	keys  keyring
}

// New returns the archive in store. It does not touch the store.
func New(store storage.Store, encryption config.Encryption) (*Archive, error) {
	keys, err := newKeyring(encryption)
	if err != nil {
		return nil, err
	}
	return &Archive{store: store, keys: keys}, nil
}

// inParallel calls do for each item, at most limit at once, until one fails.
func inParallel[T any](ctx context.Context, limit int, items []T, do func(context.Context, int, T) error) error {
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(limit)
	for i, item := range items {
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error { return do(groupCtx, i, item) })
	}
	return cmp.Or(group.Wait(), ctx.Err())
}
