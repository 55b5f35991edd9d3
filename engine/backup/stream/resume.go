package stream

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// position is how far a stream has been read. Every read starts from it: after a lost
// connection it is still in memory, and after a restart [resume] derives it from a stored entry.
type position struct {
	// next is the first offset not yet read. It is certain only once positioned:
	// until then, offsets that retention removes are no gap.
	next       int64
	positioned bool
	// storedBy is a time by which the broker had the offset before next.
	storedBy int64
	taken    int64
}

// resume returns the entry and position that continue after the segments of earlier, if it has any.
func resume(q discover.Queue, earlier manifest.Queue) (manifest.Queue, position) {
	entry := q.NewEntry(manifest.Captured, reason.Reason{})
	if len(earlier.Segments) == 0 {
		entry.Stream = &manifest.Stream{}
		return entry, position{}
	}
	last := earlier.Segments[len(earlier.Segments)-1]
	at := position{next: last.Offsets.Last + 1, positioned: true, storedBy: cmp.Or(last.StoredAt, &last.BackedUpAt).Last, taken: earlier.RecordCount()}
	entry.Protocol, entry.Segments, entry.Stream = earlier.Protocol, earlier.Segments, earlier.Stream
	// Gaps after the last stored message will be found again.
	entry.Stream.Gaps = slices.DeleteFunc(entry.Stream.Gaps, func(gap manifest.Range) bool { return gap.First >= at.next })
	if earlier.ReasonCode == reason.Undelivered || earlier.ReasonCode == reason.IdentityUnknown {
		entry.Conclude(earlier.Status, earlier.Why())
	}
	q.Events.Log().Info("resuming the stream", "offset", at.next)
	return entry, at
}

// CanResume reports whether these settings allow the protocol that an entry was begun with.
func CanResume(entry manifest.Queue, settings config.Backup) bool {
	return entry.Protocol != manifest.OverStream || !isOff(settings.StreamEnabled)
}

// isGone reports whether the entry is of a stream that no longer exists, whatever has its name now.
func isGone(entry manifest.Queue) bool {
	return entry.ReasonCode == reason.Deleted && entry.Status != manifest.Skipped || entry.ReasonCode == reason.Replaced
}

// MayExist reports whether the entry is of a stream that is not known to be gone.
func MayExist(entry manifest.Queue) bool { return entry.QueueType == config.Stream && !isGone(entry) }

// AsDeleted returns the entry of a stream that the broker no longer has.
func AsDeleted(entry manifest.Queue) manifest.Queue {
	entry.Conclude(manifest.Truncated, errDeleted)
	if len(entry.Segments) == 0 {
		entry.Conclude(manifest.Skipped, capture.ErrDeleted)
	}
	return entry
}

// AddUnlisted appends the streams that an earlier run began and the listing lacks. A listing
// does not prove that a stream was deleted, so each is read like any other: the read
// continues, or the broker itself says that the stream is gone.
func AddUnlisted(listed []discover.Queue, begun []manifest.Queue, known *discover.Catalog) []discover.Queue {
	isListed := map[string]bool{}
	for _, q := range listed {
		isListed[q.Key()] = true
	}
	for _, entry := range begun {
		if !isListed[discover.KeyOf(entry)] && MayExist(entry) {
			listed = append(listed, known.FromEntry(entry))
		}
	}
	return listed
}

// Ends returns the offset after the last that a backup holds of each stream, by its key.
func Ends(m *manifest.Manifest) map[string]int64 {
	ends := map[string]int64{}
	for _, entry := range m.Queues {
		if n := len(entry.Segments); n > 0 && entry.Segments[n-1].Offsets != nil && entry.Stream != nil && !isGone(entry) {
			ends[discover.KeyOf(entry)] = entry.Segments[n-1].Offsets.Last + 1
		}
	}
	return ends
}
