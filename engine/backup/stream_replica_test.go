package backup

import "testing"

func TestAReplicasGoal(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		oldest, next int64
		counts       []int64
		met          bool
	}{
		"empty":                          {0, 0, []int64{0}, true},
		"level":                          {0, 10, []int64{10}, true},
		"ahead of an old count":          {0, 20, []int64{10}, true},
		"behind":                         {0, 10, []int64{20, 20}, false},
		"has nothing yet":                {0, 0, []int64{20, 20}, false},
		"behind after retention":         {100, 110, []int64{20}, false},
		"counted before retention":       {100, 110, []int64{20, 10}, true},
		"a busy stream":                  {0, 20, []int64{20, 500}, true},
		"a new leader":                   {0, 10, []int64{0, 0}, false},
		"a new leader that has counted":  {0, 10, []int64{0, 10}, true},
		"a leader lost while behind":     {0, 10, []int64{20, 0}, false},
		"created again":                  {0, 10, []int64{1000, 10}, true},
		"created again, and still empty": {0, 0, []int64{1000, 0}, true},
	} {
		goal := replicaGoal{oldest: c.oldest, count: c.counts[0]}
		for _, count := range c.counts[1:] {
			goal.revise(count, c.next)
		}
		if met := goal.isMet(c.next); met != c.met {
			t.Errorf("%s: met = %v", name, met)
		}
	}
}
