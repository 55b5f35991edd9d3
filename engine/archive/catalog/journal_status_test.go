package catalog

import (
	"fmt"
	"testing"
	"time"

	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestStatusGoesByTheJournalsCoverage(t *testing.T) {
	t.Parallel()
	now := time.Now()
	hours := func(from, until int) manifest.Range {
		return manifest.Range{First: now.Add(-time.Duration(from) * time.Hour).UnixMilli(), Last: now.Add(-time.Duration(until) * time.Hour).UnixMilli()}
	}
	journal := func(covered manifest.Range, gaps ...manifest.Gap) func(*manifest.Manifest) {
		return func(m *manifest.Manifest) {
			m.CreatedAt, m.FormatVersion = covered.First, manifest.FormatVersion
			m.Journal = &manifest.Journal{Queues: []manifest.JournaledQueue{
				{Vhost: "/", Name: "q", Covered: covered, Gaps: gaps},
				{Vhost: "/", Name: "gone", Covered: manifest.Range{First: covered.First, Last: covered.First}, Deleted: true},
			}}
		}
	}
	h := newHistory(t)
	h.add("live.cycle-2", 20, "q", journal(hours(30, 20)))
	h.add("live.cycle-4", 0, "q", running(0), journal(hours(10, 2), manifest.Gap{Range: hours(6, 5), Code: reason.Overflow, Messages: 7}))

	for maxAge, want := range map[time.Duration]string{time.Hour: "[too_old]", 3 * time.Hour: "[]", 6 * time.Hour: "[falls_short]"} {
		status := at.Must(CheckStatus(t.Context(), h.backups, nil, maxAge))
		var problems, gaps []reason.Code
		for _, problem := range status.Problems {
			problems = append(problems, problem.Code)
		}
		at.WantEqual(t, fmt.Sprint("the problems within ", maxAge), fmt.Sprint(problems), want)
		summary := status.Series[0].Journal
		for _, gap := range summary.Gaps {
			if gap.Name.Name == "q" {
				gaps = append(gaps, gap.Code)
			}
		}
		at.WantEqual(t, "the gaps", fmt.Sprint(gaps), "[cycle_missing overflow]")
		at.WantEqual(t, "the coverage", manifest.Range{First: summary.CoveredFrom, Last: summary.CoveredUntil}, hours(30, 2))
		at.WantEqual(t, "the age in hours", status.Series[0].AgeSeconds/3600, 2)
	}
}

func TestOnlyARoutineGapWithNoKnownLossPassesTheStatus(t *testing.T) {
	t.Parallel()
	now := time.Now().UnixMilli()
	span := manifest.Range{First: now - 1000, Last: now}
	for gap, problems := range map[manifest.Gap]int{
		{Range: span, Code: reason.DefaultExchange}:      1,
		{Range: span, Code: reason.JournalNoBinding}:     1,
		{Range: span, Code: reason.Expired, Messages: 1}: 1,
		{Range: span, Code: reason.Expired}:              0,
		{Range: span, Code: reason.Unbound}:              0,
	} {
		h := newHistory(t)
		h.add("live", 0, "q", running(0), func(m *manifest.Manifest) {
			m.FormatVersion = manifest.FormatVersion
			m.Journal = &manifest.Journal{Queues: []manifest.JournaledQueue{{Vhost: "/", Name: "q", Covered: span, Gaps: []manifest.Gap{gap}}}}
		})
		at.WantEqual(t, "the problems when "+gap.String(), len(at.Must(CheckStatus(t.Context(), h.backups, nil, time.Hour)).Problems), problems)
	}
}
