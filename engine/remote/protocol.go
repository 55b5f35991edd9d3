// Package remote makes the engine's calls through an executor process. It
// holds both ends.
//
// Each call has a process of its own, and the two sides exchange JSON lines.
// The executor says hello; the caller sends one request and keeps stdin open;
// the executor sends logs and events, then an outcome, and exits. Closing stdin
// asks it to stop, so a caller that dies cannot leave a job running.
package remote

import (
	"encoding/json"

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
