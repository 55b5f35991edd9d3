package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// abandonedAfter is how long after its last write an unfinished backup counts as abandoned.
const abandonedAfter = 24 * time.Hour

// ErrProtected means that a rule of retention forbids a deletion.
var ErrProtected = errors.New("protected backup")

var errRunning = reason.Running.Because("it is a running continuous backup. Stop its job first. If the job was killed, start it again and then stop it")

// guard knows the backups that no policy and no list may delete.
type guard struct {
	now time.Time
	// newest has the newest complete backup of each series.
	newest     map[string]Entry
	lastCopies map[string]reason.Reason
}

// newGuard returns a guard that can judge chosen, which are among entries.
func newGuard(ctx context.Context, backups *archive.Archive, entries, chosen []Entry) (guard, error) {
	g := guard{now: time.Now(), newest: map[string]Entry{}, lastCopies: map[string]reason.Reason{}}
	for name, series := range finishedBySeries(entries) {
		if i := slices.IndexFunc(series, func(e Entry) bool { return e.Status == manifest.Complete }); i >= 0 {
			g.newest[name] = series[i]
		}
		if series[0].FormatVersion == 0 || !slices.ContainsFunc(chosen, func(e Entry) bool { return e.Series == name }) {
			continue
		}
		holders, err := lastCopies(ctx, backups, series)
		if err != nil {
			return guard{}, fmt.Errorf("look for the last whole copy of each queue: %w", err)
		}
		maps.Copy(g.lastCopies, holders)
	}
	return g, nil
}

// protection says why the backup must stay, or is zero.
func (g guard) protection(entry Entry) reason.Reason {
	abandoned := time.UnixMilli(entry.ModifiedAt).Add(abandonedAfter)
	switch {
	case g.newest[entry.Series].ID == entry.ID:
		return reason.NewestComplete.Because("it is the newest complete backup of its cluster, selection and labels. Take a newer backup first")
	case entry.Status == manifest.Running:
		return errRunning
	case entry.Status == manifest.Unreadable && !entry.Damaged:
		return reason.Unreadable.Because("it cannot be read, so it may be running or the newest of its series: %s", entry.Problem)
	case entry.Status == manifest.Unfinished && !entry.Deleting && g.now.Before(abandoned):
		return reason.Unfinished.Because("it is unfinished, and its job may still be writing. It can be deleted after %s, a day after its last write",
			abandoned.UTC().Format(time.RFC3339))
	}
	return g.lastCopies[entry.ID]
}

// ProtectedError is the refusal to delete one backup. It is an ErrProtected.
type ProtectedError struct {
	ID     string
	Reason reason.Reason
}

func (e *ProtectedError) Error() string {
	return fmt.Sprintf("backup %q cannot be deleted: %s", e.ID, e.Reason.Text)
}

func (e *ProtectedError) Unwrap() []error { return []error{ErrProtected, e.Reason} }
