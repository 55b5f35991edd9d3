package transfer

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// source is the backup that is copied.
type source struct {
	folder folder.Folder
	// objects says by its key where each of the copy's objects is read from, which may be an earlier backup's folder.
	objects map[string]manifest.Object
}

func sourceOf(backup *archive.Backup) source {
	s := source{folder: backup.Folder(), objects: map[string]manifest.Object{}}
	for _, object := range backup.Manifest.Objects() {
		s.objects[object.Key] = object
	}
	return s
}

// check looks for the originals of the copy's objects. A listing finds most damage before anything is written.
func (s source) check(ctx context.Context, copies []manifest.Object) error {
	originals := make([]manifest.Object, len(copies))
	for i, object := range copies {
		originals[i] = s.objects[object.Key]
	}
	damage, err := s.folder.Check(ctx, originals)
	if len(damage) > 0 {
		err = &damage[0]
	}
	return sourceFailure(err)
}

// storedManifest is the manifest as the destination stores it.
type storedManifest struct {
	manifest.Object

	data []byte
	// objects are those that it names.
	objects []manifest.Object
	// rewritten means that it differs from the source's.
	rewritten bool
}

// manifestOfCopy returns the source's own bytes, unless they refer to other backups. Encoding
// a manifest again changes its checksum, and drops the fields that a newer release has added.
func manifestOfCopy(ctx context.Context, backup *archive.Backup) (copied storedManifest, err error) {
	m := backup.Manifest
	if copied.data, err = readManifest(ctx, backup); err != nil {
		return copied, sourceFailure(err)
	}
	if copied.rewritten = m.Referred().Segments > 0; copied.rewritten {
		stored, parseErr := manifest.Parse(copied.data)
		if parseErr != nil {
			return copied, sourceFailure(parseErr)
		}
		m = m.SelfContained()
		// An opened manifest also shows what was accepted later, and the copy's must be the same each time.
		for i := range m.Queues {
			m.Queues[i].Accepted = stored.Queues[i].Accepted
		}
		copied.data, err = m.Encode()
	}
	copied.Object = manifest.Object{Key: manifest.FileName, SizeBytes: int64(len(copied.data)), Checksum: manifest.Checksum(copied.data)}
	copied.objects = m.Objects()
	return copied, sourceFailure(err)
}

func readManifest(ctx context.Context, backup *archive.Backup) ([]byte, error) {
	data, err := storage.ReadAll(ctx, backup.Folder().Store, backup.Folder().Key(manifest.FileName), manifest.MaxBytes)
	if err == nil && manifest.Checksum(data) != backup.Checksum {
		err = fmt.Errorf("%w: the manifest was replaced while the copy was starting. Check the backup, and copy it again", archive.ErrChecksum)
	}
	return data, err
}
