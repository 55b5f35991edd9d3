package catalog

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// KeepPolicy says which backups of each series to keep. A backup stays if any
// rule keeps it. Days, ISO weeks and months are in UTC, and count only if they
// have a backup. A period whose newest backup is partial also keeps its newest
// backup with only accepted shortfalls, and its newest complete backup.
type KeepPolicy struct {
	Last    int               `json:"keep_last,omitempty" doc:"Keep this many of the newest backups of each series."`
	Daily   int               `json:"keep_daily,omitempty" doc:"Keep the newest backup of each of this many days (UTC) that have one."`
	Weekly  int               `json:"keep_weekly,omitempty" doc:"Keep the newest backup of each of this many ISO weeks that have one."`
	Monthly int               `json:"keep_monthly,omitempty" doc:"Keep the newest backup of each of this many months that have one."`
	Within  Span              `json:"keep_within,omitempty" doc:"Keep every backup that is at most this much older than the newest finished backup of its series, in weeks, days or hours, such as \"7d\"."`
	Labels  map[string]string `json:"labels,omitempty" doc:"Apply the policy only to backups with these labels."`
}

// HasRule reports whether any rule is set, even to a value that is not valid.
func (p KeepPolicy) HasRule() bool {
	return p.Last != 0 || p.Daily != 0 || p.Weekly != 0 || p.Monthly != 0 || p.Within != 0
}

// Validate refuses a policy without a rule, which is more likely a mistake than
// a wish to keep nothing.
func (p KeepPolicy) Validate() error {
	switch {
	case min(p.Last, p.Daily, p.Weekly, p.Monthly) < 0 || p.Within < 0:
		return errors.New("the keep policy has a negative count. Use 0 or more for each rule")
	case !p.HasRule():
		return errors.New("the keep policy has no rule. Keep at least one last, daily, weekly or monthly backup, or keep the backups within a length of time")
	}
	return nil
}

// unwanted returns the backups that the policy applies to and no rule keeps, newest first.
func (p KeepPolicy) unwanted(entries []Entry) []Entry {
	rules, series := map[string][]keepRule{}, finishedBySeries(entries)
	var unwanted []Entry
	for _, entry := range slices.SortedFunc(slices.Values(entries), newestFirst) {
		if rules[entry.Series] == nil {
			rules[entry.Series] = p.rules()
		}
		kept := entry.Finished() && !entry.Misdated && !entry.Drained && (applyRules(rules[entry.Series], entry) || p.isWithin(entry, series[entry.Series][0]))
		// The remains of a deletion have no labels, and no policy keeps them.
		if !kept && (entry.Deleting || entry.HasLabels(p.Labels)) {
			unwanted = append(unwanted, entry)
		}
	}
	return unwanted
}

// isWithin counts back from the series' newest backup and not from now, so that a job
// which has stopped keeps its history.
func (p KeepPolicy) isWithin(entry, newest Entry) bool {
	// A backup cannot have begun after it was stored. If it says so, its clock was ahead.
	end := min(newest.CreatedAt, newest.ModifiedAt)
	return p.Within > 0 && entry.CreatedAt >= end-time.Duration(p.Within).Milliseconds()
}

// uncountable says why no policy can judge a backup, if it is drained, or its series or its place
// in that series is unknown. Such a backup can still be deleted by its id.
func uncountable(entry Entry, series []Entry) reason.Reason {
	switch {
	case entry.Drained:
		return ErrOnlyCopy
	case entry.Status == manifest.Unreadable:
		return reason.Unreadable.Because("it cannot be read, so its series is unknown: %s", entry.Problem)
	case !entry.Finished():
	case entry.FormatVersion == 0:
		return reason.OriginalTool.Because("the original rabbitmq-backup wrote it, so its series is unknown")
	case entry.Misdated:
		return reason.Misdated.Because("%s", entry.DateRemark())
	case series[0].datedAfter(series[0].ModifiedAt) && entry.ID == slices.MaxFunc(series, byLastWrite).ID:
		// A misdated backup's date is no longer in the future, so it now looks like the newest.
		return reason.Misdated.Because("it was stored last, and the newer-looking %q is dated later than it was stored. "+
			"Check the clock of the machine that took that backup", series[0].ID)
	}
	return reason.Reason{}
}

func byLastWrite(a, b Entry) int { return cmp.Compare(a.ModifiedAt, b.ModifiedAt) }

// keepRule keeps the newest backup of each period, and each older one that is
// more complete: a partial backup may lack the very queue that is wanted.
type keepRule struct {
	periodOf func(Entry) string
	left     int
	last     string
	// best is the most complete backup that the last period has kept.
	best completeness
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

// applyRules counts entry against every rule of its series. Entries must come newest first.
func applyRules(rules []keepRule, entry Entry) (kept bool) {
	for i := range rules {
		rule := &rules[i]
		period, grade := rule.periodOf(entry), entry.completeness()
		switch {
		case period != rule.last && rule.left > 0:
			rule.left, rule.last, rule.best, kept = rule.left-1, period, grade, true
		case period == rule.last && grade > rule.best:
			rule.best, kept = grade, true
		}
	}
	return kept
}
