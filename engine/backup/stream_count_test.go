package backup

import "testing"

func TestWhichCountsASpanCovers(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		span   streamSpan
		count  int64
		covers bool
	}{
		"empty":                       {streamSpan{}, 0, true},
		"level":                       {streamSpan{next: 10}, 10, true},
		"ahead of the count":          {streamSpan{next: 20}, 10, true},
		"behind":                      {streamSpan{next: 10}, 20, false},
		"has nothing yet":             {streamSpan{}, 20, false},
		"no count":                    {streamSpan{next: 10}, 0, false},
		"level after retention":       {streamSpan{oldest: 100, next: 110, trims: true}, 10, true},
		"the leader may have trimmed": {streamSpan{next: 20, trims: true}, 10, false},
		"its limit was lifted":        {streamSpan{oldest: 100, next: 120}, 10, false},
		"one behind":                  {streamSpan{oldest: 100, next: 110, trims: true}, 11, false},
		"after a snapshot":            {streamSpan{oldest: 101, next: 110, trims: true, snapshots: 1}, 10, true},
	} {
		if covers := c.span.covers(c.count); covers != c.covers {
			t.Errorf("%s: covers = %v", name, covers)
		}
	}
}
