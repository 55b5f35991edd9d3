package transfer

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// inventory sorts a backup's objects by what a destination has under their keys.
type inventory struct {
	absent, wrong, right, archived []manifest.Object
	// unnamed are the keys of segments and definitions that the manifest does not name.
	unnamed []string
	// finished means that the destination has the backup's manifest.
	finished bool
}

// takeInventory reads each of objects that target has with the right size, and compares its checksum.
func takeInventory(ctx context.Context, target folder.Folder, objects []manifest.Object, log *slog.Logger) (*inventory, error) {
	contents, err := target.Contents(ctx)
	if err != nil {
		return nil, err
	}
	listed := map[string]storage.Object{}
	for _, stored := range contents {
		if stored.Key != manifest.DeletionMarker && !strings.HasPrefix(stored.Key, manifest.DefinitionsFolder+manifest.RollbackPrefix) {
			listed[stored.Key] = stored
		}
	}
	found := new(inventory)
	var unchecked []manifest.Object
	for _, object := range objects {
		switch stored, isListed := listed[object.Key]; {
		case !isListed:
			found.absent = append(found.absent, object)
		case stored.Size != object.SizeBytes:
			found.wrong = append(found.wrong, object)
		default:
			unchecked = append(unchecked, object)
		}
		delete(listed, object.Key)
	}
	found.unnamed = slices.Sorted(maps.Keys(listed))
	return found, found.addByChecksum(ctx, target, unchecked, log)
}

func (v *inventory) addByChecksum(ctx context.Context, target folder.Folder, objects []manifest.Object, log *slog.Logger) error {
	progress := startProgress(ctx, log, "checked", objects)
	defer progress.stop()
	damage := make([]*manifest.Damage, len(objects))
	err := parallel.Each(ctx, segment.ReadersAtOnce, objects, func(ctx context.Context, i int, object manifest.Object) error {
		if err := target.Verify(ctx, object, nil); err != nil && !errors.As(err, &damage[i]) {
			return err
		}
		progress.add(ctx, object)
		return nil
	})
	if err != nil {
		return err
	}
	for i, object := range objects {
		switch {
		case damage[i] == nil:
			v.right = append(v.right, object)
		case damage[i].Kind == manifest.Archived:
			v.archived = append(v.archived, object)
		default:
			v.wrong = append(v.wrong, object)
		}
	}
	return nil
}

// needed returns the objects that must be read from the source.
func (v *inventory) needed() []manifest.Object { return slices.Concat(v.absent, v.wrong) }

// keyOfAnotherBackup returns a key which suggests that a folder without a manifest holds
// another backup, or "". Backups use the same keys, so a wrong object counts as damage only
// beside a segment that is right. Definitions are no evidence: many backups have equal ones.
func (v *inventory) keyOfAnotherBackup() string {
	isSegment := func(o manifest.Object) bool { return manifest.SequenceOf(o.Key) > 0 }
	switch {
	case len(v.unnamed) > 0:
		return v.unnamed[0]
	case len(v.wrong) > 0 && !slices.ContainsFunc(v.right, isSegment):
		return v.wrong[0].Key
	}
	return ""
}
