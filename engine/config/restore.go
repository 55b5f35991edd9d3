package config

import (
	"cmp"
	"maps"
	"slices"
	"strings"
)

// PublishMode is how restored messages reach their queue.
type PublishMode string

// The publish modes.
const (
	PublishExchange PublishMode = "exchange"
	PublishDirect   PublishMode = "direct-to-queue"
	PublishReplay   PublishMode = "replay"
)

// TimeField is the clock that a time window is measured on.
type TimeField string

// The clocks.
const (
	BackedUpAt  TimeField = "backed_up_at"
	PublishedAt TimeField = "timestamp"
	StoredAt    TimeField = "stored_at"
	ArrivedAt   TimeField = "arrived_at"
)

// UserIDRule says what becomes of a message's user_id property.
type UserIDRule string

// The user_id rules.
const (
	UserIDKeep UserIDRule = "keep"
	UserIDDrop UserIDRule = "drop"
)

// NonemptyRule says what to do with a target queue that holds messages.
type NonemptyRule string

// The rules for a queue that is not empty.
const (
	NonemptyFail   NonemptyRule = "fail"
	NonemptyAppend NonemptyRule = "append"
)

// ConflictRule says what to do with a definition that differs on the target.
type ConflictRule string

// The conflict rules.
const (
	ConflictFail      ConflictRule = "fail"
	ConflictKeep      ConflictRule = "keep"
	ConflictOverwrite ConflictRule = "overwrite"
)

// Verification is how a restore checks its work.
type Verification string

// The kinds of verification.
const (
	VerifyCount   Verification = "count"
	VerifyContent Verification = "content"
)

// DefinitionsSelection limits a restore to part of the topology.
type DefinitionsSelection struct {
	Vhosts    []string `json:"vhosts,omitempty"    doc:"Virtual hosts to restore."`
	Queues    []string `json:"queues,omitempty"    doc:"Queues to restore, with the exchanges and bindings that feed them."`
	Exchanges []string `json:"exchanges,omitempty" doc:"Exchanges to restore."`
}

// Restore is the restore section.
type Restore struct {
	Queues               Selection            `json:"queues"                      doc:"The queues to bring back, by their names in the backup. Defaults to all." job:"defines"`
	TimeWindowStart      *Instant             `json:"time_window_start,omitempty" doc:"Restore no message before this time: epoch milliseconds or RFC 3339." job:"defines"`
	TimeWindowEnd        *Instant             `json:"time_window_end,omitempty"   doc:"Restore no message after this time: epoch milliseconds or RFC 3339." job:"defines"`
	TimeField            TimeField            `json:"time_field"                  doc:"The time that the window applies to: backed_up_at, timestamp (the publisher's), stored_at (streams) or arrived_at (the journal)." job:"defines"`
	AsOf                 *Moment              `json:"as_of,omitempty" doc:"Restore what the queues held at this time, from the journal: epoch milliseconds or RFC 3339. The restore resource refuses latest, which the executor and the restore_plan data source take: give it journal.stored_until of the status data source." job:"defines"`
	Messages             MessageFilter        `json:"messages,omitzero" doc:"Restore only the messages that match every key given here. Defaults to all." job:"defines"`
	QueueMapping         map[string]string    `json:"queue_mapping,omitempty"     doc:"New names for queues." job:"defines"`
	VhostMapping         map[string]string    `json:"vhost_mapping,omitempty"     doc:"New names for virtual hosts." job:"defines"`
	ExchangeMapping      map[string]string    `json:"exchange_mapping,omitempty"  doc:"New names for exchanges." job:"defines"`
	QueueTypes           map[string]QueueType `json:"queue_types,omitempty" doc:"New types for queues: classic or quorum, by the queue's name in the backup; * and ? are wildcards, and the narrower pattern wins. Arguments and policies are adapted, and a change that would lose behaviour is refused." job:"defines"`
	QueueArguments       map[string]Arguments `json:"queue_arguments,omitempty" doc:"Arguments to set on queues, by patterns as in queue_types, such as { orders = { x-max-length = 5000, x-max-priority = null } }. null removes an argument." job:"defines"`
	PublishMode          PublishMode          `json:"publish_mode"                doc:"exchange, direct-to-queue or replay." job:"defines"`
	RestoreDefinitions   bool                 `json:"restore_definitions"         doc:"Restore the topology before the messages." job:"defines"`
	DefinitionsSelection DefinitionsSelection `json:"definitions_selection"       doc:"The part of the topology to restore. Defaults to all." job:"defines"`

	CreateMissingQueues bool         `json:"create_missing_queues" doc:"Declare missing queues with their recorded arguments."`
	AllowPartial        bool         `json:"allow_partial"         doc:"Restore even if the backup lacks part of what is selected."`
	UserID              UserIDRule   `json:"user_id"               doc:"keep or drop the user_id property. Keeping the id of another user needs the impersonator tag."`
	OnNonemptyQueue     NonemptyRule `json:"on_nonempty_queue"     doc:"fail or append when a target queue already holds messages."`
	OnConflict          ConflictRule `json:"on_conflict"           doc:"What to do when a definition differs on the target: fail, keep (the target's version) or overwrite (policies and parameters only)."`
	OverwriteUsers      bool         `json:"overwrite_users"       doc:"Replace the passwords and permissions of users that the target already has."`
	RestoreLinks        bool         `json:"restore_links"         doc:"Restore shovels and federation, which connect to other brokers at once."`
	StreamEnabled       *bool        `json:"stream_enabled,omitempty" doc:"Set it to false to restore streams over AMQP 0-9-1, which converts their entries. Otherwise the target's stream port must answer."`
	Verify              Verification `json:"verify"                doc:"How the restore is checked: count compares queue depths, and content reads the messages back."`
	RollbackPath        string       `json:"rollback_path"         doc:"A local directory for the snapshot of the target's definitions, in place of the backup's folder."`

	PublisherConfirms       bool   `json:"publisher_confirms"          doc:"Confirms are always on; false is overridden with a warning."`
	MaxConcurrentQueues     int    `json:"max_concurrent_queues"       doc:"How many queues are restored at once. With 0 it is four, and more if they are small and the broker is far away."`
	ProduceBatchSize        int    `json:"produce_batch_size"          doc:"How many messages are written to the socket at once; twenty times as many for a stream with no rate limit."`
	RateLimitMessagesPerSec int    `json:"rate_limit_messages_per_sec" doc:"The most messages a second, over all queues; 0 is no limit."`
	CheckpointState         string `json:"checkpoint_state"            doc:"The SQLite file that records progress. Defaults to a file in the user's state directory."`
	CheckpointIntervalSecs  int    `json:"checkpoint_interval_secs"    doc:"The longest time between two checkpoints."`
	SpoolDir                string `json:"spool_dir,omitempty"         doc:"Where downloaded segments wait while they are verified. Defaults to the system's temporary directory."`

	DryRun            bool `json:"dry_run"             doc:"Print the plan and write nothing."`
	DefinitionsDryRun bool `json:"definitions_dry_run" doc:"The same as dry_run."`
}

func defaultRestore() Restore {
	return Restore{
		TimeField:              BackedUpAt,
		PublishMode:            PublishExchange,
		RestoreDefinitions:     true,
		UserID:                 UserIDKeep,
		OnNonemptyQueue:        NonemptyFail,
		OnConflict:             ConflictFail,
		Verify:                 VerifyCount,
		PublisherConfirms:      true,
		ProduceBatchSize:       100,
		CheckpointIntervalSecs: 60,
	}
}

// QueuesAtOnce is how many queues of any size may be in progress.
func (r Restore) QueuesAtOnce() int { return cmp.Or(r.MaxConcurrentQueues, defaultQueuesAtOnce) }

// Validate checks the restore section.
func (r Restore) Validate() error {
	f := findings{section: "restore"}
	f.include(r.Queues.Validate("restore.queues"))
	if r.TimeWindowStart != nil && r.TimeWindowEnd != nil && *r.TimeWindowEnd < *r.TimeWindowStart {
		f.add("time_window_end", "is before time_window_start, so no message can match. Swap them")
	}
	oneOf(&f, "time_field", r.TimeField, BackedUpAt, PublishedAt, StoredAt, ArrivedAt)
	r.checkAsOf(&f)
	f.include(r.Messages.Validate("restore.messages"))
	checkNames(&f, "queue_mapping", slices.Collect(maps.Values(r.QueueMapping)))
	checkNames(&f, "vhost_mapping", slices.Collect(maps.Values(r.VhostMapping)))
	checkNames(&f, "exchange_mapping", slices.Collect(maps.Values(r.ExchangeMapping)))
	for _, name := range slices.Sorted(maps.Values(r.QueueMapping)) {
		if strings.HasPrefix(name, "amq.") {
			f.add("queue_mapping", `%q starts with "amq.", which RabbitMQ reserves. Choose another name`, name)
		}
	}
	r.checkQueueChanges(&f)
	oneOf(&f, "publish_mode", r.PublishMode, PublishExchange, PublishDirect, PublishReplay)
	checkNames(&f, "definitions_selection.vhosts", r.DefinitionsSelection.Vhosts)
	checkNames(&f, "definitions_selection.queues", r.DefinitionsSelection.Queues)
	checkNames(&f, "definitions_selection.exchanges", r.DefinitionsSelection.Exchanges)
	oneOf(&f, "user_id", r.UserID, UserIDKeep, UserIDDrop)
	oneOf(&f, "on_nonempty_queue", r.OnNonemptyQueue, NonemptyFail, NonemptyAppend)
	oneOf(&f, "on_conflict", r.OnConflict, ConflictFail, ConflictKeep, ConflictOverwrite)
	oneOf(&f, "verify", r.Verify, VerifyCount, VerifyContent)
	inRange(&f, "max_concurrent_queues", r.MaxConcurrentQueues, 0, maxConcurrentQueues)
	inRange(&f, "produce_batch_size", r.ProduceBatchSize, 1, maxBatchSize)
	notNegative(&f, "rate_limit_messages_per_sec", r.RateLimitMessagesPerSec)
	inRange(&f, "checkpoint_interval_secs", r.CheckpointIntervalSecs, 1, maxIntervalSecs)
	localPath(&f, "checkpoint_state", r.CheckpointState)
	localPath(&f, "rollback_path", r.RollbackPath)
	localPath(&f, "spool_dir", r.SpoolDir)
	return f.err()
}
