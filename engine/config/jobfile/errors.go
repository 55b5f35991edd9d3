package jobfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Error is a mistake at a place in a file.
type Error struct {
	File string
	// Line is 0 for what the file lacks altogether.
	Line int
	// Path is the setting's dotted name, or empty for a fault of syntax.
	Path    string
	Problem string
}

func (e *Error) Error() string {
	where := e.File
	if e.Line > 0 {
		where += fmt.Sprintf(": line %d", e.Line)
	}
	if e.Path != "" {
		where += ": " + e.Path
	}
	return where + ": " + e.Problem
}

// join lists the first faults in the order of their lines.
func join(faults []*Error) error {
	const mostShown = 50
	slices.SortStableFunc(faults, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, fault := range faults[:min(len(faults), mostShown)] {
		errs = append(errs, fault)
	}
	if len(faults) > mostShown {
		errs = append(errs, fmt.Errorf("and %d more", len(faults)-mostShown))
	}
	return errors.Join(errs...)
}

// Locate gives a fault in a setting its place in the file.
func (f *File) Locate(field *config.FieldError) *Error { return f.fault(field.Path, field.Problem) }

// fault points at the setting, or at the nearest section that is written.
func (f *File) fault(path, problem string) *Error {
	written := path
	for written != "" && !f.has(written) {
		written = parent(written)
	}
	return &Error{File: f.name, Line: f.lines[written], Path: path, Problem: problem}
}
