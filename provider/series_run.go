package provider

import (
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxShortQueues keeps the queues that fall short on one line.
const maxShortQueues = 5

// describeRun is the text of last_run. pruning is nil if no keep rule was applied.
func describeRun(stored *archive.Backup, pruning *catalog.Pruning) string {
	m := stored.Manifest
	var text strings.Builder
	fmt.Fprintf(&text, "Stored backup %q (%s): %s of %s, %s.",
		stored.ID, m.Status, terminal.Count(m.TotalMessages, "message"), terminal.Count(len(m.Queues), "queue"), terminal.Size(m.TotalBytes))
	var unseen int64
	var accepted []plan.QueueName
	for _, q := range m.Queues {
		if unseen += q.UnseenMessages; q.Accepted {
			accepted = append(accepted, plan.QueueName{Vhost: q.Vhost, Name: q.Name})
		}
	}
	if unseen > 0 {
		fmt.Fprintf(&text, " Of the queues that it read, it lacks %s that no client could see.", terminal.Count(unseen, "message"))
	}
	text.WriteString("\n")
	if len(accepted) > 0 {
		fmt.Fprintf(&text, "Not whole, as allow_partial_queues accepts: %s.\n", config.FirstFew(accepted, maxShortQueues))
	}
	if pruning != nil {
		for _, id := range pruning.Deleted {
			fmt.Fprintf(&text, "Deleted expired backup %q.\n", id)
		}
	}
	return text.String()
}
