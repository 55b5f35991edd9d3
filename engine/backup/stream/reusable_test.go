package stream

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

func TestReusableRuns(t *testing.T) {
	t.Parallel()
	const full = 800
	large, small := []int64{full}, []int64{full/smallPerFull - 1}
	for name, c := range map[string]struct {
		sizes []int64
		first int64
		gaps  []manifest.Range
		// want are the offsets of each run. Each segment has ten.
		want []manifest.Range
	}{
		"all":                   {sizes: slices.Repeat(large, 3), want: []manifest.Range{{First: 0, Last: 29}}},
		"trimmed at a boundary": {sizes: slices.Repeat(large, 3), first: 10, want: []manifest.Range{{First: 10, Last: 29}}},
		"trimmed inside":        {sizes: slices.Repeat(large, 3), first: 11, want: []manifest.Range{{First: 20, Last: 29}}},
		"trimmed in the last":   {sizes: slices.Repeat(large, 3), first: 21},
		"after a gap":           {sizes: slices.Repeat(large, 3), gaps: []manifest.Range{{First: 12, Last: 14}}, want: []manifest.Range{{First: 20, Last: 29}}},
		"a short run":           {sizes: slices.Repeat(small, longRun-1), want: []manifest.Range{{First: 0, Last: 629}}},
		"a long run":            {sizes: slices.Repeat(small, longRun)},
		"long runs between": {
			sizes: slices.Concat(large, slices.Repeat(small, longRun), large, small, large, slices.Repeat(small, longRun)),
			want:  []manifest.Range{{First: 0, Last: 9}, {First: 650, Last: 679}},
		},
	} {
		entry := manifest.Queue{Stream: &manifest.Stream{Gaps: c.gaps}}
		for i, size := range c.sizes {
			offsets := &manifest.Range{First: int64(i) * 10, Last: int64(i)*10 + 9}
			entry.Segments = append(entry.Segments, manifest.Segment{Object: manifest.Object{UncompressedBytes: size}, Offsets: offsets})
		}
		var got []manifest.Range
		for _, run := range reusableRuns(entry, c.first, full) {
			got = append(got, manifest.Range{First: run[0].Offsets.First, Last: run[len(run)-1].Offsets.Last})
		}
		if diff := cmp.Diff(c.want, got); diff != "" {
			t.Errorf("%s: %s", name, diff)
		}
	}
}

func TestLostFilterValuesAreCarriedWhileTheStreamHasThoseMessages(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		last  *int64
		first int64
		want  bool
	}{{new(int64(5)), 5, true}, {new(int64(5)), 6, false}, {nil, 9, true}} {
		entry := manifest.Queue{
			Stream:   &manifest.Stream{FilterValuesLost: true, LastFilteredOffset: c.last},
			Segments: []manifest.Segment{{Offsets: &manifest.Range{Last: 9}}},
		}
		if got := carriedOver(entry, c.first); got.FilterValuesLost != c.want || c.want && got.LastFilteredOffset == nil {
			t.Errorf("from offset %d: got %+v", c.first, got)
		}
	}
}
