package plan

import (
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Plan is what a restore will do. Backup, Contents and Caveats come from the backup and
// the configuration alone, so they are the same on every call; all that
// depends on the live target is in the other fields.
type Plan struct {
	Backup      Origin             `json:"backup"`
	Contents    Contents           `json:"contents"`
	Caveats     Caveats            `json:"caveats,omitzero"`
	PublishMode config.PublishMode `json:"publish_mode"`
	// Window is nil if messages of any time are restored.
	Window *Window `json:"time_window,omitempty"`
	// Filter is zero if every message of that time is restored.
	Filter config.MessageFilter `json:"message_filter,omitzero"`

	// LastGoodCopies are of the selected queues that the backup falls short of. They depend on the other backups in storage.
	LastGoodCopies manifest.LastGoodCopies `json:"last_good_copies,omitempty"`

	// Target is nil if none was checked.
	Target *Cluster `json:"target,omitempty"`
	// Login is the user that publishes to that target.
	Login string `json:"login,omitempty"`
	// Changes are what becomes of each definition on that target.
	Changes []topology.Change `json:"changes,omitempty"`
	// ResumedMessages were confirmed in earlier runs, and are not sent again.
	ResumedMessages int64 `json:"resumed_messages,omitempty"`
	// MayFindMore means that the restore will read queues for more such messages, which a plan may not do.
	MayFindMore bool `json:"may_find_more,omitempty"`
	// AlreadyFinished means that an earlier run left nothing to do.
	AlreadyFinished bool `json:"already_finished,omitempty"`

	Findings

	// Work is nil in a plan that is only shown.
	Work *Work `json:"-"`
}

// Findings are what the checks of a plan find.
type Findings struct {
	// Problems are the reasons to refuse the restore.
	Problems []Problem `json:"problems,omitempty"`
	Warnings []string  `json:"warnings,omitempty"`
	// Unchecked names the checks that could not be made, and why.
	Unchecked []string `json:"unchecked,omitempty"`
}

// WithoutWork returns the plan as front ends get it.
func (p *Plan) WithoutWork() *Plan {
	shown := *p
	shown.Work = nil
	return &shown
}

// Window is the time from which messages are restored, with both ends included.
type Window struct {
	Field config.TimeField `json:"field"`
	// Start and End are in RFC 3339 form, or empty for an open end.
	Start string `json:"start,omitempty"`
	End   string `json:"end,omitempty"`
	// AsOf means that the messages are those that the queues held at End.
	AsOf bool `json:"as_of,omitempty"`
}

// WindowOf returns the settings' window, or nil if they have none.
func WindowOf(settings config.Restore) *Window {
	start, end := settings.TimeWindowStart, settings.TimeWindowEnd
	if start == nil && end == nil && !settings.ReadsJournal() {
		return nil
	}
	window := &Window{Field: settings.TimeField}
	if settings.AsOf != nil {
		window.Field, window.AsOf = config.ArrivedAt, true
	}
	if start != nil {
		window.Start = instant(int64(*start))
	}
	if end != nil {
		window.End = instant(int64(*end))
	}
	return window
}

// Origin identifies the backup that is restored.
type Origin struct {
	ID               string          `json:"backup_id"`
	ManifestChecksum string          `json:"manifest_checksum"`
	Status           manifest.Status `json:"status"`
	// CreatedAt is in milliseconds since the epoch.
	CreatedAt int64   `json:"created_at"`
	Source    Cluster `json:"source"`
}

// OriginOf identifies the backup that is stored under id.
func OriginOf(manifest *manifest.Manifest, id, checksum string) Origin {
	return Origin{
		ID: id, ManifestChecksum: checksum, Status: manifest.Status, CreatedAt: manifest.CreatedAt,
		Source: Cluster{Name: manifest.SourceCluster, Version: manifest.RabbitMQVersion},
	}
}

// Cluster identifies a broker, without its credentials.
type Cluster struct {
	Name    string `json:"name"`
	Version string `json:"rabbitmq_version"`
	Address string `json:"address,omitempty"`
}

// Contents is what goes where.
type Contents struct {
	TotalMessages int64 `json:"total_messages"`
	// Queues are sorted by their source's vhost and name.
	Queues []Transfer `json:"queues"`
	// Excluded are the backup's queues that have messages, and are not selected. The largest come first.
	Excluded Excluded `json:"excluded,omitempty"`
	// Definitions is nil if none are restored.
	Definitions *topology.Summary `json:"definitions,omitempty"`
	// DefinitionsSavedAt is when a continuous backup saved them, in milliseconds since the epoch. It is 0 for any other.
	DefinitionsSavedAt int64 `json:"definitions_saved_at,omitempty"`
}

// Transfer is the messages of one queue in the backup, and their destination.
type Transfer struct {
	Source QueueName        `json:"source"`
	Target QueueName        `json:"target"`
	Type   config.QueueType `json:"queue_type"`
	// NewType is the type that queue_types gives the queue, if that is another.
	NewType  config.QueueType `json:"new_queue_type,omitempty"`
	Messages int64            `json:"messages"`
	// OutsideWindow is how many more the backup holds outside the time window.
	OutsideWindow int64 `json:"outside_window,omitempty"`
	// Unmatched is how many more it holds inside the window, which do not match restore.messages.
	Unmatched int64 `json:"unmatched,omitempty"`
	// UnseenMessages were in the source queue, where the backup could not read
	// them. It is nil if the number is unknown.
	UnseenMessages *int64 `json:"unseen_messages"`
	// Shortfall continues a sentence about a queue that the backup does not have whole.
	Shortfall string `json:"shortfall,omitempty"`
	// Journal says how the messages were chosen, in a restore from the journal.
	Journal *timeline.Account `json:"journal,omitempty"`
}

// inWindow is how many messages would be restored without restore.messages.
func (t Transfer) inWindow() int64 { return t.Messages + t.Unmatched }

// QueueName is a queue's name within a cluster.
type QueueName struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
}

// String names the queue in a sentence, with control characters escaped.
func (q QueueName) String() string {
	return strconv.Quote(q.Name) + " in vhost " + strconv.Quote(q.Vhost)
}

// Problem is one reason to refuse a restore.
type Problem struct {
	// Setting is the dotted YAML name of the setting most concerned, if any.
	Setting string `json:"setting,omitempty"`
	Cause   string `json:"cause"`
	Remedy  string `json:"remedy,omitempty"`
}

// String gives the cause and the remedy as two sentences.
func (p Problem) String() string { return topology.Problem{Cause: p.Cause, Remedy: p.Remedy}.Error() }

// RefusedError is a restore that was not begun, because its plan has problems.
type RefusedError struct {
	Problems []Problem `json:"problems"`
}

func (e *RefusedError) Error() string {
	return "the restore is refused, and nothing was written:" + Bullets(e.Problems)
}

// Bullets lists problems, each on a new line.
func Bullets(problems []Problem) string {
	var text strings.Builder
	for _, problem := range problems {
		text.WriteString("\n  - " + problem.String())
	}
	return text.String()
}

// Err returns a [*RefusedError] if there are problems.
func (f *Findings) Err() error {
	if len(f.Problems) == 0 {
		return nil
	}
	return &RefusedError{Problems: f.Problems}
}
