package main

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/mattn/go-runewidth"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const (
	// timelineSpan is exceeded only to show a series' newest backup.
	timelineSpan = 14 * 24 * time.Hour

	defaultWidth, maxWidth = 80, 120
	minColumns, maxName    = 32, 32
)

// mark is what a column shows. Where several fall in one column, the greatest wins, so that no fault is hidden.
type mark int

const (
	markNothing mark = iota
	markJournal
	markRunning
	markComplete
	markAccepted
	markPartial
	markGap
	markLoss
)

var marks = []struct{ symbol, meaning string }{
	markNothing:  {".", ""},
	markJournal:  {"=", "journal"},
	markRunning:  {">", "running"},
	markComplete: {"o", "complete"},
	markAccepted: {"a", "partial, and accepted"},
	markPartial:  {"!", "partial"},
	markGap:      {"?", "gap"},
	markLoss:     {"X", "gap with lost messages"},
}

// markedSpan is in milliseconds since the epoch.
type markedSpan struct {
	first, last int64
	mark        mark
}

// addTimeline draws a row for each series, which it names by its newest backup. A width of 0 is unknown.
func addTimeline(page *terminal.Page, all []catalog.SeriesStatus, now time.Time, width int) {
	if len(all) == 0 {
		return
	}
	end, earliest := now.UnixMilli(), now.Add(-timelineSpan).UnixMilli()
	start, nameWidth := now.Add(-time.Minute).UnixMilli(), 0
	names, spans := make([]string, len(all)), make([][]markedSpan, len(all))
	for i, series := range all {
		names[i], spans[i] = runewidth.Truncate(terminal.Escape(series.Newest.ID), maxName, "..."), spansOf(series)
		nameWidth = max(nameWidth, runewidth.StringWidth(names[i]))
		start = min(start, spans[i][0].last)
		for _, span := range spans[i] {
			if span.last >= earliest {
				start = min(start, max(span.first, earliest))
			}
		}
	}
	const margins = 5
	columns := max(minColumns, min(cmp.Or(width, defaultWidth), maxWidth)-nameWidth-margins)
	rows := [][]string{{"", "", runewidth.FillRight(terminal.Time(start), columns-len("now")) + "now"}}
	var used []mark
	for i := range all {
		var row strings.Builder
		for _, m := range draw(spans[i], start, end, columns) {
			row.WriteString(marks[m].symbol)
			used = append(used, m)
		}
		rows = append(rows, []string{"", names[i], row.String()})
	}
	page.Title("Timeline, in steps of " + terminal.Duration(time.Duration(end-start)*time.Millisecond/time.Duration(columns)))
	page.Table(rows)
	page.Linef("  %s", legend(used))
}

// spansOf returns at least one span, and the first is the series' newest.
func spansOf(series catalog.SeriesStatus) (spans []markedSpan) {
	if journal := series.Journal; journal != nil {
		spans = append(spans, markedSpan{journal.CoveredFrom, journal.CoveredUntil, markJournal})
		for _, gap := range journal.Gaps {
			span := markedSpan{gap.First, gap.Last, markGap}
			if gap.Messages > 0 {
				span.mark = markLoss
			}
			spans = append(spans, span)
		}
	} else if newest := series.Newest; !newest.Finished() {
		spans = append(spans, markedSpan{newest.CreatedAt, newest.ModifiedAt, markRunning})
	}
	for _, backup := range series.Finished {
		span := markedSpan{backup.CreatedAt, backup.CreatedAt, markPartial}
		if backup.Status == manifest.Complete {
			span.mark = markComplete
		} else if backup.Accepted {
			span.mark = markAccepted
		}
		spans = append(spans, span)
	}
	return spans
}

func draw(spans []markedSpan, start, end int64, columns int) []mark {
	row := make([]mark, columns)
	column := func(millis int64) int {
		return int(min(max(0, millis-start)*int64(columns)/(end-start), int64(columns-1)))
	}
	for _, span := range spans {
		for i := column(span.first); i <= column(span.last) && span.last >= start; i++ {
			row[i] = max(row[i], span.mark)
		}
	}
	return row
}

func legend(used []mark) string {
	var entries []string
	for m := markJournal; m <= markLoss; m++ {
		if slices.Contains(used, m) {
			entries = append(entries, marks[m].symbol+" "+marks[m].meaning)
		}
	}
	return strings.Join(entries, "   ")
}
