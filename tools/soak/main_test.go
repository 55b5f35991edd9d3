package main

import (
	"fmt"
	"strings"
	"testing"
)

func TestCyclesUnderFaultsLoseNothing(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), t.TempDir(), options{seed: 1, first: 1, cycles: 4}, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, condition := range []string{"fault: ", "management API", "read-only", "higher ones", "unacknowledged", "folder changed", "raced by"} {
		if !strings.Contains(out.String(), condition) {
			t.Errorf("no cycle met %q\n%s", condition, &out)
		}
	}
}

func TestAccountFindsEachKindOfDamage(t *testing.T) {
	want := expectation{required: upTo(4), published: 5, duplicates: 1, sequence: func(int) int { return 0 }}
	for complaint, got := range map[string][]int{
		"1 of 4 messages are lost": {0, 1, 3, 4},
		"2 duplicates":             {0, 1, 0, 1, 2, 3},
		"message 1 comes after 2":  {0, 2, 1, 3},
		"position 2 holds":         {0, 1, altered, 2, 3},
		"position 4 holds":         {0, 1, 2, 3, 5},
	} {
		if _, err := want.account(got); err == nil || !strings.Contains(err.Error(), complaint) {
			t.Errorf("%v gave %v, want %q", got, err, complaint)
		}
	}
	if distinct, err := want.account([]int{0, 1, 2, 1, 3, 4}); err != nil || distinct != 5 {
		t.Errorf("a sound queue gave %d, %v", distinct, err)
	}
}

func TestJudgeFindsEachFalseClaim(t *testing.T) {
	queues := []*queue{{name: "q", depth: 10, held: 3, clients: holdingConsumer}}
	allowed := excuses{byQueue: map[string][]string{"q": {"no_lock"}}}
	for _, c := range []struct {
		status    outcome
		entry     entry
		complaint string
	}{
		{complete, entry{Name: "q", Status: complete, Count: 7, Unseen: 3, UnseenByCause: map[string]int{"with_consumers": 3}}, "<nil>"},
		{complete, entry{Name: "q", Status: complete, Count: 7, UnseenUnknown: true}, "<nil>"},
		{partial, entry{Name: "q", Status: "unread", Code: "no_lock"}, "<nil>"},
		{complete, entry{Name: "q", Status: complete, Count: 7}, "are not the 10"},
		{complete, entry{Name: "q", Status: complete, Count: 6, UnseenUnknown: true}, "6 of 7"},
		{complete, entry{Name: "other", Status: complete}, "not listed"},
		{complete, entry{Name: "q", Status: "unread", Code: "no_lock"}, "is complete, with the reasons"},
		{partial, entry{Name: "q", Status: "unread"}, "without a reason code"},
		{partial, entry{Name: "q", Status: "unread", Code: "stalled"}, "explains stalled"},
	} {
		m := &manifest{Status: c.status, Queues: []entry{c.entry}}
		if got := fmt.Sprint(m.judge(queues, allowed)); !strings.Contains(got, c.complaint) {
			t.Errorf("%s with %+v gave %q, want %q", c.status, c.entry, got, c.complaint)
		}
	}
}

func TestTooFewCompleteBackupsFailTheSoak(t *testing.T) {
	for _, results := range [][2]outcome{{complete, complete}, {partial, complete}, {complete, failed}} {
		s := newSummary()
		for range leastForShare {
			s.backups.add(results[0], 1, nil)
			s.parked.add(results[1], 1, nil)
		}
		if err := s.checkShares(); (err == nil) != (results[0] == results[1]) {
			t.Errorf("%v gave %v", results, err)
		}
	}
}
