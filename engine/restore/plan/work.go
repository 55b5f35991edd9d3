package plan

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Work is the part of a plan that its execution reads.
type Work struct {
	// Queues are in the order of [Contents.Queues].
	Queues  []*Queue
	Mapping definitions.Mapping
	// LacksDefinitions means that the definitions to restore are unreadable, so no target is checked.
	LacksDefinitions bool

	// Job is the progress to go on from. With DropProgress, the checkpoint is emptied first.
	Job          JobProgress
	DropProgress bool
	// Pin says which messages a restore from the journal has chosen.
	Pin *timeline.Pin

	// Version is the target's release.
	Version     broker.Version
	Definitions *topology.Plan
	// Vhosts are those that get queues, by name.
	Vhosts map[string]Destination
	// Connections is how many may be used side by side for one task.
	Connections int
	// ChannelsToSpare means that the user is known to have no limit on channels.
	ChannelsToSpare bool
	// MayWiden means that distance may add connections: max_concurrent_queues is not set, and neither the
	// user nor a vhost has a limit, of which applications may need the rest.
	MayWiden bool
}

// MaxWidth is how many small queues may be in progress, unless max_concurrent_queues says otherwise.
const MaxWidth = 64

// Widths returns how many connections a task on small queues uses at least and at most, if it needs nearby on a local network.
func (w *Work) Widths(nearby int) (least, most int) {
	if least = min(nearby, w.Connections); w.MayWiden {
		return least, MaxWidth
	}
	return least, least
}

// Destination is a vhost that gets queues.
type Destination struct {
	// Topology is the vhost as it will be, or nil if the management API does not show it.
	Topology *definitions.Topology
	// Permission is the user's, or nil if it cannot be read and must be tried.
	Permission *definitions.Permission
	// OpensLater means that only the definitions will let the user in, so it is claimed then.
	OpensLater bool
	// LimitsQueues means that a claim could take the place of a queue that is to be created.
	LimitsQueues bool
}

// Queue is how one transfer is carried out.
type Queue struct {
	Transfer

	Recorded *manifest.Queue
	// Parts are the segments that hold its messages, in order.
	Parts []Part
	// Bytes is the size of all the selected bodies, and LargestMessage that of the largest.
	Bytes, LargestMessage int64
	// Rules govern the target queue. Without management access they are those
	// that the backup recorded.
	Rules definitions.Rules
	// Replayed messages go wherever the target routes them.
	Replayed bool
	// Before is the target queue as the plan found it.
	Before Depth
	// Refused has a problem already, so further checks skip it.
	Refused bool

	// Start is the progress to go on from. Started means that it is an earlier run's.
	Start   QueueProgress
	Started bool
	// InDoubt may have messages from an earlier run beyond Start.Confirmed.
	InDoubt bool
	// StartsOver has progress that no longer counts, as its queue was deleted.
	StartsOver bool
	// VerifiedEarlier was checked by an earlier run; consumers may have its messages now.
	VerifiedEarlier bool
	// MayHaveSequence is a stream that may have entries from an earlier run, and can say how many.
	MayHaveSequence bool
	// MayHavePrivateExchange may have a private exchange from a run that was killed.
	MayHavePrivateExchange bool
	// Notes are for the queue's report.
	Notes []string
}

// Extent describes the selected messages of a segment, so that no other message causes a refusal.
type Extent struct {
	Messages, Bytes, Largest int64
	// Expiring have a TTL of their own.
	Expiring           int64
	UserIDs, Exchanges []string
	// Unmatched is how many more are in the time window, and left out by restore.messages.
	Unmatched int64
}

// ExtentOf describes all the messages of a segment.
func ExtentOf(s manifest.Segment) Extent {
	return Extent{Messages: s.RecordCount, Bytes: s.BodyBytes, Largest: s.LargestMessage, Expiring: s.ExpiringCount, UserIDs: s.UserIDs, Exchanges: s.Exchanges}
}

// Part is a segment, with how much of it is selected.
type Part struct {
	manifest.Segment

	Selected Extent
	// Filtered means that only some of the segment's messages are selected.
	Filtered bool
}

// Key names the queue in the checkpoint.
func (q *Queue) Key() string { return fmt.Sprintf("queue %q %q", q.Source.Vhost, q.Source.Name) }

// PublisherName is the same in every run of one attempt, on any machine, so that a stream can drop repeated entries.
func (q *Queue) PublisherName(attempt string) string { return ownName(attempt + q.Key()) }

// PrivateExchange depends on the queue alone: an exchange that a killed run
// left behind is found again, and can lead nowhere else.
func (q QueueName) PrivateExchange() string { return ownName(q.Name) }

// TrialName is never declared, and is no key that an application uses.
var TrialName = ownName("")

// ownName returns a fixed name of bounded length, for what a restore makes for itself on the target.
func ownName(subject string) string {
	sum := sha256.Sum256([]byte(subject))
	return fmt.Sprintf("rabbitmq-backup.restore.%x", sum[:12])
}

// TargetType is the type of the queue that gets the messages.
func (q *Queue) TargetType() config.QueueType { return q.Rules.Queue.Type }

// Remaining is how many messages no earlier run has had confirmed.
func (q *Queue) Remaining() int64 { return q.Messages - q.Start.Confirmed }

// Pending reports whether messages are to be sent to the queue.
func (q *Queue) Pending() bool { return !q.Refused && !q.VerifiedEarlier && q.Remaining() > 0 }

// HasExpirations reports whether any message has a TTL of its own.
func (q *Queue) HasExpirations() bool {
	return slices.ContainsFunc(q.Parts, func(p Part) bool { return p.Selected.Expiring > 0 })
}

// MayVanish reports whether the broker may delete the queue by itself.
func (q *Queue) MayVanish() bool {
	_, expires := q.Rules.Bound("expires")
	return expires || q.Rules.Queue.AutoDelete
}

// ForeignUserID returns a user_id in the messages that is not the given user's, if there is one.
func (q *Queue) ForeignUserID(user string) (id string, found bool) {
	for _, id := range q.distinct(func(p *Part) []string { return p.Selected.UserIDs }) {
		if id != user {
			return id, true
		}
	}
	return "", false
}

// Exchanges returns the target's names of the exchanges that the messages came by.
func (q *Queue) Exchanges(mapping definitions.Mapping) []string {
	names := q.distinct(func(p *Part) []string { return p.Selected.Exchanges })
	for i, name := range names {
		names[i] = mapping.Exchange(name)
	}
	return names
}

// distinct merges a list of names over the parts.
func (q *Queue) distinct(of func(*Part) []string) []string {
	var names []string
	for i := range q.Parts {
		names = append(names, of(&q.Parts[i])...)
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (q *Queue) note(format string, args ...any) {
	q.Notes = append(q.Notes, fmt.Sprintf(format, args...))
}

// Filter returns the items that keep accepts, in order.
func Filter[T any](items []T, keep func(T) bool) []T {
	return slices.DeleteFunc(slices.Clone(items), func(item T) bool { return !keep(item) })
}

// ByVhost groups queues, or their tallies, by the target's vhost, and keeps their order.
func ByVhost[Q interface{ targetVhost() string }](queues []Q) map[string][]Q {
	groups := map[string][]Q{}
	for _, q := range queues {
		groups[q.targetVhost()] = append(groups[q.targetVhost()], q)
	}
	return groups
}

func (q *Queue) targetVhost() string { return q.Target.Vhost }

// targetsOf returns the target's names of the queues that keep accepts.
func targetsOf(queues []*Queue, keep func(*Queue) bool) (names []QueueName) {
	for _, q := range Filter(queues, keep) {
		names = append(names, q.Target)
	}
	return names
}
