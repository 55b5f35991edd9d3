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
	// Path is the setting's dotted name, or empty for a syntax error.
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

// join lists the first errors in the order of their lines.
func join(problems []*Error) error {
	const maxShown = 50
	slices.SortStableFunc(problems, func(a, b *Error) int { return cmp.Compare(a.Line, b.Line) })
	var errs []error
	for _, problem := range problems[:min(len(problems), maxShown)] {
		errs = append(errs, problem)
	}
	if len(problems) > maxShown {
		errs = append(errs, fmt.Errorf("and %d more", len(problems)-maxShown))
	}
	return errors.Join(errs...)
}

// Locate adds the file and line to an error in a setting.
func (f *File) Locate(field *config.FieldError) *Error { return f.errorAt(field.Path, field.Problem) }

// errorAt points at the setting, or at the nearest section that is written.
func (f *File) errorAt(path, problem string) *Error {
	written := path
	for written != "" && !f.has(written) {
		written = parent(written)
	}
	return &Error{File: f.name, Line: f.lines[written], Path: path, Problem: problem}
}
