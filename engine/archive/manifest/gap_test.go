package manifest_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

func TestGapsStayFewAndCoverAllThatWasAdded(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var added, gaps []manifest.Gap
		for i := range rapid.Int64Range(1, 200).Draw(t, "count") {
			first := i*100 + rapid.Int64Range(-150, 150).Draw(t, "first")
			code := rapid.SampledFrom([]reason.Code{reason.Overflow, reason.Unbound}).Draw(t, "code")
			gap := manifest.Gap{Range: manifest.Range{First: first, Last: first + rapid.Int64Range(0, 50).Draw(t, "length")}, Code: code, Messages: 1}
			added, gaps = append(added, gap), manifest.WithGap(gaps, gap)
		}
		var messages int64
		for _, gap := range gaps {
			messages += gap.Messages
		}
		if len(gaps) > 64 || messages != int64(len(added)) {
			t.Fatalf("%d gaps count %d of %d messages", len(gaps), messages, len(added))
		}
		for _, want := range added {
			if !slices.ContainsFunc(gaps, func(g manifest.Gap) bool { return g.Code == want.Code && g.First <= want.First && want.Last <= g.Last }) {
				t.Fatalf("%v is in none of %v", want.Range, gaps)
			}
		}
	})
}
