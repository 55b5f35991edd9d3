package catalog

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Kept is a backup that stays although no keep rule keeps it.
type Kept struct {
	ID   string      `json:"backup_id" doc:"The backup's id."`
	Code reason.Code `json:"code" doc:"The reason as a code, which stays the same in every release."`
	Text string      `json:"text" doc:"Why the backup stays, for a person."`
}

// Pruning is what a prune found and did.
type Pruning struct {
	// Entries is the whole catalog as it was, newest first.
	Entries []Entry `json:"entries"`
	// Expired are the ids that were chosen, and Deleted those that were removed.
	Expired []string `json:"expired"`
	Deleted []string `json:"deleted"`
	Kept    []Kept   `json:"kept"`

	Space
}

func (p *Pruning) keep(id string, why reason.Reason) {
	p.Expired = slices.DeleteFunc(p.Expired, func(expired string) bool { return expired == id })
	p.Kept = append(p.Kept, Kept{ID: id, Code: why.Code, Text: why.Text})
}

// Prune chooses, oldest first, the backups that the policy does not keep and
// that nothing protects. If apply is set, it deletes them. If only some can be
// deleted, there is a result beside the error.
func Prune(ctx context.Context, backups *archive.Archive, policy KeepPolicy, apply bool) (*Pruning, error) {
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	found, err := newListing(ctx, backups, listOptions{depth: wholeManifest})
	if err != nil {
		return nil, err
	}
	entries := found.entries
	unwanted := policy.unwanted(entries)
	guard, err := newGuard(ctx, backups, entries, unwanted)
	if err != nil {
		return nil, err
	}
	result := &Pruning{Entries: entries}
	var chosen []Entry
	series := finishedBySeries(entries)
	for _, entry := range unwanted {
		if why := cmp.Or(uncountable(entry, series[entry.Series]), guard.protection(entry)); why.Code != "" {
			result.keep(entry.ID, why)
		} else {
			chosen, result.Expired = append(chosen, entry), append(result.Expired, entry.ID)
		}
	}
	slices.Reverse(result.Expired)

	return result, result.deleteEach(ctx, newRemoval(backups, found, apply, result.keep), guard, chosen)
}

// Delete checks that the backups can be removed and, if apply is set, removes them.
// A backup that is already gone is no error. If any is protected, Delete removes none.
// A backup that fails, is locked or is in use, or whose series' newest backup is damaged,
// does not stop the others. Once the catalog is read, there is a result beside any error.
func Delete(ctx context.Context, backups *archive.Archive, ids []string, apply bool) (*Pruning, error) {
	named := map[string]bool{}
	for _, id := range ids {
		if err := config.ValidateBackupID(id); err != nil {
			return nil, err
		}
		named[id] = true
	}
	found, err := newListing(ctx, backups, listOptions{depth: wholeManifest})
	if err != nil {
		return nil, err
	}
	entries := found.entries
	result := &Pruning{Entries: entries, Expired: ids}
	chosen := slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool { return !named[e.ID] })
	guard, err := newGuard(ctx, backups, entries, chosen)
	if err != nil {
		return result, err
	}
	var refusals []error
	refuse := func(id string, why reason.Reason) { refusals = append(refusals, &ProtectedError{ID: id, Reason: why}) }
	for _, entry := range chosen {
		why := guard.protection(entry)
		if entry.Drained {
			if why, err = drainProtection(ctx, backups, entry); err != nil {
				return result, err
			}
		}
		if why.Code != "" {
			refuse(entry.ID, why)
		}
	}
	if len(refusals) == 0 {
		err = result.deleteEach(ctx, newRemoval(backups, found, apply, refuse), guard, chosen)
	}
	return result, errors.Join(slices.Insert(refusals, 0, err)...)
}

// deleteEach removes backups that the guard does not protect.
func (p *Pruning) deleteEach(ctx context.Context, removal *removal, guard guard, chosen []Entry) error {
	chosen, damaged := withIntactSuccessors(ctx, removal.backups, guard, chosen)
	var ids []string
	for _, entry := range chosen {
		ids = append(ids, entry.ID)
	}
	err := removal.run(ctx, ids)
	p.Deleted, p.Space = removal.deleted, removal.space
	return errors.Join(damaged, err)
}

// withIntactSuccessors leaves out the backups whose series' [guard.successor] is damaged, and says so.
func withIntactSuccessors(ctx context.Context, backups *archive.Archive, guard guard, chosen []Entry) ([]Entry, error) {
	var deletable []Entry
	var errs []error
	intact := map[string]bool{}
	for _, entry := range chosen {
		successor, found := guard.successor(entry.Series)
		if _, checked := intact[successor.ID]; found && !checked {
			err := checkSuccessor(ctx, backups, successor)
			intact[successor.ID], errs = err == nil, append(errs, err)
		}
		if !found || intact[successor.ID] {
			deletable = append(deletable, entry)
		}
	}
	return deletable, errors.Join(errs...)
}

// checkSuccessor makes sure that a series' successor still has
// its files. If it does not, the older backups may be the last that can be restored.
func checkSuccessor(ctx context.Context, backups *archive.Archive, entry Entry) error {
	if entry.FormatVersion == 0 {
		return nil // The original tool's files cannot be checked.
	}
	successor, err := backups.Find(ctx, entry.ID)
	if err != nil {
		return err
	}
	lost, err := successor.LostObjects(ctx)
	if len(lost) > 0 {
		role := "the newest complete backup"
		if entry.Accepted {
			role = "the newest backup that lacks only accepted queues"
		}
		return fmt.Errorf("%w: the backups older than %q were kept, because that is %s, and it is damaged: %q %s. Take a new backup first",
			ErrProtected, entry.ID, role, lost[0].Key, lost[0].Problem)
	}
	return err
}

// Destroy removes the one backup whose manifest has the given checksum, even
// the newest of its series, unless it is running, drained or in use. It returns
// archive.ErrChecksum if the id now belongs to another backup, and no error if the backup is gone.
func Destroy(ctx context.Context, backups *archive.Archive, id, checksum string) (Space, error) {
	if checksum == "" || id == config.Latest {
		return Space{}, errors.New("the backup was not deleted, because it was not named exactly. Give its own id and its manifest checksum")
	}
	found, err := newListing(ctx, backups, listOptions{depth: wholeManifest, leaveOutFailures: true})
	if err != nil {
		return Space{}, err
	}
	ids := []string{id}
	switch backup, err := backups.Open(ctx, archive.Ref{ID: id, Checksum: checksum}); {
	case errors.Is(err, archive.ErrNotFound), errors.Is(err, archive.ErrUnfinished):
		// The folder's files are the backup's only if a deletion left them.
		if !slices.ContainsFunc(found.entries, func(e Entry) bool { return e.ID == id && e.Deleting }) {
			ids = nil
		}
	case err != nil:
		return Space{}, err
	case backup.Manifest.IsOnlyCopy():
		return Space{}, &ProtectedError{ID: id, Reason: ErrOnlyCopy}
	case backup.Manifest.Status == manifest.Running:
		return Space{}, &ProtectedError{ID: id, Reason: errRunning}
	}
	var refusal error
	removal := newRemoval(backups, found, true, func(id string, why reason.Reason) { refusal = &ProtectedError{ID: id, Reason: why} })
	err = removal.run(ctx, ids)
	return removal.space, errors.Join(refusal, err)
}
