package follow

import (
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

func TestACycleIsFullOnlyIfTheNextWouldBeSmaller(t *testing.T) {
	t.Parallel()
	const limit, began = 100, 5000
	segments := func(count int, storedAt int64) []manifest.Segment {
		return slices.Repeat([]manifest.Segment{{StoredAt: &manifest.Range{First: storedAt, Last: storedAt}}}, count)
	}
	for _, c := range []struct {
		ofQueues, backlog, followed, journaled int
		want                                   bool
	}{
		{followed: 50, journaled: 49},
		{followed: 50, journaled: 50, want: true},
		{ofQueues: 300, journaled: 9},
		{ofQueues: 90, journaled: 10, want: true},
		{backlog: 200, followed: 49},
		{backlog: 300},
		{backlog: 300, followed: 10, want: true},
	} {
		m := &manifest.Manifest{CreatedAt: began, Journal: &manifest.Journal{Segments: make([]manifest.Segment, c.journaled)}, Queues: []manifest.Queue{
			{Segments: make([]manifest.Segment, c.ofQueues)},
			{Stream: new(manifest.Stream), Segments: slices.Concat(segments(c.backlog, began-1), segments(c.followed, began))},
		}}
		if got := isFull(m, limit); got != c.want {
			t.Errorf("%+v: full is %v", c, got)
		}
	}
}
