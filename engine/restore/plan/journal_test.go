package plan_test

import (
	"fmt"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

func TestWhatAPlanSaysOfTheJournal(t *testing.T) {
	gap := func(_ *fixture, a *timeline.Account) {
		a.Shortfalls = []reason.Reason{reason.Overflow.Because("may lack messages")}
	}
	for name, c := range map[string]struct {
		edit             func(*fixture, *timeline.Account)
		problem, warning string
	}{
		"whole": {edit: func(*fixture, *timeline.Account) {}},
		"gap":   {edit: gap, problem: "may lack messages. Choose another time"},
		"allowed gap": {warning: "may lack messages", edit: func(f *fixture, a *timeline.Account) {
			gap(f, a)
			f.settings.AllowPartial = true
		}},
		"excess, which allow_partial does not excuse": {problem: "Set time_window_start: 1970-01-01T00:00:03.000Z", edit: func(f *fixture, a *timeline.Account) {
			a.Depth, a.Excess, f.settings.AllowPartial = &timeline.Depth{Messages: 1}, &timeline.Excess{FIFO: 3000}, true
		}},
		"unused start": {warning: "The latest that applies is 1970-01-01T00:00:03.000Z", edit: func(_ *fixture, a *timeline.Account) {
			a.StartTooLate, a.LatestStart = true, 3000
		}},
		"other checksum": {problem: "not the expected other", edit: func(f *fixture, _ *timeline.Account) { f.storage.Journal.WantedChecksum = "other" }},
		"other messages than the earlier run's": {problem: "chose other messages", edit: func(f *fixture, _ *timeline.Account) {
			f.interrupted(4)
			f.progress.Job.Pin = &timeline.Pin{Checksum: "earlier"}
		}},
		"restart with other messages": {edit: func(f *fixture, _ *timeline.Account) {
			f.progress.Job.Pin, f.settings.Restart = &timeline.Pin{Checksum: "earlier"}, true
		}},
		"empty moment": {warning: "choose a time before that", edit: func(f *fixture, _ *timeline.Account) { f.recorded.Segments = []manifest.Segment{} }},
		"empty window": {problem: "no message arrived", edit: func(f *fixture, _ *timeline.Account) {
			f.settings.AsOf, f.settings.TimeField, f.recorded.Segments = nil, config.ArrivedAt, nil
		}},
	} {
		f, account := newFixture(t), &timeline.Account{Basis: timeline.FromSnapshot, From: 1000}
		f.settings.AsOf = new(config.Moment(5000))
		f.storage.Journal = &plan.Journal{Result: timeline.Result{Accounts: map[timeline.Name]*timeline.Account{timeline.Name(orders): account}}}
		c.edit(f, account)
		built := f.build()
		if problems := fmt.Sprint(built.Problems); !strings.Contains(problems, c.problem) || c.problem == "" && len(built.Problems) > 0 {
			t.Errorf("%s: the problems are %s, want %q", name, problems, c.problem)
		}
		if warnings := fmt.Sprint(built.Warnings); !strings.Contains(warnings, c.warning) {
			t.Errorf("%s: the warnings are %s, want %q", name, warnings, c.warning)
		}
	}
}
