package offsets

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

func risingOffsets(t *rapid.T, count int, label string) []int64 {
	offsets := rapid.SliceOfN(rapid.SampledFrom([]int64{1, 1, 1, 2, 5}), count, count).Draw(t, label)
	for i := 1; i < count; i++ {
		offsets[i] += offsets[i-1]
	}
	return offsets
}

func mapOf(source, target []int64, consumer int64) *Map {
	sources := NewSource(&manifest.Stream{ConsumerOffsets: map[string]int64{"app": consumer}})
	var placed Runs
	for i := range source {
		sources.Add(source[i])
		placed = placed.With(Run{Number: int64(i + 1), Offset: target[i], Count: 1})
	}
	return sources.MapTo(placed)
}

func TestOffsetMapPairsEveryMessage(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		count := rapid.IntRange(1, 40).Draw(t, "count")
		source, target := risingOffsets(t, count, "source"), risingOffsets(t, count, "target")
		consumer := rapid.Int64Range(0, source[count-1]+2).Draw(t, "consumer")
		m := mapOf(source, target, consumer)

		var from, to []int64
		for _, r := range m.Ranges {
			for i := range r.Count {
				from, to = append(from, r.Source+i), append(to, r.Target+i)
			}
		}
		if !slices.Equal(from, source) || !slices.Equal(to, target) || m.Unlisted != 0 {
			t.Fatalf("map = %+v", m)
		}
		passed, _ := slices.BinarySearch(source, consumer+1)
		if got := m.Consumers[0].Target; (got == nil) != (passed == 0) || got != nil && *got != target[passed-1] {
			t.Fatalf("after %d messages: %s", passed, m.Consumers[0])
		}
	})
}

func TestOffsetMapStaysSmallAndStillPlacesConsumers(t *testing.T) {
	t.Parallel()
	var source, target []int64
	for i := range int64(3 * maxRanges) {
		source, target = append(source, 2*i), append(target, i)
	}
	m := mapOf(source, target, 5001)
	if len(m.Ranges) != maxRanges || m.Unlisted != 2*maxRanges || *m.Consumers[0].Target != 2500 {
		t.Errorf("%d ranges, %d unlisted, %s", len(m.Ranges), m.Unlisted, m.Consumers[0])
	}
}
