package main

import (
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

func TestTheTimelineShowsBackupsCoverageAndGaps(t *testing.T) {
	now := time.Date(2027, 1, 5, 0, 0, 0, 0, time.UTC)
	ago := func(hours int) int64 { return now.Add(-time.Duration(hours) * time.Hour).UnixMilli() }
	nights := []catalog.Entry{
		{ID: "night", Status: manifest.Complete, CreatedAt: ago(8)},
		{Status: manifest.Partial, CreatedAt: ago(16)},
		{Status: manifest.Complete, CreatedAt: ago(16)},
		{Status: manifest.Partial, Accepted: true, CreatedAt: ago(32)},
		{Status: manifest.Complete, CreatedAt: ago(1000)},
	}
	journal := &timeline.Summary{CoveredFrom: ago(20), CoveredUntil: ago(3), Gaps: []timeline.QueueGap{
		{Gap: manifest.Gap{Range: manifest.Range{First: ago(12), Last: ago(10)}}},
		{Gap: manifest.Gap{Range: manifest.Range{First: ago(5), Last: ago(5) + 1}, Messages: 1}},
	}}
	var page terminal.Page
	addTimeline(&page, []catalog.SeriesStatus{{Newest: nights[0], Finished: nights}, {Newest: catalog.Entry{ID: "live"}, Journal: journal}}, now, 42)

	const want = `
Timeline, in steps of 1h0m0s:
         2027-01-03 16:00:00 UTC      now
  night  a...............!.......o.......
  live   ............========???====X==..
  = journal   o complete   a partial, and accepted   ! partial   ? gap   X gap with lost messages
`
	var got strings.Builder
	if err := page.Print(&got); err != nil || got.String() != want {
		t.Errorf("got %v and:%s\nwant:%s", err, &got, want)
	}
}
