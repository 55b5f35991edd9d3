package archive

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

// abandonedAfter is how long an unfinished backup goes unwritten before its job
// is taken for dead.
const abandonedAfter = 24 * time.Hour

var errRunning = reason.Running.Because("it is a running continuous backup. Stop its job first or, if that was killed, start and then stop it")

// guard knows the backups that no policy and no list may delete.
type guard struct {
	now time.Time
	// newest has the newest complete backup of each series.
	newest     map[string]Entry
	lastCopies map[string]reason.Reason
}

// newGuard returns a guard that can judge the chosen ones of entries.
func (a *Archive) newGuard(ctx context.Context, entries, chosen []Entry) (guard, error) {
	g := guard{now: time.Now(), newest: map[string]Entry{}, lastCopies: map[string]reason.Reason{}}
	for name, series := range finishedBySeries(entries) {
		if i := slices.IndexFunc(series, func(e Entry) bool { return e.Status == Complete }); i >= 0 {
			g.newest[name] = series[i]
		}
		if series[0].FormatVersion == 0 || !slices.ContainsFunc(chosen, func(e Entry) bool { return e.Series == name }) {
			continue
		}
		holders, err := a.lastCopies(ctx, series)
		if err != nil {
			return guard{}, fmt.Errorf("look for the last whole copy of each queue: %w", err)
		}
		maps.Copy(g.lastCopies, holders)
	}
	return g, nil
}

// finishedBySeries returns each series' finished backups, newest first.
func finishedBySeries(entries []Entry) map[string][]Entry {
	series := map[string][]Entry{}
	for _, entry := range slices.SortedFunc(slices.Values(entries), newestFirst) {
		if entry.Finished() {
			series[entry.Series] = append(series[entry.Series], entry)
		}
	}
	return series
}

// protection says why the backup must stay, or is zero.
func (g guard) protection(entry Entry) reason.Reason {
	abandoned := time.UnixMilli(entry.ModifiedAt).Add(abandonedAfter)
	switch {
	case g.newest[entry.Series].ID == entry.ID:
		return reason.NewestComplete.Because("it is the newest complete backup of its cluster, selection and labels. Take a newer one first")
	case entry.Status == Running:
		return errRunning
	case entry.Status == Unreadable && !entry.Damaged:
		return reason.Unreadable.Because("it cannot be read, so it may be running or the newest of its series: %s", entry.Problem)
	case entry.Status == Unfinished && !entry.Deleting && g.now.Before(abandoned):
		return reason.Unfinished.Because("it is unfinished, and its job may still be writing. It can be deleted after %s, a day after its last write",
			abandoned.UTC().Format(time.RFC3339))
	}
	return g.lastCopies[entry.ID]
}

// checkAll returns a [*ProtectedError] for each entry that must stay.
func (g guard) checkAll(entries []Entry) error {
	var errs []error
	for _, entry := range entries {
		if why := g.protection(entry); why.Code != "" {
			errs = append(errs, &ProtectedError{ID: entry.ID, Reason: why})
		}
	}
	return errors.Join(errs...)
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
