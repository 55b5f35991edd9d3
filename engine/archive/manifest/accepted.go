package manifest

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// AcceptedBy reports whether the queue falls short and one of the patterns allows that.
// No pattern accepts a queue that lost messages to the read, because that is harm to the source.
func (q *Queue) AcceptedBy(patterns []string) bool {
	dropped := q.ReasonCode == reason.MessagesDropped ||
		slices.ContainsFunc(q.Effects, func(effect reason.Reason) bool { return effect.Code == reason.MessagesDropped })
	return q.Status.FallsShort() && !dropped && config.MatchAny(patterns, q.Name)
}

// Accepting returns a copy of m that marks exactly the queues that the patterns accept. A stored
// manifest never changes, so a job that adopts a backup judges this copy, made with its own patterns.
func (m *Manifest) Accepting(patterns []string) *Manifest {
	marked := *m
	marked.Queues = slices.Clone(m.Queues)
	for i := range marked.Queues {
		marked.Queues[i].Accepted = marked.Queues[i].AcceptedBy(patterns)
	}
	return &marked
}

// OnlyAcceptedShortfalls reports whether the backup is partial for its accepted queues and for nothing else.
func (m *Manifest) OnlyAcceptedShortfalls() bool {
	return m.Status == Partial && len(m.UnreadVhosts)+len(m.Lacks) == 0 &&
		slices.ContainsFunc(m.Queues, func(q Queue) bool { return q.Accepted }) &&
		!slices.ContainsFunc(m.Queues, func(q Queue) bool { return q.FailsJob() })
}

// FailsJob reports whether the backup is partial for anything but its accepted queues.
func (m *Manifest) FailsJob() bool { return m.Status == Partial && !m.OnlyAcceptedShortfalls() }

// FailsJob reports whether the queue falls short and is not accepted.
func (q *Queue) FailsJob() bool { return q.Status.FallsShort() && !q.Accepted }

// AcceptedRemark goes before the reason of an accepted queue, in a list of reasons.
const AcceptedRemark = "(accepted) "
