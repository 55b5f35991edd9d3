package archive

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// entryAt returns a backup whose id is the hour of its creation.
func entryAt(hour string, status Status) Entry {
	return Entry{ID: hour, Status: status, CreatedAt: must(time.Parse("2006-01-02T15", hour)).UnixMilli()}
}

// unwantedIDs returns what no rule keeps, oldest first.
func unwantedIDs(entries []Entry, policy KeepPolicy) (ids []string) {
	for _, entry := range slices.Backward(policy.unwanted(entries)) {
		ids = append(ids, entry.ID)
	}
	return ids
}

// wantPruning applies a policy, and compares what it deleted and why it kept others.
func wantPruning(tb testing.TB, a *Archive, policy KeepPolicy, deleted []string, kept map[string]reason.Code) *Pruning {
	tb.Helper()
	preview, result := must(a.Prune(tb.Context(), policy, false)), must(a.Prune(tb.Context(), policy, true))
	codes := map[string]reason.Code{}
	for _, backup := range result.Kept {
		codes[backup.ID] = backup.Code
	}
	wantEqual(tb, "deleted", slices.Sorted(slices.Values(result.Deleted)), deleted)
	wantEqual(tb, "kept", codes, kept)
	wantEqual(tb, "the preview", []any{preview.Expired, preview.Kept}, []any{result.Expired, result.Kept})
	return result
}

func TestKeepRules(t *testing.T) {
	t.Parallel()
	hours := []string{"2026-12-31T01", "2027-01-01T01", "2027-01-04T01", "2027-02-28T01", "2027-03-01T01", "2027-03-03T01", "2027-03-03T02"}
	var entries []Entry
	for _, hour := range hours {
		entries = append(entries, entryAt(hour, Complete))
	}
	for _, c := range []struct {
		policy KeepPolicy
		kept   []int
	}{
		{KeepPolicy{Last: 2}, []int{5, 6}},
		{KeepPolicy{Daily: 3}, []int{3, 4, 6}},
		{KeepPolicy{Weekly: 9}, []int{1, 2, 3, 6}},
		{KeepPolicy{Monthly: 9}, []int{0, 2, 3, 6}},
		{KeepPolicy{Last: 2, Monthly: 2}, []int{3, 5, 6}},
		{KeepPolicy{Last: 1, Labels: map[string]string{"env": "test"}}, []int{0, 1, 2, 3, 4, 5, 6}},
	} {
		var want []string
		for i, hour := range hours {
			if !slices.Contains(c.kept, i) {
				want = append(want, hour)
			}
		}
		wantEqual(t, fmt.Sprintf("expired under %+v", c.policy), unwantedIDs(entries, c.policy), want)
	}
	_, err := plainArchive(series(t)).Prune(t.Context(), KeepPolicy{}, true)
	wantError(t, err, nil, "no rule")
	wantError(t, KeepPolicy{Last: 1, Daily: -1}.Validate(), nil, "negative")
}

func TestWhatAPolicyNeverExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		a := plainArchive(store)
		for i := range 2 {
			putKey(t, store, fmt.Sprintf("original-%d/manifest.json", i),
				fmt.Appendf(nil, `{"backup_id": "x", "created_at": %d, "completed_at": 9, "backup_tool_version": "0.1.0", "queues": []}`, i+1))
		}
		putKey(t, store, "broken/manifest.json", nil)
		writeQueue(t, a.NewDraft("abandoned", WriteOptions{}), "q", messages(1))
		for i, status := range []Status{Running, Complete, Complete, Partial, Partial} {
			time.Sleep(5 * time.Hour)
			commitEmpty(t, a, fmt.Sprint(status, "-", i), Manifest{Status: status})
		}
		writeQueue(t, a.NewDraft("writing", WriteOptions{}), "q", messages(1))
		wantPruning(t, a, KeepPolicy{Last: 1}, []string{"abandoned", "complete-1", "partial-3"}, map[string]reason.Code{
			"original-0": reason.OriginalTool, "broken": reason.Unreadable, "running-0": reason.Running,
			"complete-2": reason.NewestComplete, "writing": reason.Unfinished,
		})
	})
}

func TestAPolicyWithLabelsFinishesAnInterruptedDeletion(t *testing.T) {
	t.Parallel()
	left, abandoned := entryAt("2027-03-03T22", Unfinished), entryAt("2027-01-01T00", Unfinished)
	left.Deleting = true
	policy := KeepPolicy{Last: 1, Labels: map[string]string{"env": "prod"}}
	wantEqual(t, "expired", unwantedIDs([]Entry{left, abandoned}, policy), []string{left.ID})
}

func TestSeriesAreCountedApart(t *testing.T) {
	t.Parallel()
	a := plainArchive(memory.New())
	for i, m := range []Manifest{
		{Selection: config.Selection{Include: []string{"a", "b"}}},
		{Selection: config.Selection{Include: []string{"b", "a"}}},
		{SourceCluster: "other"},
		{Labels: map[string]string{"env": "test"}},
		{},
	} {
		m.CreatedAt = int64(i + 1)
		commitEmpty(t, a, fmt.Sprint("b", i), m)
	}
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"b0"}, nil)
}

func TestAPartialBackupDoesNotDisplaceItsPeriodsCompleteOne(t *testing.T) {
	t.Parallel()
	entries := []Entry{
		entryAt("2026-12-31T00", Complete),
		entryAt("2027-01-28T00", Complete),
		entryAt("2027-01-29T00", Complete),
		entryAt("2027-01-30T00", Partial),
		entryAt("2027-01-31T00", Partial),
		entryAt("2027-02-01T00", Complete),
	}
	wantEqual(t, "expired", unwantedIDs(entries, KeepPolicy{Monthly: 2}), []string{"2026-12-31T00", "2027-01-28T00", "2027-01-30T00"})
}

func TestABackupDatedInTheFutureDisplacesNone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		a := plainArchive(memory.New())
		commitEmpty(t, a, "ahead", Manifest{CreatedAt: time.Now().Add(365 * day).UnixMilli()})
		wantEqual(t, "the only backup is the latest", must(a.Open(t.Context(), Ref{ID: config.Latest})).ID, "ahead")
		for _, id := range []string{"yesterday", "today"} {
			time.Sleep(day)
			commitEmpty(t, a, id, Manifest{})
		}
		wantPruning(t, a, KeepPolicy{Last: 1, Monthly: 1}, []string{"yesterday"}, map[string]reason.Code{"ahead": reason.Misdated})
		latest := must(a.Open(t.Context(), Ref{ID: config.Latest}))
		wantEqual(t, "latest", latest.ID, "today")
		wantError(t, errors.New(latest.Caveat), nil, `passes over "ahead"`, "2000-12-31", "clock")
		_, err := a.deleteIDs(t.Context(), []string{"today"})
		wantError(t, err, ErrProtected, "newest complete")

		// For an hour before its date, nothing but the order of writes shows it up.
		time.Sleep(363*day - 30*time.Minute)
		commitEmpty(t, a, "next-year", Manifest{})
		wantPruning(t, a, KeepPolicy{Last: 1}, []string{"today"}, map[string]reason.Code{"next-year": reason.Misdated})
	})
}

func TestAPruneWhoseClockIsBehindKeepsWhatItCannotDate(t *testing.T) {
	t.Parallel()
	a := plainArchive(memory.New())
	for _, id := range []string{"a", "b"} {
		commitEmpty(t, a, id, Manifest{})
	}
	synctest.Test(t, func(t *testing.T) {
		wantPruning(t, a, KeepPolicy{Last: 1}, nil, map[string]reason.Code{"a": reason.Misdated, "b": reason.Misdated})
		wantEqual(t, "latest", must(a.Open(t.Context(), Ref{ID: config.Latest})).ID, "b")
		wantEqual(t, "deleted by its id", must(a.deleteIDs(t.Context(), []string{"a"})), []string{"a"})
	})
}
