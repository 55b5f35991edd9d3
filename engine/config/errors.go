package config

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// FieldError is a setting that cannot be used. Front ends turn Path into a
// line of YAML or a Terraform attribute.
type FieldError struct {
	// Path is the setting's dotted YAML name, such as "storage.bucket".
	Path string `json:"path"`
	// Problem gives the cause and the remedy. It never quotes a secret.
	Problem string `json:"problem"`
}

func (e *FieldError) Error() string { return e.Path + ": " + e.Problem }

// FieldErrors returns every [FieldError] that err wraps or joins, in order.
func FieldErrors(err error) []*FieldError {
	switch err := err.(type) { //nolint:errorlint // this is the walk over the tree
	case *FieldError:
		return []*FieldError{err}
	case interface{ Unwrap() error }:
		return FieldErrors(err.Unwrap())
	case interface{ Unwrap() []error }:
		var all []*FieldError
		for _, inner := range err.Unwrap() {
			all = append(all, FieldErrors(inner)...)
		}
		return all
	}
	return nil
}

// findings collects the errors of one section, so that all are reported at once.
type findings struct {
	section string
	errs    []error
}

func (f *findings) add(key, format string, args ...any) {
	f.errs = append(f.errs, &FieldError{Path: strings.Trim(f.section+"."+key, "."), Problem: fmt.Sprintf(format, args...)})
}

// include takes nil too, which err leaves out.
func (f *findings) include(err error) { f.errs = append(f.errs, err) }

func (f *findings) err() error { return errors.Join(f.errs...) }

func inRange[N int | int64](f *findings, key string, value, lowest, highest N) {
	if value < lowest || value > highest {
		f.add(key, "%d is out of range. Use a value from %d to %d", value, lowest, highest)
	}
}

func notNegative[N int | int64](f *findings, key string, value N) {
	if value < 0 {
		f.add(key, "%d is negative. Use 0 or more", value)
	}
}

// localPath refuses a ~ that would become a directory of that name.
func localPath(f *findings, key, path string) {
	if path == "~" || strings.HasPrefix(path, "~/") {
		f.add(key, "starts with ~, which only a shell expands. Write the full path")
	}
}

func oneOf[S ~string](f *findings, key string, value S, choices ...S) {
	if slices.Contains(choices, value) {
		return
	}
	names := make([]string, len(choices))
	for i, choice := range choices {
		names[i] = string(choice)
	}
	f.add(key, "%q is not known. Use one of %s", value, strings.Join(names, ", "))
}

// Capped returns the first lines, and then one that counts the rest.
func Capped(lines []string, limit int) []string {
	if len(lines) <= limit {
		return lines
	}
	return append(lines[:limit:limit], fmt.Sprintf("and %d more", len(lines)-limit))
}

// FirstFew names up to limit things for a message, and counts the rest.
func FirstFew[T fmt.Stringer](things []T, limit int) string {
	names := make([]string, len(things))
	for i, thing := range things {
		names[i] = thing.String()
	}
	return strings.Join(Capped(names, limit), ", ")
}
