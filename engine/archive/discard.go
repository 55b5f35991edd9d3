package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
)

// Discard deletes the segments that an abandoned read has written. Those that it refers to stay.
func (d *Draft) Discard(ctx context.Context, segments []manifest.Segment) error {
	var keys []string
	for _, s := range segments {
		if s.StoredIn == "" {
			keys = append(keys, s.Key)
		}
	}
	return d.source.Folder.Delete(ctx, keys...)
}

// DiscardUnencrypted deletes what an earlier run without recipients left in the
// folder of an encrypted backup. It takes the finished backup because, until
// there is one, a racing job's manifest could still name those files.
func (d *Draft) DiscardUnencrypted(ctx context.Context, committed *Backup) error {
	if len(d.source.Keys.Recipients) == 0 {
		return nil
	}
	inUse := map[string]bool{manifest.DeletionMarker: true} // It tells a prune that the folder has an earlier backup's segments.
	for _, object := range committed.Manifest.Objects() {
		inUse[object.Key] = true
	}
	contents, err := d.source.Folder.Contents(ctx)
	var keys []string
	for _, stored := range contents {
		left := manifest.Object{Key: stored.Key}
		if !left.Encrypted() && !inUse[left.Key] && !strings.HasPrefix(left.Key, manifest.DefinitionsFolder+manifest.RollbackPrefix) {
			keys = append(keys, left.Key)
		}
	}
	if len(keys) == 0 {
		return err
	}
	// The folder may have had a backup before, whose segments were kept for the backups that refer to them.
	referred, referredErr := referencesTo(ctx, d.source)
	if err = cmp.Or(err, referredErr); err != nil {
		return err
	}
	return d.source.Folder.Delete(ctx, slices.DeleteFunc(keys, func(key string) bool { return referred[key] })...)
}

// referencesTo returns the keys of the objects in the folder that other backups list.
func referencesTo(ctx context.Context, holder segment.Source) (map[string]bool, error) {
	backups := &Archive{store: holder.Folder.Store, keys: holder.Keys}
	ids, err := folder.IDs(ctx, backups.store)
	if err != nil {
		return nil, err
	}
	keys := map[string]bool{}
	for _, id := range ids {
		other, err := backups.Find(ctx, id)
		if errors.Is(err, ErrNotFound) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("look for backups that refer to the files: %w", err)
		}
		for s := range other.Manifest.Segments() {
			if s.StoredIn == holder.Folder.ID {
				keys[s.Key] = true
			}
		}
	}
	return keys, nil
}
