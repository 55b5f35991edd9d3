package routing_test

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

func TestRingOrderGivesEachMemberTheBucketsThatItWasSeenWith(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		var members []routing.RingMember
		start := 0
		for _, weight := range rapid.SliceOfN(rapid.IntRange(1, 4), 1, 12).Draw(t, "weights") {
			member := routing.RingMember{Weight: weight}
			for _, bucket := range rapid.SliceOfN(rapid.IntRange(start, start+weight-1), 0, 2).Draw(t, "seen") {
				member.See(bucket)
			}
			members, start = append(members, member), start+weight
		}
		members = rapid.Permutation(members).Draw(t, "listed")

		order, found := routing.RingOrder(members)
		if !found || len(slices.Compact(slices.Sorted(slices.Values(order)))) != len(members) {
			t.Fatalf("the order is %v, found %t", order, found)
		}
		start = 0
		for _, i := range order {
			m := members[i]
			if m.Seen && (m.First < start || m.Last >= start+m.Weight) {
				t.Fatalf("%+v starts at bucket %d", m, start)
			}
			start += m.Weight
		}
	})
}
