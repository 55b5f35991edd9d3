package provider_test

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// A run is what one Terraform command did, read from its JSON output.
type run struct {
	t           testing.TB
	output      string
	err         error
	diagnostics []diagnostic
	// changes are those planned, as "action address".
	changes []string
}

type diagnostic struct {
	Severity, Summary, Detail string
	Snippet                   struct{ Context, Code string }
}

func (d diagnostic) String() string {
	return d.Severity + ": " + d.Summary + "\n" + d.Detail + "\nin " + d.Snippet.Context + "\nat " + strings.TrimSpace(d.Snippet.Code)
}

func (s *site) plan(args ...string) run {
	return s.run(append([]string{"plan", "-json"}, args...)...)
}

func (s *site) apply(args ...string) run {
	return s.run(append([]string{"apply", "-json", "-auto-approve"}, args...)...)
}

func (s *site) run(args ...string) run {
	output, err := s.Command(s.t.Context(), args...).CombinedOutput()
	r := run{t: s.t, output: string(output), err: err}
	for decoder := json.NewDecoder(strings.NewReader(r.output)); ; {
		var message struct {
			Type        string
			Diagnostic  diagnostic
			Diagnostics []diagnostic
			Change      struct {
				Action   string
				Resource struct{ Addr string }
			}
		}
		if decoder.Decode(&message) != nil {
			return r
		}
		r.diagnostics = append(r.diagnostics, message.Diagnostics...)
		switch change := message.Change; {
		case message.Type == "diagnostic":
			r.diagnostics = append(r.diagnostics, message.Diagnostic)
		case message.Type == "planned_change" && strings.HasPrefix(change.Resource.Addr, "rabbitmqbackup_"):
			r.changes = append(r.changes, change.Action+" "+change.Resource.Addr)
		}
	}
}

func (r run) String() string {
	if len(r.diagnostics) == 0 {
		return r.output
	}
	var all []string
	for _, d := range r.diagnostics {
		all = append(all, d.String())
	}
	return strings.Join(all, "\n\n")
}

func (r run) succeeds() run {
	r.t.Helper()
	if r.err != nil {
		r.t.Fatalf("%v:\n%v", r.err, r)
	}
	return r
}

// plans checks that the run succeeded with exactly these changes to the provider's resources.
func (r run) plans(want ...string) run {
	r.t.Helper()
	r.succeeds()
	if diff := cmp.Diff(slices.Sorted(slices.Values(want)), slices.Sorted(slices.Values(r.changes))); diff != "" {
		r.t.Fatalf("planned changes (-want +got):\n%s\n%v", diff, r)
	}
	return r
}

// fails checks for one error that has all the parts. "at " precedes the line that it points at.
func (r run) fails(parts ...string) run {
	r.t.Helper()
	if r.err == nil || !r.has("error", parts) {
		r.t.Fatalf("exit %v, and no error with %q in:\n%v", r.err, parts, r)
	}
	return r
}

func (r run) warns(parts ...string) run {
	r.t.Helper()
	if !r.has("warning", parts) {
		r.t.Errorf("no warning with %q in:\n%v", parts, r)
	}
	return r
}

func (r run) has(severity string, parts []string) bool {
	return slices.ContainsFunc(r.diagnostics, func(d diagnostic) bool {
		lacks := func(part string) bool { return !strings.Contains(d.String(), part) }
		return d.Severity == severity && !slices.ContainsFunc(parts, lacks)
	})
}
