package main

import (
	"strings"
	"testing"
)

func TestCyclesUnderFaultsLoseNothing(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), t.TempDir(), options{seed: 1, first: 1, cycles: 4}, &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, verb := range []string{"backup: ", "restore: "} {
		if !strings.Contains(out.String(), verb) {
			t.Errorf("no fault struck a %s\n%s", verb, &out)
		}
	}
}

func TestAccountFindsEachKindOfDamage(t *testing.T) {
	want := expectation{required: upTo(4), published: 5, duplicates: 1, ordered: true}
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
