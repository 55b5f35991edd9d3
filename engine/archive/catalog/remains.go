package catalog

import (
	"context"
	"errors"
	"math"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// never is later than any time.
const never = math.MaxInt64

// remains are the files of a backup whose manifest is deleted, as they were listed at one
// moment. A job that takes the same id later writes other keys, so its files are not among them.
type remains struct {
	folder folder.Folder
	// files leaves out the deletion marker.
	files []storage.Object
	// successor is the manifest of a later backup with the same id. It is zero if there was none.
	successor storage.Object
	// shareable is nil unless the manifest was read for it. It has the capture time
	// of each stream segment, and never for the backup's other segments.
	shareable map[string]int64
}

func newRemains(backup folder.Folder, contents []storage.Object) remains {
	return remains{folder: backup, files: slices.DeleteFunc(contents, func(o storage.Object) bool { return o.Key == manifest.DeletionMarker })}
}

// remainsBeside finds what a deletion left in a folder that now holds a finished backup with the same id.
// It returns nil if there is nothing.
func remainsBeside(ctx context.Context, backups *archive.Archive, id string, stored storage.Object) (*remains, error) {
	shared := folderOf(backups, id)
	if _, err := shared.Store.Stat(ctx, shared.Key(manifest.DeletionMarker)); errors.Is(err, storage.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	successor, err := backups.Load(ctx, archive.Ref{ID: id}, stored)
	if err != nil || successor.Manifest.Status == manifest.Running || successor.Manifest.FromOriginalTool() {
		return nil, err
	}
	own := map[string]bool{}
	for segment := range successor.Manifest.Segments() {
		own[segment.Key] = segment.StoredIn == ""
	}
	contents, err := shared.Contents(ctx)
	files := slices.DeleteFunc(contents, func(o storage.Object) bool { return manifest.SequenceOf(o.Key) == 0 || own[o.Key] })
	return &remains{folder: shared, files: files, successor: stored}, err
}

// division says which files of a deleted backup must stay.
type division struct {
	// free are the keys that no backup refers to.
	free []string
	// Shared files are referred to, and doubtful files may be.
	freeBytes, sharedBytes, doubtfulBytes int64
	// earliestDoubtful is the earliest time at which a doubtful file may have been captured.
	earliestDoubtful int64
}

func (r remains) divide(refs *references, doubts []doubt) division {
	d := division{earliestDoubtful: never}
	for _, file := range r.files {
		switch since := r.shareableSince(refs, file.Key); {
		case refs.isReferredTo(r.folder.ID, file.Key):
			d.sharedBytes += file.Size
		case since != never && len(doubts) > 0 && since <= doubts[0].until:
			d.doubtfulBytes, d.earliestDoubtful = d.doubtfulBytes+file.Size, min(d.earliestDoubtful, since)
		default:
			d.free, d.freeBytes = append(d.free, file.Key), d.freeBytes+file.Size
		}
	}
	return d
}

// learnFrom takes from the backup's manifest which of its segments other backups can refer to.
func (r *remains) learnFrom(m *manifest.Manifest) {
	r.shareable = map[string]int64{}
	for _, q := range m.Queues {
		for _, segment := range q.Segments {
			switch {
			case segment.StoredIn != "":
			case q.QueueType == config.Stream:
				r.shareable[segment.Key] = segment.BackedUpAt.First
			default:
				r.shareable[segment.Key] = never
			}
		}
	}
}

// shareableSince returns the earliest time at which a backup could have begun to refer to a file.
// The file's own time is no evidence, because copying a bucket renews it.
func (r remains) shareableSince(refs *references, key string) int64 {
	if manifest.SequenceOf(key) == 0 || strings.HasPrefix(key, manifest.JournalFolder) {
		return never
	}
	if shared := refs.segments[location{r.folder.ID, key}]; shared != nil {
		return shared.capturedAt
	}
	return r.shareable[key] // A segment that no manifest describes can be of any age.
}

// remove deletes the free files. The deletion marker goes last, and stays for as long as any file does.
func (r remains) remove(ctx context.Context, free []string) error {
	if err := r.folder.Delete(ctx, free...); err != nil || len(free) < len(r.files) {
		return err
	}
	// A bucket that locks each new object has locked the marker. A later prune deletes it.
	if err := r.folder.Delete(ctx, manifest.DeletionMarker); !errors.Is(err, storage.ErrLocked) {
		return err
	}
	return nil
}
