package stream

import "testing"

func TestWhichCountsASpanCovers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		span   span
		count  int64
		covers bool
	}{
		"empty":                       {span{}, 0, true},
		"level":                       {span{next: 10}, 10, true},
		"ahead of the count":          {span{next: 20}, 10, true},
		"behind":                      {span{next: 10}, 20, false},
		"has nothing yet":             {span{}, 20, false},
		"no count":                    {span{next: 10}, 0, false},
		"level after retention":       {span{oldest: 100, next: 110, trims: true}, 10, true},
		"the leader may have trimmed": {span{next: 20, trims: true}, 10, false},
		"its limit was lifted":        {span{oldest: 100, next: 120}, 10, false},
		"one behind":                  {span{oldest: 100, next: 110, trims: true}, 11, false},
		"after a snapshot":            {span{oldest: 101, next: 110, trims: true, snapshots: 1}, 10, true},
	} {
		if covers := c.span.covers(c.count); covers != c.covers {
			t.Errorf("%s: covers = %v", name, covers)
		}
	}
}
