// Package remote makes the engine's calls through an executor process. It
// holds both ends.
//
// Each call has a process of its own, and the two sides exchange JSON lines.
// The executor says hello; the caller sends one request and keeps stdin open;
// the executor sends logs and events, then an outcome, and exits. Closing stdin
// asks it to stop, so a caller that dies cannot leave a job running.
package remote

import (
	"context"
	"encoding/json"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// protocolVersion changes whenever an executor and a caller of different
// releases could misunderstand each other.
const protocolVersion = 1

// hello is the executor's first line. Its shape never changes.
type hello struct {
	Protocol int    `json:"protocol"`
	Version  string `json:"version"`
}

// request is the caller's only line. It holds the job's secrets.
type request struct {
	Call     string          `json:"call"`
	Argument json.RawMessage `json:"argument"`
}

// message is any later line from the executor. One field is set.
type message struct {
	// Log is a record as [slog.JSONHandler] writes it.
	Log     json.RawMessage `json:"log,omitempty"`
	Event   *event.Event    `json:"event,omitempty"`
	Outcome *outcome        `json:"outcome,omitempty"`
}

// outcome ends a call. A failed restore has both a result and a failure.
type outcome struct {
	Result  json.RawMessage `json:"result,omitempty"`
	Failure *failure        `json:"failure,omitempty"`
}

// sentinels are the errors that callers test for, under their names on the wire.
var sentinels = map[string]error{
	"canceled":          context.Canceled,
	"deadline_exceeded": context.DeadlineExceeded,
	"backup_not_found":  archive.ErrNotFound,
	"backup_unfinished": archive.ErrUnfinished,
	"backup_finished":   archive.ErrFinished,
	"checksum_differs":  archive.ErrChecksum,
	"only_copy":         catalog.ErrOnlyCopy,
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
