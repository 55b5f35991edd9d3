package plan

import (
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Facts are all that was read for a plan. The zero value of a fact causes no
// refusal, so a plan built from some of the facts shows which others it needs.
type Facts struct {
	Storage Storage
	// Target is nil if the job names none.
	Target *Target
}

// Storage is what the backup's storage, and this machine, showed.
type Storage struct {
	ID, Checksum string
	// Caveat is a doubt about which backup was opened.
	Caveat string
	// Unrestorable is why the backup's objects cannot be decrypted or read.
	Unrestorable error
	// HasDefinitions means that they were read, and DefinitionsErr is why not.
	HasDefinitions bool
	DefinitionsErr error
	// Prepared is the backup's definitions and queues, selected and mapped.
	Prepared *topology.Prepared
	// Damages are the selected segments that are missing or of the wrong size.
	Damages []manifest.Damage
	// Selected measures, by their keys, the selected messages of the segments that are [Part.Filtered].
	Selected map[string]Extent
	// Matches is what restore.messages found in the time window. It is nil without a filter, or if the segments were not read.
	Matches  *filter.Tally
	SpoolErr error
	// Journal is nil unless the backup was composed from a journal.
	Journal *Journal
	// LastGoodCopies are of the selected queues that the backup falls short of.
	LastGoodCopies manifest.LastGoodCopies
}

// Readable reports whether the selected segments can be opened.
func (s *Storage) Readable() bool { return s.Unrestorable == nil && len(s.Damages) == 0 }

// Target is what the broker showed.
type Target struct {
	Cluster Cluster
	// User and URLVhost are those in the AMQP URL.
	User, URLVhost string
	// Err is why the inspection ended early.
	Err error

	UserLimits  UserLimits
	Definitions Definitions
	// RollbackErr is why the snapshot of the target's definitions cannot be saved.
	RollbackErr error
	// Claims and Vhosts are by the names of the vhosts that get queues.
	Claims map[string]Claim
	Vhosts map[string]Vhost
	Queues map[QueueName]QueueFacts

	// Alarm means that an alarm kept some permissions from being tried.
	Alarm bool
	// ExchangesUntried means that write permission on exchanges can be neither read nor tried on this release.
	ExchangesUntried bool
	// MaxMessageSize is 0 if it was not asked for.
	MaxMessageSize int64
	// SizeAssumed means that MaxMessageSize is only the release's default.
	SizeAssumed bool
	// Impersonates is whether the user may publish another's user_id.
	Impersonates  Answer
	StreamPortErr error
}

// Answer is the result of a trial, which may be unknown.
type Answer int

// The answers.
const (
	Yes Answer = iota
	No
	Unknown
)

// UserLimits are the restoring user's own, by the broker's names for them.
type UserLimits struct {
	Known  bool
	Values map[string]int
}

// Definitions is the comparison of the backup's definitions with the target's.
type Definitions struct {
	topology.Diff

	// Before and After are the destination vhosts, or nil without management access.
	Before, After *definitions.Topology
	// SeesPermissions means that Before and After have users and permissions.
	SeesPermissions bool
	// Writes takes the target from Before to After.
	Writes *topology.Plan
}

// Claim says which other jobs are running in a vhost.
type Claim struct {
	// Taken are the wanted queues that another restore has claimed, sorted.
	Taken []string
	// Busy means that other restores are running, and this restore must wait for them.
	Busy bool
	// BackupReading means that queues may hold more messages than they show.
	BackupReading bool
	// Unchecked is why another restore may go unnoticed, if one may.
	Unchecked error
	// Closed means that the vhost is missing or closed to the user, so it has no claim.
	Closed bool
	// Queues are those that the vhost had. It is nil if they cannot be listed.
	Queues map[string]bool
}

// Vhost is a destination.
type Vhost struct {
	// Closed is why the user cannot connect to it now.
	Closed error
	// LoginRefused means that the broker refused the credentials.
	LoginRefused bool
	// Exchanges are those that messages are to be replayed to.
	Exchanges map[string]Exchange
}

// Exchange is one that messages are to be replayed to.
type Exchange struct{ Missing, Internal, Forbidden bool }

// Presence is whether a target queue exists.
type Presence int

// What is known of a queue.
const (
	// NotCounted has not been looked at, as its vhost may be closed to the user.
	NotCounted Presence = iota
	Absent
	Present
	// Forbidden may not be counted by the user.
	Forbidden
	// Unusable is exclusive to a client, or on a node that is down.
	Unusable
)

// Depth is one count of a target queue.
type Depth struct {
	Presence Presence
	// Err is the broker's reason for a queue that is Forbidden or Unusable.
	Err       error
	Ready     int64
	Consumers int
	// Held are in the queue but not ready, as when a client has yet to acknowledge them.
	// They are counted only where the queue must be empty, and has no ready message.
	Held int64
	// HeldUnknown means that the queue has consumers, and what they hold could not be counted.
	HeldUnknown bool
	// NotStream means that the backup has a stream of this name, but the target has another type of queue.
	NotStream bool
	// Expired is how many confirmed messages may have outlived their own TTL.
	// It is counted only for a shortfall.
	Expired   int64
	CountedAt time.Time
}

// QueueFacts are about one target queue.
type QueueFacts struct {
	Depth Depth
	// Sequence is the last publishing id that a stream has from this job, or nil if it was not learned.
	Sequence *int64
	// EntriesFit is whether the stream port takes the largest entry.
	EntriesFit Answer
	// MayPublishToStream was tried, where the permissions cannot be read.
	MayPublishToStream Answer
	// NoRoute is the exchange of a message that has no permitted way to this queue alone.
	NoRoute *string
}
