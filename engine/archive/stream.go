package archive

import (
	"fmt"
	"maps"
	"slices"
)

// Caveats says what a stream's backup lacks that its source once had.
func (s *Stream) Caveats() (caveats []string) {
	if len(s.Gaps) > 0 {
		var missing int64
		for _, gap := range s.Gaps {
			missing += gap.Last - gap.First + 1
		}
		caveats = append(caveats, fmt.Sprintf("retention removed %d offsets, from %d on, before the backup read them; "+
			"lengthen the stream's retention, or resume sooner", missing, s.Gaps[0].First))
	}
	if s.FilterValuesLost {
		caveats = append(caveats, "its publishers set filter values, of which the broker keeps only a digest; "+
			"after a restore, consumers that filter must set match-unfiltered to get these messages")
	}
	if names := slices.Sorted(maps.Keys(s.PublishingIDs)); len(names) > 0 {
		caveats = append(caveats, fmt.Sprintf("the broker deduplicates the messages of named publishers, such as %q, and no client can set their "+
			"publishing ids; after a restore, such a publisher must go on from its id under publishing_ids in the manifest", names[0]))
	}
	return caveats
}
