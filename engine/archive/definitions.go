package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// ErrNoDefinitions means that a backup was taken without its topology.
var ErrNoDefinitions = errors.New("it was taken without definitions")

// PutDefinitions stores the broker's definitions, for [manifest.Manifest.Definitions].
func (d *Draft) PutDefinitions(ctx context.Context, document []byte) (*manifest.Object, error) {
	if err := d.writers.Err(); err != nil {
		return nil, err
	}
	if len(document) > segment.MaxDocumentBytes {
		return nil, fmt.Errorf("the definitions are larger than the limit of %d MiB. Back up fewer vhosts in each job", segment.MaxDocumentBytes>>20)
	}
	backup, recipients := d.source.Folder, d.source.Keys.Recipients
	data, extensions, err := segment.PackDocument(document, recipients)
	var name string
	if err == nil {
		name, err = createNumbered(ctx, backup.Store, backup.Key(manifest.DefinitionsFolder), "definitions", ".json"+extensions, data, &d.definitionsTaken)
	}
	if err != nil {
		return nil, fmt.Errorf("store the definitions: %w", err)
	}
	return &manifest.Object{
		Key:               manifest.DefinitionsFolder + name,
		SizeBytes:         int64(len(data)),
		Checksum:          manifest.Checksum(data),
		UncompressedBytes: int64(len(document)),
		EncryptedTo:       recipients.Suffixes(),
	}, nil
}

// Definitions returns the backup's definitions, verified, or ErrNoDefinitions.
func (b *Backup) Definitions(ctx context.Context) ([]byte, error) {
	object := b.Manifest.Definitions
	if object == nil {
		return nil, cmp.Or(b.canRead(), b.failure(ErrNoDefinitions))
	}
	if err := b.canRead(*object); err != nil {
		return nil, err
	}
	var document bytes.Buffer
	if err := b.source.ReadDocument(ctx, *object, &document); err != nil {
		return nil, b.failure(err)
	}
	return document.Bytes(), nil
}

// RollbackFolder is where a rollback snapshot goes in the backup's own store.
func (b *Backup) RollbackFolder() string { return b.source.Folder.Key(manifest.DefinitionsFolder) }

// SaveRollback is [SavePlainRollback] with compression, and with encryption if the
// archive has a key of either kind.
func (b *Backup) SaveRollback(ctx context.Context, store storage.Store, folder string, snapshot []byte) (string, error) {
	data, extensions, err := segment.PackDocument(snapshot, b.source.Keys.ForRollback())
	if err != nil {
		return "", fmt.Errorf("pack the rollback snapshot: %w", err)
	}
	return saveRollback(ctx, store, folder, extensions, data)
}

// SavePlainRollback saves a snapshot of the target's definitions as a .json file, and
// returns where it is. The folder is "" or ends in a slash.
func SavePlainRollback(ctx context.Context, store storage.Store, folder string, snapshot []byte) (string, error) {
	return saveRollback(ctx, store, folder, ".json", snapshot)
}

func saveRollback(ctx context.Context, store storage.Store, folder, extensions string, data []byte) (string, error) {
	stem := manifest.RollbackPrefix + time.Now().UTC().Format("20060102T150405Z")
	name, err := createNumbered(ctx, store, folder, stem, extensions, data, new(int))
	if err != nil {
		return "", fmt.Errorf("could not save the rollback snapshot: %w. Set rollback_path to a writable local directory", err)
	}
	return strings.TrimSuffix(filepath.ToSlash(store.String()), "/") + "/" + folder + name, nil
}

// createNumbered stores data under the first free name of stem, stem-2, stem-3 and so on,
// with the extensions. It skips as many names as taken says, and counts those that it tries.
func createNumbered(ctx context.Context, store storage.Store, folder, stem, extensions string, data []byte, taken *int) (name string, err error) {
	name = stem + extensions
	for err = storage.ErrExists; errors.Is(err, storage.ErrExists); *taken++ {
		if *taken > 0 {
			name = fmt.Sprintf("%s-%d%s", stem, *taken+1, extensions)
		}
		err = storage.CreateBytes(ctx, store, folder+name, data)
	}
	return name, err
}
