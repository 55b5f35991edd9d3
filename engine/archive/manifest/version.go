package manifest

import "slices"

// FormatVersion is the newest version of the format, and the newest that this package reads.
const FormatVersion = 2

// OldestVersion returns the oldest format version whose readers would treat the backup correctly.
// A backup says that version, so that it opens in as many releases as it can.
func (m *Manifest) OldestVersion() int {
	// A prune that knows only version 1 would take backups that differ in these keys for one series, and keep only one of them.
	hasNewKeys := m.Selection.Shard != "" || len(m.Selection.ExcludeInVhost) > 0
	if hasNewKeys || m.Journal != nil || len(m.Pages) > 0 || slices.ContainsFunc(m.Queues, Queue.needsVersion2) {
		return 2
	}
	return 1
}

func (q Queue) needsVersion2() bool {
	// A prune that knows only version 1 would delete a drained queue's only copy.
	return q.Drained || q.Protocol == OverAMQP10 && len(q.Segments) > 0 || slices.ContainsFunc(q.Segments, func(s Segment) bool { return s.StoredIn != "" })
}
