// Package report is the record of one run of a restore, as JSON and as text.
package report

import (
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

// Status is how a run ended.
type Status string

// The ways in which a run can end.
const (
	Restored Status = "restored"
	// AlreadyFinished published nothing, because an earlier run restored everything.
	AlreadyFinished Status = "already_finished"
	// DryRun wrote nothing; the report's Plan is the result.
	DryRun Status = "dry_run"
	// Refused wrote nothing, because the plan has problems.
	Refused     Status = "refused"
	Interrupted Status = "interrupted"
	Failed      Status = "failed"
)

// Report is the record of one run, for an audit. It holds no message content
// and no secrets.
type Report struct {
	Status      Status               `json:"status"`
	Error       string               `json:"error,omitempty"`
	Backup      plan.Origin          `json:"backup"`
	Target      plan.Cluster         `json:"target"`
	StartedAt   time.Time            `json:"started_at"`
	FinishedAt  time.Time            `json:"finished_at"`
	PublishMode config.PublishMode   `json:"publish_mode"`
	Verify      config.Verification  `json:"verify"`
	Window      *plan.Window         `json:"time_window,omitempty"`
	Filter      config.MessageFilter `json:"message_filter,omitzero"`
	Excluded    plan.Excluded        `json:"excluded,omitempty"`

	ExpectedMessages int64 `json:"expected_messages"`
	// RestoredMessages were confirmed by the target, in this run or before it.
	RestoredMessages int64 `json:"restored_messages"`
	// PublishedMessages is the part of RestoredMessages that this run sent.
	PublishedMessages int64   `json:"published_messages"`
	Queues            []Queue `json:"queues"`
	// Definitions is nil if the run had none to restore.
	Definitions *topology.Result `json:"definitions,omitempty"`

	Checkpoint Checkpoint `json:"checkpoint"`
	Warnings   []string   `json:"warnings,omitempty"`
	Unchecked  []string   `json:"unchecked,omitempty"`
	// Plan is set when the run went no further: a dry run or a refusal.
	Plan *plan.Plan `json:"plan,omitempty"`
}

// Warn adds the warnings that the report does not have yet.
func (r *Report) Warn(warnings ...string) { r.Warnings = appendNew(r.Warnings, warnings) }

// AddFindings adds what a check after the plan has found.
func (r *Report) AddFindings(found plan.Findings) {
	r.Warnings, r.Unchecked = appendNew(r.Warnings, found.Warnings), appendNew(r.Unchecked, found.Unchecked)
}

func appendNew(lines, more []string) []string {
	for _, line := range more {
		if !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

// AddPlan takes over the plan's findings, and adds each queue as the plan found it.
func (r *Report) AddPlan(p *plan.Plan) {
	r.Warnings, r.Unchecked = slices.Clone(p.Warnings), slices.Clone(p.Unchecked)
	for _, q := range p.Work.Queues {
		r.Queues = append(r.Queues, Queue{
			Source: q.Source, Target: q.Target, Type: q.Type, Expected: q.Messages, OutsideWindow: q.OutsideWindow, UnseenMessages: q.UnseenMessages,
			Unmatched: q.Unmatched, Journal: q.Journal,
			Confirmed: q.Start.Confirmed, Resumed: q.Start.Confirmed, Existing: q.Start.Existing, MaybeTwice: q.Start.MaybeTwice,
			Notes: slices.Clone(q.Notes),
		})
	}
}

// Finish adds up the queues, and records the run's error, if it has one.
func (r *Report) Finish(err error, interrupted bool) {
	r.FinishedAt = time.Now().UTC()
	for _, q := range r.Queues {
		r.ExpectedMessages += q.Expected
		r.RestoredMessages += q.Confirmed
		r.PublishedMessages += q.Confirmed - q.Resumed
	}
	if err == nil {
		return
	}
	if r.Error = err.Error(); interrupted {
		r.Status = Interrupted
	} else if r.Status != Refused {
		r.Status = Failed
	}
}

// Queue is what became of one queue.
type Queue struct {
	Source plan.QueueName   `json:"source"`
	Target plan.QueueName   `json:"target"`
	Type   config.QueueType `json:"queue_type"`

	Expected  int64 `json:"expected"`
	Confirmed int64 `json:"confirmed"`
	// Found is the target's depth afterwards; nil if this run did not read it.
	Found *int64 `json:"found"`
	// Existing is what the target held before the job began.
	Existing int64 `json:"existing,omitempty"`
	// Resumed is the part of Confirmed that earlier runs sent.
	Resumed int64 `json:"resumed,omitempty"`
	// Recognized is the part of Resumed that the checkpoint lacked, and that this run found in the queue.
	Recognized int64 `json:"recognized,omitempty"`
	// MaybeTwice is the most messages that resumed runs have repeated, as they could not tell what had arrived.
	MaybeTwice    int64 `json:"maybe_twice,omitempty"`
	OutsideWindow int64 `json:"outside_window,omitempty"`
	Unmatched     int64 `json:"unmatched,omitempty"`
	// UnseenMessages is as in [plan.Transfer].
	UnseenMessages *int64 `json:"unseen_messages"`
	// Journal is as in [plan.Transfer].
	Journal *timeline.Account `json:"journal,omitempty"`
	// Verified is the check that the queue passed, if any.
	Verified config.Verification `json:"verified,omitempty"`

	// Offsets is set for a stream that was restored over the stream protocol.
	Offsets *offsets.Map `json:"offsets,omitempty"`

	Delivery Delivery `json:"delivery"`
	Notes    []string `json:"notes,omitempty"`
	Error    string   `json:"error,omitempty"`
}

// Note adds the notes that the queue does not have yet.
func (q *Queue) Note(notes ...string) { q.Notes = appendNew(q.Notes, notes) }

// Delivery counts the ways by which this run sent a queue's messages, and what
// it changed in them.
type Delivery struct {
	OriginalExchange int64 `json:"original_exchange"`
	DefaultExchange  int64 `json:"default_exchange"`
	PrivateExchange  int64 `json:"private_exchange"`
	StreamProtocol   int64 `json:"stream_protocol"`

	// CountersRemoved carried a count or offset that the source added on delivery.
	CountersRemoved int64 `json:"counters_removed,omitempty"`
	UserIDsDropped  int64 `json:"user_ids_dropped,omitempty"`
	// Converted changed between the formats of streams and of queues.
	Converted int64 `json:"converted,omitempty"`
}

// Checkpoint says where progress is kept, and what a kill can cost.
type Checkpoint struct {
	Path string `json:"path,omitempty"`
	// SyncedTo is the key of the copy in storage, if there is one.
	SyncedTo string `json:"synced_to,omitempty"`
	// Resumed means that this run continued an earlier one.
	Resumed bool `json:"resumed"`
	// DuplicateBound is the most messages that a queue in progress gets twice
	// after a kill, when the job resumes from Path and cannot tell what arrived.
	DuplicateBound int64 `json:"duplicate_bound"`
	// SyncedBoundSecs adds to that bound, when the job resumes from the copy:
	// what was published in this many seconds may be sent again.
	SyncedBoundSecs float64 `json:"synced_bound_secs,omitempty"`
}
