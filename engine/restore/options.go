package restore

import (
	"cmp"
	"time"
)

const defaultStallTimeout = 5 * time.Minute

// Options are what a front end decides about a restore, beside the user's job.
type Options struct {
	// Restart ignores the progress of earlier runs. It empties no queue.
	Restart bool `json:"restart,omitempty"`
	// Adopt takes a job that has already finished as done, with a warning.
	Adopt bool `json:"adopt,omitempty"`
	// SyncByDefault copies the checkpoint to storage although the job names no
	// offset_storage.s3_key. Storage that cannot be written is then no error.
	SyncByDefault bool `json:"sync_by_default,omitempty"`
	// StallTimeout is how long the broker may confirm nothing, without saying
	// that it is blocked, before the restore fails. Zero means five minutes.
	StallTimeout time.Duration `json:"stall_timeout,omitempty"`
	// RestartWith names, for remedies, the front end's way to start a job again.
	// The default is the executor's flag.
	RestartWith string `json:"restart_with,omitempty"`
}

func (o Options) restartWith() string { return cmp.Or(o.RestartWith, "--restart") }
