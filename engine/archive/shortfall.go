package archive

import "fmt"

// FallsShort reports whether a queue in this state makes its backup partial.
func (s QueueStatus) FallsShort() bool { return s == Truncated || s == Unread }

// Shortfalls says what the backup lacks and why, in a line for each vhost and queue.
func (m *Manifest) Shortfalls() []string {
	var lines []string
	for _, vhost := range m.UnreadVhosts {
		lines = append(lines, vhost.String())
	}
	for _, lack := range m.Lacks {
		lines = append(lines, lack.Text)
	}
	for _, q := range m.Queues {
		if q.Status.FallsShort() {
			lines = append(lines, AboutQueue(q.Vhost, q.Name, q.Reason))
		}
	}
	return lines
}

// AboutQueue words a remark on a queue for a list of them.
func AboutQueue(vhost, name, remark string) string {
	return fmt.Sprintf("%q in vhost %q: %s", name, vhost, remark)
}
