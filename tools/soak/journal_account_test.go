package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestJournalAccountFindsEachKindOfDamage(t *testing.T) {
	sent := []sending{
		{span{10, 11}, 1, true}, {span{20, 21}, 1, true}, {span{30, 31}, 2, true}, {span{40, 41}, 1, true}, {span{50, 51}, 1, false},
	}
	faults := []struckFault{
		{journalFault{codes: []string{"overflow"}, loses: true}, span{15, 25}},
		{journalFault{codes: []string{"uncounted"}}, span{35, 45}},
	}
	for _, c := range []struct {
		got       []int
		gaps      []gap
		complaint string
	}{
		{[]int{2, 0, 3}, []gap{{span{18, 20}, "overflow"}}, "<nil>"},
		{[]int{0, 2, 3}, []gap{{span{16, 19}, "overflow"}}, "1 confirmed messages are missing outside any gap"},
		{[]int{0, 1, 2}, []gap{{span{35, 45}, "uncounted"}}, "with no fault that loses any"},
		{[]int{0, 1, 2, 3}, []gap{{span{26, 34}, "overflow"}}, "no fault explains"},
		{[]int{0, 1, 2, 3}, []gap{{span{35, 45}, "overflow"}}, "no fault explains"},
		{[]int{0, 1, 1, 2, 3}, nil, "1 duplicates"},
		{[]int{1, 0, 2, 3}, nil, "message 0 comes after 1"},
		{[]int{0, 1, 2, 3, altered}, nil, "never published"},
	} {
		report, err := accountForJournal(sent, c.got, c.gaps, faults)
		if !strings.Contains(fmt.Sprint(err), c.complaint) || err == nil && report.inGaps != 1 {
			t.Errorf("%v with gaps %v gave %v (%s), want %q", c.got, c.gaps, err, report, c.complaint)
		}
	}
}
