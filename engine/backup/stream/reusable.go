package stream

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

const (
	// A segment is small if this many of them fit in one of segment_max_bytes.
	smallPerFull = 8
	// longRun is how many small segments in a row are read again into large ones. It is more than
	// two months of nightly ones, so a nightly job seldom stores a message twice.
	longRun = 64
)

// reusableRuns returns the segments of an earlier entry that a new backup need not read again, in runs
// without a missing offset. first is the stream's first offset, and maxBytes is segment_max_bytes.
func reusableRuns(earlier manifest.Queue, first, maxBytes int64) (runs [][]manifest.Segment) {
	// Another replica may still have the offsets of a gap. Reading them again leaves no gap to carry over.
	for _, gap := range earlier.Stream.Gaps {
		first = max(first, gap.Last+1)
	}
	start := slices.IndexFunc(earlier.Segments, func(s manifest.Segment) bool { return s.Offsets.First >= first })
	if start < 0 {
		return nil
	}
	segments := earlier.Segments
	keep := func(run []manifest.Segment) {
		if len(run) > 0 {
			runs = append(runs, run)
		}
	}
	for i := start; i < len(segments); i++ {
		small := i
		for i < len(segments) && segments[i].UncompressedBytes < maxBytes/smallPerFull {
			i++
		}
		if i-small >= longRun {
			keep(segments[start:small])
			start = i
		}
	}
	keep(segments[start:])
	return runs
}

// hasChunkTimes reports whether the entry has what shows that a stream is the same as the one that it was read from.
func hasChunkTimes(entry manifest.Queue) bool {
	return entry.Protocol == manifest.OverStream && entry.Stream != nil &&
		!slices.ContainsFunc(entry.Segments, func(s manifest.Segment) bool { return s.Offsets == nil || s.StoredAt == nil })
}

// carriedOver returns what an earlier entry says of the stream, as far as that applies from offset first on.
// It has no gap and no verdict: the reused segments have neither, and the rest is read again.
func carriedOver(earlier manifest.Queue, first int64) manifest.Stream {
	carried := manifest.Stream{ConsumerOffsets: earlier.Stream.ConsumerOffsets, PublishingIDs: earlier.Stream.PublishingIDs}
	filtered := earlier.Segments[len(earlier.Segments)-1].Offsets.Last
	if known := earlier.Stream.LastFilteredOffset; known != nil {
		filtered = *known
	}
	if earlier.Stream.FilterValuesLost && filtered >= first {
		noteFiltered(&carried, filtered)
	}
	return carried
}

// noteFiltered records that the entry at offset had a filter value which is not in its bytes.
func noteFiltered(details *manifest.Stream, offset int64) {
	if known := details.LastFilteredOffset; known == nil || *known < offset {
		details.FilterValuesLost, details.LastFilteredOffset = true, &offset
	}
}
