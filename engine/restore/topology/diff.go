// Package topology is the definitions half of a restore.
//
// [Prepare] works out from the backup alone what should exist, [NewPlan]
// compares that with the target, and [Plan.Apply] writes the difference. Each
// step can be repeated: what an earlier run wrote is found to be already there.
package topology

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// Action is what becomes of one definition.
type Action string

// The actions.
const (
	Create    Action = "create"
	Overwrite Action = "overwrite"
	// Exists is on the target already, and the same.
	Exists Action = "already_there"
	// Keep differs on the target, and stays as it is there.
	Keep     Action = "keep"
	Conflict Action = "conflict"
	LeftOut  Action = "left_out"
	// Changed says how an object differs from the backup's. It comes beside the
	// object's other line.
	Changed Action = "changed"
)

// actions has the order, symbol and words of each action in a printed diff.
var actions = []struct {
	action        Action
	symbol, words string
}{
	{Create, "+", "create"},
	{Overwrite, "^", "overwrite"},
	{Changed, "~", "changed"},
	{LeftOut, "-", "left out"},
	{Keep, "<", "keep the target's"},
	{Conflict, "!", "conflict"},
	{Exists, "=", "already there"},
}

// Change is one line of a diff. It holds no secret.
type Change struct {
	Action Action          `json:"action"`
	Object definitions.Key `json:"object"`
	Detail string          `json:"detail,omitempty"`
}

func (c Change) String() string {
	for _, a := range actions {
		if a.action == c.Action {
			return a.symbol + " " + a.words + " " + c.describe()
		}
	}
	return c.describe()
}

func (c Change) describe() string {
	if c.Detail == "" {
		return c.Object.String()
	}
	return c.Object.String() + ": " + c.Detail
}

// Problem is a reason to refuse the restore.
type Problem struct { //nolint:errname // It is data in a plan first, and an error only when the plan is run.
	// Path is the setting at fault, or the one that would lift the refusal, if any.
	Path   string `json:"path,omitempty"`
	Cause  string `json:"cause"`
	Remedy string `json:"remedy"`
}

func (p Problem) Error() string {
	text := p.Cause
	if p.Remedy != "" {
		text += "; " + p.Remedy
	}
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

// Count returns the number of lines with an action.
func (d *Diff) Count(action Action) int {
	count := 0
	for _, c := range d.Changes {
		if c.Action == action {
			count++
		}
	}
	return count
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
func (d *Diff) WriteText(w io.Writer) error {
	var totals []string
	var lines strings.Builder
	changes := slices.SortedStableFunc(slices.Values(d.Changes), func(a, b Change) int { return a.Object.Compare(b.Object) })
	for _, a := range actions {
		if count := d.Count(a.action); count > 0 {
			totals = append(totals, fmt.Sprintf("%s %d", a.words, count))
		}
		for _, c := range changes {
			if c.Action == a.action {
				lines.WriteString("  " + c.String() + "\n")
			}
		}
	}
	if len(totals) == 0 {
		totals = []string{"none"}
	}
	_, err := fmt.Fprintf(w, "Definitions: %s\n%s", strings.Join(totals, ", "), &lines)
	return err
}

func (d *Diff) note(action Action, key definitions.Key, format string, args ...any) {
	d.Changes = append(d.Changes, Change{action, key, fmt.Sprintf(format, args...)})
}

func (d *Diff) refuse(path, cause, remedy string) {
	d.Problems = append(d.Problems, Problem{path, cause, remedy})
}

// refuseFields records each [config.FieldError] in err. Its text includes the remedy.
func (d *Diff) refuseFields(err error) {
	for _, field := range config.FieldErrors(err) {
		d.refuse(field.Path, field.Problem, "")
	}
}

func (d *Diff) warn(format string, args ...any) {
	d.Warnings = append(d.Warnings, fmt.Sprintf(format, args...))
}

// some names the first few of many things.
func some[T fmt.Stringer](things []T) string {
	const named = 3
	return config.FirstFew(things, named)
}
