package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Space says what became of the files of deleted backups, including backups that were
// deleted earlier. In a dry run it says what would become of them.
type Space struct {
	// FreedBytes is the size of the files that were deleted.
	FreedBytes int64 `json:"freed_bytes"`
	// SharedBytes stay because other backups refer to them.
	SharedBytes int64 `json:"shared_bytes"`
	// DoubtfulBytes stay because other backups may refer to them. Warnings has the causes.
	DoubtfulBytes int64           `json:"doubtful_bytes"`
	Warnings      []reason.Reason `json:"warnings,omitempty"`
}

// SharedRemark is a sentence about SharedBytes.
func (s Space) SharedRemark() string {
	return fmt.Sprintf("%s in files of deleted backups must stay, because other backups refer to them.", terminal.Size(s.SharedBytes))
}

// removal deletes backups, and can be killed after any step. It deletes all their manifests, counts
// the references that remain, and then deletes the files that have none. That includes the files of
// backups that were deleted earlier. Without apply it only checks the backups, and counts.
type removal struct {
	backups    *archive.Archive
	references *references
	earlier    []remains
	apply      bool
	// inUse is told of each chosen backup that a job is using.
	inUse func(id string, why reason.Reason)

	deleted []string
	space   Space
	errs    []error
}

func newRemoval(backups *archive.Archive, found *listing, apply bool, inUse func(string, reason.Reason)) *removal {
	return &removal{backups: backups, references: found.references, earlier: found.remains, apply: apply, inUse: inUse}
}

// run goes on after a backup that fails, and returns all the errors.
func (r *removal) run(ctx context.Context, ids []string) error {
	left := append(r.unusedRemains(ctx, ids), r.remainsBesideBackups(ctx, ids)...)
	for _, id := range ids {
		files, err := r.begin(ctx, id)
		switch refusal, refused := errors.AsType[*ProtectedError](err); {
		case refused:
			r.inUse(id, refusal.Reason)
		case err == nil:
			left = append(left, files)
		default:
			if r.errs = append(r.errs, err); ctx.Err() != nil {
				return errors.Join(r.errs...)
			}
		}
		if errors.Is(err, errDeletedInPart) {
			r.doubtWhileUsed(id)
		}
	}
	if r.apply && len(left) > 0 {
		if err := r.references.recount(ctx, r.backups); err != nil {
			return errors.Join(append(r.errs, fmt.Errorf("the files of deleted backups were kept, because the references to them "+
				"could not be counted: %w. Delete the backups again to remove the files", err))...)
		}
	}
	r.removeFiles(ctx, left, ids)
	if r.apply {
		lease.RemoveStaleMarks(ctx, r.backups.Store())
	}
	return errors.Join(r.errs...)
}

// unusedRemains returns what earlier deletions left, except in the chosen folders. A restore that began
// just before such a deletion may still be running, and nothing now says which files it needs.
func (r *removal) unusedRemains(ctx context.Context, chosen []string) (unused []remains) {
	for _, left := range r.earlier {
		if id := left.folder.ID; newDeletion(left.folder).checkUnused(ctx) != nil {
			r.doubtWhileUsed(id)
		} else if !slices.Contains(chosen, id) {
			unused = append(unused, left)
		}
	}
	return unused
}

// remainsBesideBackups returns what earlier deletions left under ids that are in use again.
// It ignores failures, because the files only stay until a later prune.
func (r *removal) remainsBesideBackups(ctx context.Context, chosen []string) (left []remains) {
	ids := slices.DeleteFunc(slices.Sorted(maps.Keys(r.references.manifests)), func(id string) bool {
		return slices.Contains(chosen, id) || r.references.manifests[id].doubt != nil
	})
	var mu sync.Mutex
	_ = parallel.Each(ctx, parallel.Requests, ids, func(ctx context.Context, _ int, id string) error {
		if found, err := remainsBeside(ctx, r.backups, id, r.references.manifests[id].stored); found != nil && err == nil {
			mu.Lock()
			defer mu.Unlock()
			left = append(left, *found)
		}
		return nil
	})
	return left
}

func (r *removal) doubtWhileUsed(id string) {
	r.references.addDoubt(reason.InUse.Because("a job may still be using the deleted backup %q, which may refer to them. Prune again when that job has ended", id))
}

// begin takes one backup out of the catalog and out of the count.
func (r *removal) begin(ctx context.Context, id string) (remains, error) {
	deletion := newDeletion(folderOf(r.backups, id))
	if err := deletion.checkUnused(ctx); err != nil {
		return remains{}, err
	}
	var backup *archive.Backup
	if len(r.references.allDoubts()) > 0 {
		backup, _ = r.backups.Find(ctx, id) // Without the manifest, all the backup's segments are in doubt.
	}
	left, err := deletion.begin(ctx, r.references, r.apply)
	if err != nil {
		return remains{}, err
	}
	if backup != nil {
		left.learnFrom(backup.Manifest)
	}
	r.space.FreedBytes += r.references.manifests[id].stored.Size
	r.references.forget(id)
	return left, nil
}

func (r *removal) removeFiles(ctx context.Context, left []remains, chosen []string) {
	doubts, earliestDoubtful := r.references.allDoubts(), int64(never)
	for _, files := range left {
		id, isChosen := files.folder.ID, slices.Contains(chosen, files.folder.ID)
		var err error
		// A backup that has been stored under the same id since may own some of the files. A later prune sorts them out.
		if r.references.isCounted(id, files.successor) {
			d := files.divide(r.references, doubts)
			r.space.SharedBytes += d.sharedBytes
			r.space.DoubtfulBytes += d.doubtfulBytes
			earliestDoubtful = min(earliestDoubtful, d.earliestDoubtful)
			if r.apply {
				err = files.remove(ctx, d.free)
			}
			if err == nil {
				r.space.FreedBytes += d.freeBytes
			}
		}
		switch {
		case err != nil && isChosen:
			r.errs = append(r.errs, deletedInPart(id, err))
		case err != nil:
			r.space.Warnings = append(r.space.Warnings, reason.Unfinished.Because(
				"files of the deleted backup %q are no longer needed, and could not be deleted: %v. Prune again to delete them", id, err))
		case isChosen && r.apply:
			r.deleted = append(r.deleted, id)
		}
	}
	for _, d := range doubts {
		if r.space.DoubtfulBytes > 0 && d.until >= earliestDoubtful {
			r.space.Warnings = append(r.space.Warnings, d.why.Code.Because(
				"%s in files of deleted backups must stay, because %s", terminal.Size(r.space.DoubtfulBytes), d.why.Text))
		}
	}
}
