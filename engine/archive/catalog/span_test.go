package catalog

import (
	"encoding/json"
	"testing"
	"time"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

func TestSpansAreWeeksDaysAndHours(t *testing.T) {
	t.Parallel()
	for text, hours := range map[string]int{"36h": 36, "7d": 168, "2w": 336, "1w2d3h": 219, "0d08h": 8} {
		var sent, received KeepPolicy
		at.NoError(t, sent.Within.UnmarshalText([]byte(text)))
		at.NoError(t, json.Unmarshal(at.Must(json.Marshal(sent)), &received))
		at.WantEqual(t, text, time.Duration(received.Within), time.Duration(hours)*time.Hour)
	}
	for _, text := range []string{"", "7", "d", "0d", "-1d", "1.5d", "1m", "1y", "7d ", "1d1d", "7d\n", "99999w", "15000w9999d", "99999999999999999999h"} {
		if err := new(Span).UnmarshalText([]byte(text)); err == nil {
			t.Errorf("%q was taken for a span", text)
		}
	}
}

func TestAnAgeIsASpanOrADuration(t *testing.T) {
	t.Parallel()
	for text, want := range map[string]time.Duration{"7d": 168 * time.Hour, "1w2h": 170 * time.Hour, "90m": 90 * time.Minute, "0": 0, "-1h": 0, "7": 0, "1y": 0} {
		var age Age
		err := age.UnmarshalText([]byte(text))
		at.WantEqual(t, text, time.Duration(age), want)
		at.WantEqual(t, text+" is refused", err != nil, want == 0)
	}
}

func TestKeepWithinCountsBackFromEachSeriesNewestFinishedBackup(t *testing.T) {
	t.Parallel()
	stored := func(hour string, status manifest.Status, series string) Entry {
		e := entryAt(hour, status)
		e.ModifiedAt, e.Series = e.CreatedAt+1, series
		return e
	}
	// Series a ended years ago, and series b went on.
	entries := []Entry{
		stored("2020-01-01T01", manifest.Complete, "a"), stored("2020-01-03T00", manifest.Complete, "a"),
		stored("2020-01-03T01", manifest.Complete, "a"), stored("2020-01-10T01", manifest.Partial, "a"),
		stored("2021-01-01T01", manifest.Complete, "b"), stored("2021-02-01T01", manifest.Complete, "b"),
	}
	week := KeepPolicy{Within: Span(7 * 24 * time.Hour)}
	expired := []string{"2020-01-01T01", "2020-01-03T00", "2021-01-01T01"}
	at.WantEqual(t, "expired", unwantedIDs(entries, week), expired)
	at.WantEqual(t, "expired beside another rule", unwantedIDs(entries, KeepPolicy{Within: week.Within, Last: 3}), expired[:1])

	running := stored("2022-01-01T01", manifest.Running, "a")
	at.WantEqual(t, "not kept beside a running backup", unwantedIDs(append(entries, running), week), append(expired, running.ID))

	fastClock := stored("2023-01-01T01", manifest.Complete, "a")
	fastClock.ModifiedAt = entries[3].CreatedAt
	at.WantEqual(t, "expired beside a backup dated after it was stored", unwantedIDs(append(entries, fastClock), week), expired)
}
