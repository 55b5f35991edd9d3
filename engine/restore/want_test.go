package restore_test

import (
	"io"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func must(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func want[T comparable](tb testing.TB, what string, got, wanted T) {
	tb.Helper()
	if got != wanted {
		tb.Errorf("%s = %+v, want %+v", what, got, wanted)
	}
}

func wantSame[T any](tb testing.TB, what string, got, wanted T) {
	tb.Helper()
	if diff := cmp.Diff(wanted, got); diff != "" {
		tb.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func wantWords(tb testing.TB, text string, words ...string) {
	tb.Helper()
	for _, word := range words {
		if !strings.Contains(text, word) {
			tb.Errorf("want %q in:\n%s", word, text)
		}
	}
}

func textOf(tb testing.TB, result interface{ WriteText(w io.Writer) error }) string {
	tb.Helper()
	var text strings.Builder
	must(tb, result.WriteText(&text))
	return text.String()
}

// wantAllWithRepeats drains a queue, and wants messages 0 to count-1 in order,
// with none repeated from further back than bound.
func (s *scene) wantAllWithRepeats(queue string, count, bound int) {
	s.t.Helper()
	next := 0
	for _, number := range testbed.Numbers(s.target.Drain(s.t, queue, s.target.Depth(s.t, queue))) {
		switch {
		case number > next:
			s.t.Fatalf("%s has message %d before %d", queue, number, next)
		case number == next:
			next++
		case next-number > bound:
			s.t.Fatalf("%s repeats message %d after %d, more than %d back", queue, number, next-1, bound)
		}
	}
	want(s.t, queue+"'s distinct messages", next, count)
}

// wantNoLeftovers checks that nothing that a restore made for itself is still on the target.
func (s *scene) wantNoLeftovers() {
	s.t.Helper()
	var exchanges []struct{ Name string }
	s.target.Broker.API(s.t, "GET", testbed.Path("exchanges", s.target.Name), nil, &exchanges)
	for _, exchange := range exchanges {
		if strings.HasPrefix(exchange.Name, "rabbitmq-backup.") {
			s.t.Errorf("exchange %q is left over", exchange.Name)
		}
	}
}
