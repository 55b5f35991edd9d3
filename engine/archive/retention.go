package archive

import (
	"errors"
	"fmt"
	"slices"
	"time"
)

// abandonedAfter is how long an unfinished backup goes unwritten before its job
// is taken for dead.
const abandonedAfter = 24 * time.Hour

// KeepPolicy says which backups of each series to keep. A backup stays if any
// rule keeps it. Days, ISO weeks and months are in UTC, and count only if they
// have a backup. One whose newest backup is partial also keeps its newest
// complete one.
type KeepPolicy struct {
	Last    int               `json:"keep_last,omitempty" doc:"Keep this many of the newest backups of each series."`
	Daily   int               `json:"keep_daily,omitempty" doc:"Keep the newest backup of each of this many days (UTC) that have one."`
	Weekly  int               `json:"keep_weekly,omitempty" doc:"Keep the newest backup of each of this many ISO weeks that have one."`
	Monthly int               `json:"keep_monthly,omitempty" doc:"Keep the newest backup of each of this many months that have one."`
	Labels  map[string]string `json:"labels,omitempty" doc:"Apply the policy only to backups with these labels."`
}

// Validate refuses a policy without a rule, which is more likely a mistake than
// a wish to keep nothing.
func (p KeepPolicy) Validate() error {
	switch {
	case min(p.Last, p.Daily, p.Weekly, p.Monthly) < 0:
		return errors.New("a keep policy cannot have a negative count")
	case max(p.Last, p.Daily, p.Weekly, p.Monthly) == 0:
		return errors.New("the keep policy has no rule; keep at least one last, daily, weekly or monthly backup")
	}
	return nil
}

// Expired returns the ids that the policy does not keep and that no rule
// protects, oldest first. An invalid policy expires nothing, and none expires a
// backup whose series is unknown: an unreadable one, or the original tool's.
func Expired(entries []Entry, policy KeepPolicy, now time.Time) []string {
	if policy.Validate() != nil {
		return nil
	}
	guard := newGuard(entries, now)
	rules := map[string][]keepRule{}
	var expired []string
	for _, entry := range slices.SortedFunc(slices.Values(entries), newestFirst) {
		keep := entry.Status != Unfinished
		if entry.Finished() && entry.FormatVersion != 0 {
			if rules[entry.Series] == nil {
				rules[entry.Series] = policy.rules()
			}
			keep = keeps(rules[entry.Series], entry)
		}
		// What a deletion left has lost its labels, and is wanted by no policy.
		if !keep && (entry.Deleting || entry.HasLabels(policy.Labels)) && guard.check(entry) == nil {
			expired = append(expired, entry.ID)
		}
	}
	slices.Reverse(expired)
	return expired
}

// keepRule keeps the first backup that it is shown of each period, and the
// first complete one: a partial backup may lack the very queue that is wanted.
type keepRule struct {
	periodOf func(Entry) string
	left     int
	last     string
	// wantsComplete means that the last period has kept only a partial backup.
	wantsComplete bool
}

func (p KeepPolicy) rules() []keepRule {
	created := func(e Entry) time.Time { return time.UnixMilli(e.CreatedAt).UTC() }
	return []keepRule{
		{left: p.Last, periodOf: func(e Entry) string { return e.ID }},
		{left: p.Daily, periodOf: func(e Entry) string { return created(e).Format(time.DateOnly) }},
		{left: p.Weekly, periodOf: func(e Entry) string { return fmt.Sprint(created(e).ISOWeek()) }},
		{left: p.Monthly, periodOf: func(e Entry) string { return created(e).Format("2006-01") }},
	}
}

// keeps shows entry to every rule of its series. Entries must come newest first.
func keeps(rules []keepRule, entry Entry) (kept bool) {
	for i := range rules {
		rule := &rules[i]
		period, complete := rule.periodOf(entry), entry.Status == Complete
		switch {
		case period != rule.last && rule.left > 0:
			rule.left, rule.last, rule.wantsComplete, kept = rule.left-1, period, !complete, true
		case period == rule.last && rule.wantsComplete && complete:
			rule.wantsComplete, kept = false, true
		}
	}
	return kept
}

// named returns the entries that have one of ids.
func named(entries []Entry, ids []string) []Entry {
	sorted := slices.Sorted(slices.Values(ids))
	return slices.DeleteFunc(slices.Clone(entries), func(e Entry) bool {
		_, found := slices.BinarySearch(sorted, e.ID)
		return !found
	})
}

// guard knows the backups that no policy and no list may delete.
type guard struct {
	now time.Time
	// newest has the newest complete backup of each series.
	newest map[string]Entry
}

func newGuard(entries []Entry, now time.Time) guard {
	g := guard{now: now, newest: map[string]Entry{}}
	for _, entry := range entries {
		if best, found := g.newest[entry.Series]; entry.Status == Complete && (!found || newestFirst(entry, best) < 0) {
			g.newest[entry.Series] = entry
		}
	}
	return g
}

// checkAll returns ErrProtected, with the reason, for each entry that must stay.
func (g guard) checkAll(entries []Entry) error {
	var errs []error
	for _, entry := range entries {
		errs = append(errs, g.check(entry))
	}
	return errors.Join(errs...)
}

func (g guard) check(entry Entry) error {
	modified := time.UnixMilli(entry.ModifiedAt)
	switch {
	case g.newest[entry.Series].ID == entry.ID:
		return fmt.Errorf("%w: %q is the newest complete backup of its cluster, selection and labels; take a newer one first",
			ErrProtected, entry.ID)
	case entry.Status == Running:
		return errRunning(entry.ID)
	case entry.Status == Unreadable && !entry.Damaged:
		return fmt.Errorf("%w: %q may be running or the newest of its series, for it cannot be read: %s",
			ErrProtected, entry.ID, entry.Problem)
	case entry.Status == Unfinished && !entry.Deleting && g.now.Sub(modified) < abandonedAfter:
		return fmt.Errorf("%w: %q is unfinished and its job may still be writing; it can be deleted after %s, a day after its last write",
			ErrProtected, entry.ID, modified.Add(abandonedAfter).UTC().Format(time.RFC3339))
	}
	return nil
}

func errRunning(id string) error {
	return fmt.Errorf("%w: %q is a running continuous backup; stop its job first or, if that was killed, start and then stop it",
		ErrProtected, id)
}
