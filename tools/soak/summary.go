package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
)

const (
	// everyRun is the row that counts all of a table's runs.
	everyRun = "all"
	// leastForShare is the fewest runs of which chance does not decide how many are complete.
	leastForShare = 50
)

// A summary counts how runs ended, under each condition that they met.
type summary struct{ backups, secondRuns, parked, drains, restores table }

// A table has a row for each condition. A run counts in every row that it met.
type table map[string]*row

type row struct {
	cycles, messages int
	outcomes         map[outcome]int
}

func newSummary() *summary {
	return &summary{backups: table{}, secondRuns: table{}, parked: table{}, drains: table{}, restores: table{}}
}

func (t table) add(result outcome, messages int, conditions []string) {
	for _, name := range append(conditions, everyRun) {
		if t[name] == nil {
			t[name] = &row{outcomes: map[outcome]int{}}
		}
		t[name].cycles++
		t[name].messages += messages
		t[name].outcomes[result]++
	}
}

func (s *summary) print(out io.Writer) error {
	w := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	s.backups.print(w, "Backups")
	s.secondRuns.print(w, "Their second runs, after a fault")
	s.parked.print(w, "Backups of the parked queue")
	s.drains.print(w, "First runs of drains")
	s.restores.print(w, "Restores")
	return w.Flush()
}

func (t table) print(w io.Writer, title string) {
	fmt.Fprintf(w, "\t\t\t\t\t\n%s\tcycles\tmessages\tcomplete\tpartial\tfailed\n", title)
	for _, name := range slices.Sorted(maps.Keys(t)) {
		r := t[name]
		fmt.Fprintf(w, "  %s\t%6d\t%8d\t%8d\t%7d\t%6d\n", name, r.cycles, r.messages, r.outcomes[complete], r.outcomes[partial], r.outcomes[failed])
	}
}

// checkShares fails a soak that passed only because the product seldom claimed anything.
func (s *summary) checkShares() error {
	cycles := s.backups.total().cycles
	finished, parked := s.backups.total().outcomes[complete]+s.secondRuns.total().outcomes[complete], s.parked.total().outcomes[complete]
	switch {
	case cycles < leastForShare:
		return nil
	case finished < cycles*2/3:
		return fmt.Errorf("only %d of %d cycles ended in a complete backup, and two thirds must", finished, cycles)
	case parked < cycles/5:
		return fmt.Errorf("only %d of %d backups of the parked queue were complete, and a fifth must be", parked, cycles)
	default:
		return nil
	}
}

func (t table) total() row {
	if t[everyRun] == nil {
		return row{}
	}
	return *t[everyRun]
}
