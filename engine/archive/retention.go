package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/reason"
)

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

// Kept is a backup that stays although no keep rule keeps it.
type Kept struct {
	ID   string      `json:"backup_id"`
	Code reason.Code `json:"code"`
	Text string      `json:"text"`
}

// Pruning is what a prune found and did.
type Pruning struct {
	// Entries is the whole catalogue as it was, newest first.
	Entries []Entry `json:"entries"`
	// Expired are the ids that were chosen, and Deleted those that were removed.
	Expired []string `json:"expired"`
	Deleted []string `json:"deleted"`
	Kept    []Kept   `json:"kept"`
}

func (p *Pruning) keep(id string, why reason.Reason) {
	p.Expired = slices.DeleteFunc(p.Expired, func(expired string) bool { return expired == id })
	p.Kept = append(p.Kept, Kept{ID: id, Code: why.Code, Text: why.Text})
}

// Prune chooses, oldest first, the backups that the policy does not keep and
// that nothing protects. If apply is set, it deletes them. If only some can be
// deleted, there is a result beside the error.
func (a *Archive) Prune(ctx context.Context, policy KeepPolicy, apply bool) (*Pruning, error) {
	if err := policy.Validate(); err != nil {
		return nil, err
	}
	entries, err := a.List(ctx)
	if err != nil {
		return nil, err
	}
	unwanted := policy.unwanted(entries)
	guard, err := a.newGuard(ctx, entries, unwanted)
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

	outcome := a.deleteEach(ctx, guard, chosen, apply)
	for _, refusal := range outcome.inUse {
		result.keep(refusal.ID, refusal.Reason)
	}
	result.Deleted = outcome.deleted
	return result, errors.Join(outcome.failures...)
}

// unwanted returns the backups that the policy applies to and no rule keeps, newest first.
func (p KeepPolicy) unwanted(entries []Entry) []Entry {
	rules := map[string][]keepRule{}
	var unwanted []Entry
	for _, entry := range slices.SortedFunc(slices.Values(entries), newestFirst) {
		if rules[entry.Series] == nil {
			rules[entry.Series] = p.rules()
		}
		kept := entry.Finished() && !entry.Misdated && keeps(rules[entry.Series], entry)
		// What a deletion left has lost its labels, and is wanted by no policy.
		if !kept && (entry.Deleting || entry.HasLabels(p.Labels)) {
			unwanted = append(unwanted, entry)
		}
	}
	return unwanted
}

// uncountable says why no policy can judge a backup, if its series or its place
// in that series is unknown. Such a backup can still be deleted by its id.
func uncountable(entry Entry, series []Entry) reason.Reason {
	switch {
	case entry.Status == Unreadable:
		return reason.Unreadable.Because("it cannot be read, so its series is unknown: %s", entry.Problem)
	case !entry.Finished():
	case entry.FormatVersion == 0:
		return reason.OriginalTool.Because("the original rabbitmq-backup wrote it, so its series is unknown")
	case entry.Misdated:
		return reason.Misdated.Because("%s", entry.DateRemark())
	case series[0].datedAfter(series[0].ModifiedAt) && entry.ID == slices.MaxFunc(series, byLastWrite).ID:
		// Time has caught up with a misdated backup, which now passes for the newest.
		return reason.Misdated.Because("it was stored last, and the newer-looking %q is dated later than it was stored. "+
			"Check the clock of the machine that took that backup", series[0].ID)
	}
	return reason.Reason{}
}

func byLastWrite(a, b Entry) int { return cmp.Compare(a.ModifiedAt, b.ModifiedAt) }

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
