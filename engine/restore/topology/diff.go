package topology

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Action is what becomes of one definition.
type Action string

// The actions.
const (
	Create    Action = "create"
	Overwrite Action = "overwrite"
	Exists    Action = "already_there" // The target has the same object.
	Keep      Action = "keep"          // The target's object differs, and stays.
	Conflict  Action = "conflict"
	LeftOut   Action = "left_out"
	Changed   Action = "changed" // An extra line, which says how the object differs from the backup's.
)

var (
	printOrder = []Action{Create, Overwrite, Changed, LeftOut, Keep, Conflict, Exists}
	labels     = map[Action]struct{ symbol, words string }{
		Create: {"+", "create"}, Overwrite: {"^", "overwrite"}, Changed: {"~", "changed"}, LeftOut: {"-", "left out"},
		Keep: {"<", "keep the target's"}, Conflict: {"!", "conflict"}, Exists: {"=", "already there"},
	}
)

// Words names the action for a person.
func (a Action) Words() string { return labels[a].words }

// Change is one line of a diff. It holds no secret.
type Change struct {
	Action Action          `json:"action"`
	Object definitions.Key `json:"object"`
	Detail string          `json:"detail,omitempty"`
}

func (c Change) String() string {
	return labels[c.Action].symbol + " " + labels[c.Action].words + " " + c.describe()
}

func (c Change) describe() string {
	if c.Detail == "" {
		return c.Object.String()
	}
	return c.Object.String() + ": " + c.Detail
}

// Problem is a reason to refuse the restore.
type Problem struct { //nolint:errname // It is data in a plan first, and an error only when the plan is run.
	// Path is the setting at fault, or the setting that would lift the refusal, if any.
	Path   string `json:"path,omitempty"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (p Problem) Error() string {
	text := terminal.Sentences(p.Cause, p.Remedy)
	if p.Path == "" {
		return text
	}
	return p.Path + ": " + text
}

// Diff is what a restore does to the target's definitions, or why it cannot.
type Diff struct {
	Changes  []Change  `json:"changes"`
	Problems []Problem `json:"problems,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
}

// With returns the changes that have an action.
func (d *Diff) With(action Action) []Change {
	return slices.DeleteFunc(slices.Clone(d.Changes), func(c Change) bool { return c.Action != action })
}

// Grouped describes the changes that have an action, with one line for the objects that have the same detail.
func (d *Diff) Grouped(action Action) []string {
	var grouped groupedLines
	for _, c := range d.With(action) {
		grouped.add(c.Object, "%s", c.Detail)
	}
	return grouped.lines()
}

// Err returns all problems as one error, or nil.
func (d *Diff) Err() error {
	errs := make([]error, len(d.Problems))
	for i, problem := range d.Problems {
		errs[i] = problem
	}
	return errors.Join(errs...)
}

// WriteText prints the changes, grouped by action, below a line of totals.
func (d *Diff) WriteText(w io.Writer) error { return d.Page(terminal.Full).Print(w) }

// Page lays out [Diff.WriteText]. In brief, it counts what is already there, and a long list of creations.
// A changed queue is always listed, because applications must declare it as its line shows.
func (d *Diff) Page(detail terminal.Detail) *terminal.Page {
	const maxBriefCreations = 20
	var totals, lines []string
	for _, action := range printOrder {
		changes := d.With(action)
		if len(changes) == 0 {
			continue
		}
		slices.SortStableFunc(changes, func(a, b Change) int { return a.Object.Compare(b.Object) })
		totals = append(totals, fmt.Sprintf("%s %d", labels[action].words, len(changes)))
		switch brief := detail == terminal.Brief; {
		case brief && action == Exists:
			continue
		case brief && action == Create && len(changes) > maxBriefCreations:
			var routine []Change
			if changes, routine = d.splitChangedQueues(changes); len(routine) > 0 {
				lines = append(lines, labels[action].symbol+" "+action.Words()+" "+countByKind(routine))
			}
		}
		for _, c := range changes {
			lines = append(lines, c.String())
		}
	}
	var page terminal.Page
	page.Linef("Definitions: %s", cmp.Or(strings.Join(totals, ", "), "none"))
	for _, line := range lines {
		page.Linef("  %s", line)
	}
	return &page
}

func (d *Diff) splitChangedQueues(changes []Change) (changed, others []Change) {
	isChanged := map[definitions.Key]bool{}
	for _, c := range d.With(Changed) {
		isChanged[c.Object] = c.Object.Kind == definitions.KindQueue
	}
	for _, c := range changes {
		if isChanged[c.Object] {
			changed = append(changed, c)
		} else {
			others = append(others, c)
		}
	}
	return changed, others
}

func countByKind(changes []Change) string {
	counts := map[definitions.Kind]int{}
	for _, c := range changes {
		counts[c.Object.Kind]++
	}
	var parts []string
	for _, kind := range slices.Sorted(maps.Keys(counts)) {
		parts = append(parts, terminal.Count(counts[kind], string(kind)))
	}
	return strings.Join(parts, ", ")
}

func (d *Diff) note(action Action, key definitions.Key, format string, args ...any) {
	d.Changes = append(d.Changes, Change{action, key, fmt.Sprintf(format, args...)})
}

// Refuse adds a problem.
func (d *Diff) Refuse(path, cause, remedy string) {
	d.Problems = append(d.Problems, Problem{path, cause, remedy})
}

// Warn adds a warning.
func (d *Diff) Warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// Result is what became of a plan.
type Result struct {
	Diff

	// DryRun is true if the settings said to stop at the plan.
	DryRun bool `json:"dry_run,omitempty"`
	// Written is how many definitions the target has accepted.
	Written int `json:"written"`
	// Verified is true once all of them were read back and found the same.
	Verified bool `json:"verified"`
	// Rollback is where the snapshot of the target's earlier definitions went.
	Rollback string `json:"rollback,omitempty"`
}

// WriteText prints the diff, the warnings and the outcome. The problems are in
// the error that came with the result.
func (r *Result) WriteText(w io.Writer) error { return r.Page(terminal.Full).Print(w) }

// Page lays out [Result.WriteText].
func (r *Result) Page(detail terminal.Detail) *terminal.Page {
	page := r.Diff.Page(detail)
	for _, warning := range r.Warnings {
		page.Linef("Warning: %s", warning)
	}
	if r.Rollback != "" {
		page.Linef("Rollback snapshot: %s", r.Rollback)
	}
	switch written := terminal.Count(r.Written, "definition"); {
	case r.DryRun:
		page.Linef("Dry run: nothing was written.")
	case r.Verified && r.Written == 0:
		page.Linef("There was nothing to write.")
	case r.Verified:
		page.Linef("Wrote %s, and read them back.", written)
	case r.Written > 0:
		page.Linef("Wrote %s before stopping.", written)
	default:
		page.Linef("No write was completed.")
	}
	return page
}

// Finding is what is wrong with one object.
type Finding struct {
	key   definitions.Key
	cause string
}

func (f Finding) String() string { return fmt.Sprintf("%s (%s)", f.key, f.cause) }

// Enumerate names the first few of many things.
func Enumerate[T fmt.Stringer](things []T) string { return config.FirstFew(things, 3) }

// groupedLines gathers the objects that one sentence is true of, so that a plan
// of ten thousand queues does not say it ten thousand times.
type groupedLines struct {
	sentences []string
	objects   map[string][]definitions.Key
}

func (g *groupedLines) add(key definitions.Key, format string, args ...any) {
	if g.objects == nil {
		g.objects = map[string][]definitions.Key{}
	}
	sentence := fmt.Sprintf(format, args...)
	if g.objects[sentence] == nil {
		g.sentences = append(g.sentences, sentence)
	}
	g.objects[sentence] = append(g.objects[sentence], key)
}

func (g *groupedLines) lines() (lines []string) {
	for _, sentence := range g.sentences {
		lines = append(lines, Enumerate(slices.Compact(slices.Clone(g.objects[sentence])))+": "+sentence)
	}
	return lines
}
