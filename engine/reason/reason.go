// Package reason says why a backup is incomplete, as a code for programs and a
// text for people.
package reason

import "fmt"

// Reason is a cause with its remedy. Code decides on Code; Text may be reworded
// in any release. As an error, a Reason concerns one queue and fails no job.
type Reason struct { //nolint:errname // It is data in a manifest first, and an error second.
	Code Code   `json:"code" doc:"The reason as a code, which stays the same in every release."`
	Text string `json:"text" doc:"The reason, for a person."`
}

func (r Reason) Error() string { return r.Text }

// Is makes [errors.Is] compare codes.
func (r Reason) Is(target error) bool {
	other, ok := target.(Reason)
	return ok && other.Code == r.Code
}

// Because returns a reason with this code.
func (c Code) Because(format string, args ...any) Reason {
	return Reason{Code: c, Text: fmt.Sprintf(format, args...)}
}
