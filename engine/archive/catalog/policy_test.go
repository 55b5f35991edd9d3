package catalog

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// entryAt returns a backup whose id is the hour of its creation.
func entryAt(hour string, status manifest.Status) Entry {
	return Entry{ID: hour, Status: status, CreatedAt: at.Must(time.Parse("2006-01-02T15", hour)).UnixMilli()}
}

// unwantedIDs returns what no rule keeps, oldest first.
func unwantedIDs(entries []Entry, policy KeepPolicy) (ids []string) {
	for _, entry := range slices.Backward(policy.unwanted(entries)) {
		ids = append(ids, entry.ID)
	}
	return ids
}

// wantPruning applies a policy, and compares what it deleted and why it kept others.
func wantPruning(tb testing.TB, a *archive.Archive, policy KeepPolicy, deleted []string, kept map[string]reason.Code) *Pruning {
	tb.Helper()
	preview, result := at.Must(Prune(tb.Context(), a, policy, false)), at.Must(Prune(tb.Context(), a, policy, true))
	codes := map[string]reason.Code{}
	for _, backup := range result.Kept {
		codes[backup.ID] = backup.Code
	}
	at.WantEqual(tb, "deleted", slices.Sorted(slices.Values(result.Deleted)), deleted)
	at.WantEqual(tb, "kept", codes, kept)
	at.WantEqual(tb, "the preview", []any{preview.Expired, preview.Kept}, []any{result.Expired, result.Kept})
	return result
}

func TestKeepRules(t *testing.T) {
	t.Parallel()
	hours := []string{"2026-12-31T01", "2027-01-01T01", "2027-01-04T01", "2027-02-28T01", "2027-03-01T01", "2027-03-03T01", "2027-03-03T02"}
	var entries []Entry
	for _, hour := range hours {
		entries = append(entries, entryAt(hour, manifest.Complete))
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
		at.WantEqual(t, fmt.Sprintf("expired under %+v", c.policy), unwantedIDs(entries, c.policy), want)
	}
	_, err := Prune(t.Context(), at.Plain(series(t)), KeepPolicy{}, true)
	at.WantError(t, err, nil, "no rule")
	at.WantError(t, KeepPolicy{Last: 1, Daily: -1}.Validate(), nil, "negative")
}

func TestWhatAPolicyNeverExpires(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		store := memory.New()
		a := at.Plain(store)
		for i := range 2 {
			at.PutKey(t, store, fmt.Sprintf("original-%d/manifest.json", i),
				fmt.Appendf(nil, `{"backup_id": "x", "created_at": %d, "completed_at": 9, "backup_tool_version": "0.1.0", "queues": []}`, i+1))
		}
		at.PutKey(t, store, "broken/manifest.json", nil)
		at.WriteQueue(t, a.NewDraft("abandoned", archive.WriteOptions{}), "q", at.Messages(1))
		for i, status := range []manifest.Status{manifest.Running, manifest.Complete, manifest.Complete, manifest.Partial, manifest.Partial} {
			time.Sleep(5 * time.Hour)
			at.CommitEmpty(t, a, fmt.Sprint(status, "-", i), manifest.Manifest{Status: status})
		}
		at.WriteQueue(t, a.NewDraft("writing", archive.WriteOptions{}), "q", at.Messages(1))
		wantPruning(t, a, KeepPolicy{Last: 1}, []string{"abandoned", "complete-1", "partial-3"}, map[string]reason.Code{
			"original-0": reason.OriginalTool, "broken": reason.Unreadable, "running-0": reason.Running,
			"complete-2": reason.NewestComplete, "writing": reason.Unfinished,
		})
	})
}

func TestAPolicyWithLabelsFinishesAnInterruptedDeletion(t *testing.T) {
	t.Parallel()
	left, abandoned := entryAt("2027-03-03T22", manifest.Unfinished), entryAt("2027-01-01T00", manifest.Unfinished)
	left.Deleting = true
	policy := KeepPolicy{Last: 1, Labels: map[string]string{"env": "prod"}}
	at.WantEqual(t, "expired", unwantedIDs([]Entry{left, abandoned}, policy), []string{left.ID})
}

func TestSeriesAreCountedApart(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	for i, m := range []manifest.Manifest{
		{Selection: config.Selection{Include: []string{"a", "b"}}},
		{Selection: config.Selection{Include: []string{"b", "a"}}},
		{SourceCluster: "other"},
		{Labels: map[string]string{"env": "test"}},
		{},
	} {
		m.CreatedAt = int64(i + 1)
		at.CommitEmpty(t, a, fmt.Sprint("b", i), m)
	}
	wantPruning(t, a, KeepPolicy{Last: 1}, []string{"b0"}, nil)
}

func TestAPartialBackupDoesNotDisplaceItsPeriodsCompleteOne(t *testing.T) {
	t.Parallel()
	entries := []Entry{
		entryAt("2026-12-31T00", manifest.Complete),
		entryAt("2027-01-28T00", manifest.Complete),
		entryAt("2027-01-29T00", manifest.Complete),
		entryAt("2027-01-30T00", manifest.Partial),
		entryAt("2027-01-31T00", manifest.Partial),
		entryAt("2027-02-01T00", manifest.Complete),
	}
	at.WantEqual(t, "expired", unwantedIDs(entries, KeepPolicy{Monthly: 2}), []string{"2026-12-31T00", "2027-01-28T00", "2027-01-30T00"})
}

func TestABackupDatedInTheFutureDisplacesNone(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		a := at.Plain(memory.New())
		at.CommitEmpty(t, a, "ahead", manifest.Manifest{CreatedAt: time.Now().Add(365 * day).UnixMilli()})
		at.WantEqual(t, "the only backup is the latest", at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest})).ID, "ahead")
		for _, id := range []string{"yesterday", "today"} {
			time.Sleep(day)
			at.CommitEmpty(t, a, id, manifest.Manifest{})
		}
		wantPruning(t, a, KeepPolicy{Last: 1, Monthly: 1}, []string{"yesterday"}, map[string]reason.Code{"ahead": reason.Misdated})
		latest := at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest}))
		at.WantEqual(t, "latest", latest.ID, "today")
		at.WantError(t, errors.New(latest.Caveat), nil, `skips "ahead"`, "2000-12-31", "clock")
		_, err := deleteIDs(t.Context(), a, []string{"today"})
		at.WantError(t, err, ErrProtected, "newest complete")

		// For an hour before its date, nothing but the order of writes shows it up.
		time.Sleep(363*day - 30*time.Minute)
		at.CommitEmpty(t, a, "next-year", manifest.Manifest{})
		wantPruning(t, a, KeepPolicy{Last: 1}, []string{"today"}, map[string]reason.Code{"next-year": reason.Misdated})
	})
}

func TestAPruneWhoseClockIsBehindKeepsWhatItCannotDate(t *testing.T) {
	t.Parallel()
	a := at.Plain(memory.New())
	for _, id := range []string{"a", "b"} {
		at.CommitEmpty(t, a, id, manifest.Manifest{})
	}
	synctest.Test(t, func(t *testing.T) {
		wantPruning(t, a, KeepPolicy{Last: 1}, nil, map[string]reason.Code{"a": reason.Misdated, "b": reason.Misdated})
		at.WantEqual(t, "latest", at.Must(Open(t.Context(), a, archive.Ref{ID: config.Latest})).ID, "b")
		at.WantEqual(t, "deleted by its id", at.Must(deleteIDs(t.Context(), a, []string{"a"})), []string{"a"})
	})
}
