package archive

import "fmt"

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
	return caveats
}
