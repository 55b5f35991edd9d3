package plan

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxHeadingNames keeps a line at the top of a plan short.
const maxHeadingNames = 5

// ExcludedQueue is a queue whose messages stay in the backup.
type ExcludedQueue struct {
	QueueName

	// Messages is 0 for a journaled queue, which is counted only if it is selected.
	Messages int64 `json:"messages,omitempty"`
}

func (q ExcludedQueue) String() string {
	if q.Messages == 0 {
		return q.QueueName.String()
	}
	return q.QueueName.String() + " (" + terminal.Count(q.Messages, "message") + ")"
}

// Excluded are the queues that a selection leaves out. A name can match in more vhosts than was meant.
type Excluded []ExcludedQueue

// String names the first few on one line.
func (e Excluded) String() string { return config.FirstFew(e, maxHeadingNames) }

func (c contentsCheck) excluded() (excluded Excluded) {
	for _, q := range c.manifest.Queues {
		name := QueueName{Vhost: q.Vhost, Name: q.Name}
		journaled := c.storage.Journal != nil && c.storage.Journal.Unselected[timeline.Name(name)]
		if (q.MessageCount > 0 || journaled) && !c.storage.Prepared.Selects(q.Vhost, q.Name) {
			excluded = append(excluded, ExcludedQueue{name, q.MessageCount})
		}
	}
	slices.SortFunc(excluded, func(a, b ExcludedQueue) int {
		return cmp.Or(cmp.Compare(b.Messages, a.Messages), timeline.Name(a.QueueName).Compare(timeline.Name(b.QueueName)))
	})
	return excluded
}
