package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

// A span is a time in milliseconds since the epoch, with both its ends.
type span struct {
	First int64 `json:"first"`
	Last  int64 `json:"last"`
}

func (s span) overlaps(other span) bool { return s.First <= other.Last && other.First <= s.Last }

func clockTime(millis int64) string { return time.UnixMilli(millis).Format(time.TimeOnly + ".000") }

// A gap is a span in which the journal says that it may lack messages.
type gap struct {
	span
	Code string `json:"code"`
}

func (g gap) String() string {
	return fmt.Sprintf("%s from %s for %.0f s", g.Code, clockTime(g.First), float64(g.Last-g.First)/1000)
}

// A journalReport counts what became of one queue's messages.
type journalReport struct {
	confirmed, inGaps int
	gaps              []gap
	// unexplained are the gaps that no fault accounts for.
	unexplained []gap
}

// accountForJournal checks what a restore of the journal gave. A confirmed message may be absent
// only if a gap says so, and a fault made it unavoidable: a journal that is all gaps would prove nothing.
func accountForJournal(sent []sending, got []int, gaps []gap, faults []struckFault) (journalReport, error) {
	report := journalReport{gaps: gaps}
	var confirmed []int
	for n, s := range sent {
		if s.confirmed {
			confirmed = append(confirmed, n)
		}
	}
	var unreported, avoidable []int
	for _, n := range without(confirmed, got) {
		s := sent[n].span
		switch {
		case !slices.ContainsFunc(gaps, func(g gap) bool { return g.overlaps(s) }):
			unreported = append(unreported, n)
		case !slices.ContainsFunc(faults, func(f struckFault) bool { return f.loses && f.overlaps(s) }):
			avoidable = append(avoidable, n)
		default:
			report.inGaps++
		}
	}
	for _, g := range gaps {
		if !slices.ContainsFunc(faults, func(f struckFault) bool { return f.overlaps(g.span) && slices.Contains(f.codes, g.Code) }) {
			report.unexplained = append(report.unexplained, g)
		}
	}
	want := expectation{published: len(sent), sequence: func(n int) int { return sent[n].publisher }}
	_, err := want.account(got)
	report.confirmed = len(confirmed)
	lacks := func(numbers []int, how string) {
		if len(numbers) > 0 {
			err = errors.Join(err, fmt.Errorf("%d confirmed messages are missing %s, the first sent at %s", len(numbers), how, clockTime(sent[numbers[0]].First)))
		}
	}
	lacks(unreported, "outside any gap")
	lacks(avoidable, "with no fault that loses any")
	if len(report.unexplained) > 0 {
		err = errors.Join(err, fmt.Errorf("no fault explains the gaps %v", report.unexplained))
	}
	return report, err
}

func (r journalReport) String() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%d confirmed messages, %d of them missing in gaps; %d gaps, %d of them without a fault",
		r.confirmed, r.inGaps, len(r.gaps), len(r.unexplained))
	for _, g := range r.gaps {
		fmt.Fprintf(&text, "\n%22s  %s", "", g)
	}
	return text.String()
}
