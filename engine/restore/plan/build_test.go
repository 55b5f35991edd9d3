package plan_test

import (
	"reflect"
	"strings"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

func TestStreamIsConvertedOnlyWithAWarning(t *testing.T) {
	for words, cause := range map[string]func(*fixture){
		"":                 func(*fixture) {},
		"stream_enabled":   func(f *fixture) { f.settings.StreamEnabled = new(false) },
		"stream.frame_max": func(f *fixture) { f.queue.EntriesFit = plan.No },
		"not a stream":     func(f *fixture) { f.queue.Depth.NotStream = true },
		"is replay":        func(f *fixture) { f.settings.PublishMode = config.PublishReplay },
		"began to convert": func(f *fixture) {
			f.progress.Queues = map[string]plan.QueueProgress{`queue "shop" "orders"`: {}}
		},
	} {
		f := newFixture(t)
		f.stream()
		cause(f)
		built := f.build()
		warnings, exact := strings.Join(built.Warnings, "\n"), built.Work.Queues[0].Start.ViaStreamProtocol
		if exact != (words == "") || exact == strings.Contains(warnings, "converted") || !strings.Contains(warnings, words) {
			t.Errorf("%q: sent as it is: %v, with warnings %q", words, exact, warnings)
		}
	}
}

func TestBuildLeavesItsArgumentsAlone(t *testing.T) {
	arrange := func() *fixture {
		f := newFixture(t)
		f.stream()
		f.interrupted(4)
		f.queue.Depth.Consumers, f.queue.Depth.NotStream = 1, true
		f.facts()
		return f
	}
	used, untouched := arrange(), arrange()
	if first, second := used.build(), used.build(); !reflect.DeepEqual(first, second) {
		t.Errorf("two plans differ:\n%+v\n%+v", first, second)
	}
	if !reflect.DeepEqual(used, untouched) {
		t.Errorf("the arguments changed:\n%+v\n%+v", used, untouched)
	}
}

func TestRecheckJudgesALateCountAndKeepsThePlan(t *testing.T) {
	f := newFixture(t)
	f.queue.Depth = plan.Depth{}
	built, untouched := f.build(), f.build()
	recheck := func(claim plan.Claim) (plan.Findings, []*plan.Queue) {
		late := &plan.Tally{Queue: built.Work.Queues[0], Found: plan.Depth{Presence: plan.Present, Ready: 3}}
		return plan.Recheck(built.Work, f.settings, f.target.User, map[string]plan.Claim{orders.Vhost: claim}, []*plan.Tally{late})
	}
	for words, claim := range map[string]plan.Claim{"not empty": {}, "already running": {Taken: []string{orders.Name}}, "a backup": {BackupReading: true}} {
		if found, _ := recheck(claim); len(found.Problems) != 1 || !strings.Contains(found.Problems[0].Cause, words) {
			t.Errorf("want one problem with %q, got %v", words, found.Problems)
		}
	}
	f.settings.OnNonemptyQueue = config.NonemptyAppend
	if found, queues := recheck(plan.Claim{}); found.Err() != nil || queues[0].Start.Existing != 3 {
		t.Errorf("appending gives %v, and starts at %+v", found.Err(), queues[0].Start)
	}
	if !reflect.DeepEqual(built, untouched) {
		t.Errorf("the plan changed to %+v", built.Work.Queues[0])
	}
}
