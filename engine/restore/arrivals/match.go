package arrivals

import (
	"slices"
	"sort"

	"terraform-provider-rabbitmqbackup/engine/restore/readback"
)

// Why a read leaves it open what has arrived.
const (
	doubtCopies    = "the queue has more copies of the backup's messages than this job can have sent once"
	doubtGap       = "the queue lacks a message, and has later ones"
	doubtRemoved   = "messages have left the queue or were altered, which may include unrecorded ones"
	doubtIdentical = "the last messages that match are identical to others or lie among others, so they may be another publisher's"
	doubtForeign   = "the queue has messages, and none is the backup's first"
	doubtOlder     = "this job's messages cannot be told from others in the queue"
)

// evidence is a queue's contents, and what the checkpoint says of them.
type evidence struct {
	readback.Contents

	// existing were in the queue before the job. It has stored confirmed messages since, and sent at most inDoubt more.
	existing, confirmed, inDoubt int64
	// byPosition means that other messages in the queue may look like the job's, so that only their place tells them apart.
	byPosition bool
}

// arrived returns how many of the backup's messages, from the first, need not be sent. That
// is at least e.confirmed. Unless doubt is empty, some of the others may have arrived too.
//
// A message is skipped only if it is in the queue, as is every unconfirmed message before it.
func (e evidence) arrived() (count int64, doubt string) {
	found, isOwn := e.withoutOlder()
	if !isOwn {
		return e.confirmed, doubtOlder
	}
	inQueue, inBackup := newMultiset(found), newMultiset(e.Expected)
	if slices.ContainsFunc(e.Expected, func(digest uint64) bool { return inQueue.count(digest) > inBackup.count(digest) }) {
		return e.confirmed, doubtCopies
	}
	lacksConfirmed := false
	for _, digest := range e.Expected[:e.confirmed] {
		lacksConfirmed = !inQueue.take(digest) || lacksConfirmed
	}
	present := e.confirmed
	for present < int64(len(e.Expected)) && inQueue.take(e.Expected[present]) {
		present++
	}
	count = e.provenUpTo(present, found, inBackup)
	switch {
	case present > e.confirmed+e.inDoubt:
		return e.confirmed, doubtCopies
	case slices.ContainsFunc(e.Expected[present:], inQueue.take):
		// Another client may publish the same messages, and then no match is proof.
		return e.confirmed, doubtGap
	case count < present:
		return count, doubtIdentical
	case lacksConfirmed && (count == e.confirmed || e.Reordered):
		return count, doubtRemoved
	case count == 0 && len(found) > 0:
		return 0, doubtForeign
	}
	return count, ""
}

// provenUpTo returns how many of the backup's first present messages are shown to be the job's.
//
// Among identical messages, a match is no more than a count. Messages are sent in order, so a later
// message that has no twin shows that they were sent. In a queue that has another publisher's
// messages, that message must also come right behind the one that was sent before it.
func (e evidence) provenUpTo(present int64, found []uint64, inBackup multiset) int64 {
	numbers := map[uint64]int64{}
	for n := e.confirmed; n < present; n++ {
		if inBackup.count(e.Expected[n]) == 1 {
			numbers[e.Expected[n]] = n
		}
	}
	shared := slices.ContainsFunc(found, func(digest uint64) bool { return inBackup.count(digest) == 0 })
	proven := e.confirmed
	for i, digest := range found {
		n, isUnique := numbers[digest]
		if isUnique && (!shared || i == 0 && n == 0 || i > 0 && n > 0 && found[i-1] == e.Expected[n-1]) {
			proven = max(proven, n+1)
		}
	}
	return proven
}

// isRotated reports whether the job's first message has gone behind later ones. A quorum queue puts
// the messages that it gets back behind those that it got back before, so a read that is cut off can do that.
func (e evidence) isRotated() bool {
	return !e.Reordered && e.existing == 0 && slices.Index(e.Found, e.Expected[0]) > 0 && slices.Contains(e.Expected, e.Found[0])
}

// withoutOlder returns the messages that may be the job's, and reports whether they can be told from older ones.
func (e evidence) withoutOlder() (found []uint64, ok bool) {
	if !e.byPosition {
		return e.Found, true
	}
	if e.Reordered && e.existing > 0 || int64(len(e.Found)) < e.existing+e.confirmed {
		return nil, false
	}
	found = e.Found[e.existing:]
	// Messages that a client held when the job began were not counted. They come back marked, and push
	// older messages into the place of the job's. A confirmed first message with no twin shows that they have not.
	if e.Redelivered > e.existing+e.confirmed || e.Redelivered > 0 && (e.confirmed == 0 || slices.Contains(found[1:], e.Expected[0])) {
		return nil, false
	}
	return found, len(found) <= len(e.Expected) && slices.Equal(found, e.Expected[:len(found)])
}

// multiset is sorted, which takes a quarter of a map's memory.
type multiset struct {
	sorted []uint64
	// taken counts, at the place of a digest's first copy, the copies that were taken.
	taken []uint32
}

func newMultiset(digests []uint64) multiset {
	sorted := slices.Clone(digests)
	slices.Sort(sorted)
	return multiset{sorted: sorted, taken: make([]uint32, len(sorted))}
}

// count includes the copies that were taken.
func (m multiset) count(digest uint64) int {
	first, _ := slices.BinarySearch(m.sorted, digest)
	return sort.Search(len(m.sorted)-first, func(i int) bool { return m.sorted[first+i] != digest })
}

// take uses up one copy, and reports whether there was one left.
func (m multiset) take(digest uint64) bool {
	first, found := slices.BinarySearch(m.sorted, digest)
	if !found {
		return false
	}
	if next := first + int(m.taken[first]); next == len(m.sorted) || m.sorted[next] != digest {
		return false
	}
	m.taken[first]++
	return true
}
