package remote

import (
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// sentinels are the errors that callers test for, under their names on the wire.
var sentinels = map[string]error{
	"canceled":          context.Canceled,
	"deadline_exceeded": context.DeadlineExceeded,
	"backup_not_found":  archive.ErrNotFound,
	"backup_unfinished": archive.ErrUnfinished,
	"backup_finished":   archive.ErrFinished,
	"checksum_differs":  archive.ErrChecksum,
	"backup_damaged":    archive.ErrDamaged,
}

// failure is an error that has crossed between processes. It has the
// original's text, and matches the same sentinels and field errors.
type failure struct {
	Text      string               `json:"text"`
	Sentinels []string             `json:"sentinels,omitempty"`
	Fields    []*config.FieldError `json:"fields,omitempty"`
}

func newFailure(err error) *failure {
	if err == nil {
		return nil
	}
	f := &failure{Text: err.Error(), Fields: config.FieldErrors(err)}
	for name, sentinel := range sentinels {
		if errors.Is(err, sentinel) {
			f.Sentinels = append(f.Sentinels, name)
		}
	}
	return f
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Unwrap() []error {
	var causes []error
	for _, name := range f.Sentinels {
		if sentinel, ok := sentinels[name]; ok {
			causes = append(causes, sentinel)
		}
	}
	for _, field := range f.Fields {
		causes = append(causes, field)
	}
	return causes
}
