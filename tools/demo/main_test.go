package main

import (
	"strings"
	"testing"
)

func TestDemoEndsWithEqualBrokers(t *testing.T) {
	var out strings.Builder
	if err := run(t.Context(), t.TempDir(), &out); err != nil {
		t.Fatalf("%v\n%s", err, &out)
	}
	for _, want := range []string{"backed_up_messages = 35000", "restored_messages = 35000", "the same messages"} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the output lacks %q:\n%s", want, &out)
		}
	}
}
