package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"time"

	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
)

// maxDefinitionsBytes bounds a document, which is held in memory.
const maxDefinitionsBytes = 256 << 20

// ErrNoDefinitions means that a backup was taken without its topology.
var ErrNoDefinitions = errors.New("it was taken without definitions")

// PutDefinitions stores the broker's definitions, for [Manifest.Definitions].
func (d *Draft) PutDefinitions(ctx context.Context, document []byte) (*Object, error) {
	if d.err != nil {
		return nil, d.err
	}
	if len(document) > maxDefinitionsBytes {
		return nil, fmt.Errorf("the definitions are larger than the limit of %d MiB; back up fewer vhosts at a time", maxDefinitionsBytes>>20)
	}
	stem := fullKey(d.id, definitionsFolder+"definitions")
	object, err := putDocument(ctx, d.archive.store, stem, &d.definitionsTaken, ".json", document, d.archive.keys.recipients)
	if err != nil {
		return nil, fmt.Errorf("store the definitions: %w", err)
	}
	object.Key = relativeKey(d.id, object.Key)
	return object, nil
}

// PutRollback saves a snapshot of the target's definitions, in localDir if one
// is given and otherwise beside the backup's own, and returns where it is. It
// is encrypted if the archive has a key of either kind.
func (b *Backup) PutRollback(ctx context.Context, document []byte, localDir string) (string, error) {
	store, folder := b.archive.store, fullKey(b.ID, definitionsFolder)
	if localDir != "" {
		local, err := filesystem.New(localDir)
		if err != nil {
			return "", fmt.Errorf("use rollback_path: %w", err)
		}
		store, folder = local, ""
	}
	stem := folder + rollbackStem + time.Now().UTC().Format("20060102T150405Z")
	object, err := putDocument(ctx, store, stem, new(int), "", document, b.archive.keys.snapshotAudience())
	if err != nil {
		return "", fmt.Errorf("save the rollback snapshot: %w; set rollback_path to a writable local directory", err)
	}
	return strings.TrimSuffix(filepath.ToSlash(store.String()), "/") + "/" + object.Key, nil
}

// putDocument creates stem+extension, or else the first free of stem-2+extension,
// stem-3+extension and so on. It counts the names that are taken, and passes over those.
func putDocument(ctx context.Context, store storage.Store, stem string, taken *int, extension string, document []byte, to audience) (*Object, error) {
	data, err := pack(document, to)
	if err != nil {
		return nil, err
	}
	extension += zstdExtension + to.extension()
	key := stem + extension
	for err = storage.ErrExists; errors.Is(err, storage.ErrExists); *taken++ {
		if *taken > 0 {
			key = fmt.Sprintf("%s-%d%s", stem, *taken+1, extension)
		}
		err = storage.CreateBytes(ctx, store, key, data)
	}
	if err != nil {
		return nil, err
	}
	return &Object{
		Key:               key,
		SizeBytes:         int64(len(data)),
		Checksum:          checksumOf(data),
		UncompressedBytes: int64(len(document)),
		EncryptedTo:       to.tails(),
	}, nil
}

func pack(document []byte, to audience) ([]byte, error) {
	encoder, err := newZstdEncoder(zstd.SpeedDefault)
	if err != nil {
		return nil, err
	}
	var data bytes.Buffer
	out, err := to.encrypt(&data)
	if err != nil {
		return nil, err
	}
	_, err = out.Write(encoder.EncodeAll(document, nil))
	err = errors.Join(err, out.Close())
	return data.Bytes(), err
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
	err := b.decode(ctx, *object, func(stored io.Reader) error {
		return b.archive.keys.unpackDocument(*object, stored, &document)
	})
	if err != nil {
		return nil, b.failure(err)
	}
	return document.Bytes(), nil
}

func (k keyring) unpackDocument(object Object, stored io.Reader, dst io.Writer) error {
	if object.UncompressedBytes > maxDefinitionsBytes {
		return object.damage(Malformed, "is said to be larger than the limit of %d MiB", maxDefinitionsBytes>>20)
	}
	plain, done, err := k.unpack(object, stored)
	if err != nil {
		return err
	}
	defer done()
	size, err := io.Copy(dst, io.LimitReader(plain, object.UncompressedBytes+1))
	switch {
	case err != nil:
		return object.damage(Malformed, "cannot be unpacked: %v", err)
	case size != object.UncompressedBytes:
		return object.damage(Malformed, "does not inflate to its stated size of %d bytes", object.UncompressedBytes)
	}
	return nil
}
