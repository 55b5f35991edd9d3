package catalog

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// maxRecounts ends a count in storage where backups keep coming and going.
const maxRecounts = 8

// references counts the manifests that refer to each segment in another backup's folder.
// It keeps one pointer for each reference, and no manifest.
//
// A job takes references only from a stored manifest, and keeps that manifest from deletion until
// it has stored its own. So once no manifest refers to a deleted backup's segment, none ever will.
type references struct {
	mu        sync.Mutex
	segments  map[location]*sharedSegment
	manifests map[string]counted
	// doubts are those that no stored manifest causes.
	doubts []doubt
}

// location is a key in a backup's folder.
type location struct{ id, key string }

type sharedSegment struct {
	referrers  int
	capturedAt int64
}

// counted is what one version of a manifest adds to the count.
type counted struct {
	// stored is zero if a request failed or there are uncounted references, so that the manifest is read again.
	stored   storage.Object
	running  bool
	segments []*sharedSegment
	doubt    *doubt
	// uncountedIn are the folders that a manifest refers to, if only its summary was read.
	uncountedIn []string
}

// doubt stands for references that cannot be counted.
type doubt struct {
	// why continues a sentence about the files that are kept.
	why reason.Reason
	// until bounds the capture times of the segments that may be referred to.
	until int64
}

func newReferences() *references {
	return &references{segments: map[location]*sharedSegment{}, manifests: map[string]counted{}}
}

// record replaces what is counted for a folder. It reports whether a backup has come or gone.
func (r *references) record(read manifestRead) (changed bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	before, known := r.manifests[read.id]
	r.forgetLocked(read.id)
	now := counted{stored: read.stored}
	switch {
	case read.absent():
		return known
	case read.unreadable():
		now.doubt = &doubt{until: read.stored.Modified.Add(clockTolerance).UnixMilli(), why: reason.Unreadable.Because(
			"backup %q may refer to them, and its manifest cannot be read: %v. Prune again when that backup is readable or deleted", read.id, read.err)}
	case read.err != nil:
		r.manifests[read.id] = counted{doubt: &doubt{until: never, why: reason.Unreadable.Because(
			"backup %q may refer to them, and storage did not return its manifest: %v. Prune again when storage returns it", read.id, read.err)}}
		return false
	case read.whole != nil:
		now.segments = r.add(read.whole)
	case read.summary.Referred.Segments > 0:
		now.stored, now.uncountedIn = storage.Object{}, read.summary.Referred.Holders
	}
	now.running = read.err == nil && read.summary.Status == manifest.Running
	r.manifests[read.id] = now
	// A running job rewrites its manifest all the time, and only adds to it.
	return !before.running || !now.running
}

func (r *references) add(m *manifest.Manifest) (added []*sharedSegment) {
	for segment := range m.Segments() {
		if segment.StoredIn == "" {
			continue
		}
		place := location{segment.StoredIn, segment.Key}
		shared := r.segments[place]
		if shared == nil {
			shared = &sharedSegment{capturedAt: segment.BackedUpAt.First}
			r.segments[place] = shared
		}
		shared.referrers++
		added = append(added, shared)
	}
	return added
}

// forget takes a backup out of the count.
func (r *references) forget(id string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.forgetLocked(id)
}

func (r *references) forgetLocked(id string) {
	for _, shared := range r.manifests[id].segments {
		shared.referrers--
	}
	delete(r.manifests, id)
}

// isCounted reports whether the count has this very version of a manifest or, if stored is zero, none.
func (r *references) isCounted(id string, stored storage.Object) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	known := r.manifests[id].stored
	return known.Size == stored.Size && known.Modified.Equal(stored.Modified) && known.Archived == stored.Archived
}

// recount reads the manifests that have changed, until a whole pass finds none. One pass is not enough:
// it can look for a new backup just before that is stored, and for its base just after that is deleted.
func (r *references) recount(ctx context.Context, backups *archive.Archive) error {
	for range maxRecounts {
		var changed atomic.Bool
		ids, err := readManifests(ctx, backups, wholeManifest, r.isCounted, func(read manifestRead) error {
			if r.record(read) {
				changed.Store(true)
			}
			return nil
		})
		if err != nil {
			return err
		}
		for id := range r.manifests {
			if _, listed := slices.BinarySearch(ids, id); !listed {
				r.forget(id)
				changed.Store(true)
			}
		}
		if !changed.Load() {
			return nil
		}
	}
	r.addDoubt(reason.InUse.Because("other jobs kept storing or deleting backups while the references were counted. Prune again later"))
	return nil
}

// addDoubt keeps every segment that could be referred to.
func (r *references) addDoubt(why reason.Reason) {
	r.doubts = append(r.doubts, doubt{why: why, until: never})
}

// The methods below must not run during a count.

// needsRecount reports whether there are references to the folder that only a recount would find.
func (r *references) needsRecount(id string) bool {
	for _, m := range r.manifests {
		if slices.Contains(m.uncountedIn, id) {
			return true
		}
	}
	return false
}

func (r *references) isReferredTo(id, key string) bool {
	shared := r.segments[location{id, key}]
	return shared != nil && shared.referrers > 0
}

// allDoubts has the doubts that reach furthest first.
func (r *references) allDoubts() []doubt {
	doubts := slices.Clone(r.doubts)
	for _, id := range slices.Sorted(maps.Keys(r.manifests)) {
		if d := r.manifests[id].doubt; d != nil {
			doubts = append(doubts, *d)
		}
	}
	slices.SortStableFunc(doubts, func(a, b doubt) int { return cmp.Compare(b.until, a.until) })
	return doubts
}
