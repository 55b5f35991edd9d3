package manifest

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// FallsShort reports whether a queue in this state makes its backup partial.
func (s QueueStatus) FallsShort() bool { return s == Truncated || s == Unread }

// ShortGroup is queues of one vhost that fall short for one reason.
type ShortGroup struct {
	Vhost string
	Names []string
	Why   reason.Reason
}

// Subject names the queues.
func (g ShortGroup) Subject() string {
	names := make([]string, len(g.Names))
	for i, name := range g.Names {
		names[i] = strconv.Quote(name)
	}
	return fmt.Sprintf("%s in vhost %q", strings.Join(names, ", "), g.Vhost)
}

// ShortGroups lists queues that fall short. Those that lack the same permission share a group, as one grant mends them all.
type ShortGroups []ShortGroup

// Add lists one more queue.
func (s *ShortGroups) Add(vhost, name string, why reason.Reason) {
	if why.Code == reason.Denied {
		if i := slices.IndexFunc(*s, func(g ShortGroup) bool { return g.Vhost == vhost && g.Why == why }); i >= 0 {
			(*s)[i].Names = append((*s)[i].Names, name)
			return
		}
	}
	*s = append(*s, ShortGroup{Vhost: vhost, Names: []string{name}, Why: why})
}

// Lines has a line for each group, with prefix before its reason.
func (s ShortGroups) Lines(prefix string) (lines []string) {
	for _, g := range s {
		lines = append(lines, g.Subject()+": "+prefix+g.Why.Text)
	}
	return lines
}

// Shortfalls says what the backup lacks and why, in a line for each vhost and [ShortGroup].
// Accepted queues come last, so that a list which is cut short shows what fails the job.
func (m *Manifest) Shortfalls() []string {
	var lines []string
	var failing, accepted ShortGroups
	for _, vhost := range m.UnreadVhosts {
		lines = append(lines, vhost.String())
	}
	for _, lack := range m.Lacks {
		lines = append(lines, lack.Text)
	}
	for _, q := range m.Queues {
		if q.FailsJob() {
			failing.Add(q.Vhost, q.Name, q.Why())
		} else if q.Accepted {
			accepted.Add(q.Vhost, q.Name, q.Why())
		}
	}
	return slices.Concat(lines, failing.Lines(""), accepted.Lines(AcceptedRemark))
}

// Unseen returns how many of the queue's messages no client could read, or nil
// if that is unknown. An incomplete read may have ended before they were counted.
func (q *Queue) Unseen() *int64 {
	uncounted := q.Status.FallsShort() && q.UnseenMessages == 0 && q.QueueType != config.Stream
	if q.UnseenUnknown || uncounted {
		return nil
	}
	return new(q.UnseenMessages)
}

// Unseen returns the sum over all queues, or nil if it is unknown for any.
func (m *Manifest) Unseen() *int64 {
	var total int64
	for i := range m.Queues {
		unseen := m.Queues[i].Unseen()
		if unseen == nil {
			return nil
		}
		total += *unseen
	}
	return &total
}

// UnseenCauses is UnseenByCause, also for a manifest from before causes were
// stored, which counted only the messages that consumers held.
func (q *Queue) UnseenCauses() map[reason.Code]int64 {
	if len(q.UnseenByCause) == 0 && q.UnseenMessages > 0 {
		return map[reason.Code]int64{reason.WithConsumers: q.UnseenMessages}
	}
	return q.UnseenByCause
}

var unseenPlaces = map[reason.Code]string{
	reason.WithConsumers: "held by consumers",
	reason.Delayed:       "waiting for a delayed retry",
	reason.DeadLettering: "waiting to be dead-lettered",
}

// UnseenRemark describes the queue's unseen messages. It is empty if there are
// none, or if the queue's own reason says that it was not counted.
func (q *Queue) UnseenRemark() string {
	if q.UnseenUnknown {
		return "the number of unseen messages is unknown, because the broker's counts were missing or contradicted each other"
	}
	if q.UnseenMessages == 0 {
		return ""
	}
	var parts []string
	causes := q.UnseenCauses()
	for _, cause := range slices.Sorted(maps.Keys(causes)) {
		parts = append(parts, fmt.Sprintf("%d %s", causes[cause], cmp.Or(unseenPlaces[cause], string(cause))))
	}
	return "unseen messages are not in the backup: " + strings.Join(parts, ", ")
}

// UnseenRemarks has a line for each queue with an [Queue.UnseenRemark].
func (m *Manifest) UnseenRemarks() (lines []string) {
	for _, q := range m.Queues {
		if remark := q.UnseenRemark(); remark != "" {
			lines = append(lines, AboutQueue(q.Vhost, q.Name, remark))
		}
	}
	return lines
}

// Effects says what the backup did to its source, in a line for each effect.
func (m *Manifest) Effects() (lines []string) {
	for _, q := range m.Queues {
		for _, effect := range q.Effects {
			lines = append(lines, AboutQueue(q.Vhost, q.Name, effect.Text))
		}
	}
	return lines
}

// AboutQueue puts the queue's name before a remark, for a list of remarks.
func AboutQueue(vhost, name, remark string) string {
	return fmt.Sprintf("%q in vhost %q: %s", name, vhost, remark)
}
