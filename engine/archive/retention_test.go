package archive

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

var today = time.Date(2027, time.March, 3, 23, 0, 0, 0, time.UTC)

// entryAt returns a backup whose id is the hour of its creation.
func entryAt(hour string, status Status) Entry {
	at := must(time.Parse("2006-01-02T15", hour)).UnixMilli()
	entry := Entry{ID: hour, Status: status, CreatedAt: at, ModifiedAt: at}
	if status != Unfinished && status != Unreadable {
		entry.FormatVersion, entry.Series = FormatVersion, "series"
	}
	return entry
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
		{KeepPolicy{}, []int{0, 1, 2, 3, 4, 5, 6}},
		{KeepPolicy{Last: 1, Labels: map[string]string{"env": "test"}}, []int{0, 1, 2, 3, 4, 5, 6}},
	} {
		var want []string
		for i, hour := range hours {
			if !slices.Contains(c.kept, i) {
				want = append(want, hour)
			}
		}
		wantEqual(t, fmt.Sprintf("expired under %+v", c.policy), Expired(entries, c.policy, today), want)
	}
	wantError(t, KeepPolicy{}.Validate(), nil, "no rule")
	wantError(t, KeepPolicy{Last: 1, Daily: -1}.Validate(), nil, "negative")
}

func TestWhatAPolicyNeverExpires(t *testing.T) {
	t.Parallel()
	original := entryAt("2026-01-01T00", Partial)
	original.FormatVersion = 0
	entries := []Entry{
		original,
		entryAt("2027-01-01T00", Unreadable),
		entryAt("2027-01-02T00", Running),
		entryAt("2027-01-03T00", Complete),
		entryAt("2027-01-04T00", Complete), // The newest complete one.
		entryAt("2027-01-05T00", Partial),
		entryAt("2027-01-06T00", Partial), // The last.
		entryAt("2027-03-02T22", Unfinished),
		entryAt("2027-03-03T00", Unfinished), // Written within a day.
	}
	wantEqual(t, "expired", Expired(entries, KeepPolicy{Last: 1}, today), []string{"2027-01-03T00", "2027-01-05T00", "2027-03-02T22"})
}

func TestAPolicyWithLabelsFinishesAnInterruptedDeletion(t *testing.T) {
	t.Parallel()
	left, abandoned := entryAt("2027-03-03T22", Unfinished), entryAt("2027-01-01T00", Unfinished)
	left.Deleting = true
	policy := KeepPolicy{Last: 1, Labels: map[string]string{"env": "prod"}}
	wantEqual(t, "expired", Expired([]Entry{left, abandoned}, policy, today), []string{left.ID})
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
	wantEqual(t, "expired", Expired(must(a.List(t.Context())), KeepPolicy{Last: 1}, time.Now()), []string{"b0"})
}

func TestPruningIsAllowedAndSettlesAtOnce(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(0, 3)
		policy := KeepPolicy{Last: count.Draw(t, "last"), Daily: count.Draw(t, "daily"), Weekly: count.Draw(t, "weekly"), Monthly: count.Draw(t, "monthly")}
		var entries []Entry
		for _, age := range rapid.SliceOfNDistinct(rapid.IntRange(0, 3000), 0, 30, rapid.ID).Draw(t, "hours") {
			status := rapid.SampledFrom([]Status{Complete, Partial, Running, Unfinished}).Draw(t, "status")
			entries = append(entries, entryAt(today.Add(-time.Duration(age)*time.Hour).Format("2006-01-02T15"), status))
		}
		expired := Expired(entries, policy, today)
		if err := newGuard(entries, today).checkAll(named(entries, expired)); err != nil {
			t.Fatal(err)
		}
		left := slices.DeleteFunc(entries, func(e Entry) bool { return slices.Contains(expired, e.ID) })
		if again := Expired(left, policy, today); len(again) > 0 {
			t.Fatalf("a second prune would take %v", again)
		}
	})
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
	wantEqual(t, "expired", Expired(entries, KeepPolicy{Monthly: 2}, today), []string{"2026-12-31T00", "2027-01-28T00", "2027-01-30T00"})
}
