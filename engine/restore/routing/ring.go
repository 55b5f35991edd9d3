package routing

import (
	"cmp"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/internal/phash"
)

// Bucket returns the bucket that a consistent-hash exchange picks for a key. Each
// binding takes as many buckets as its weight, in the order in which they were made.
func Bucket(key string, buckets int) int {
	random := newExs1024(uint64(phash.State(0).Add(key).Sum()))
	// This is the jump hash of Lamping and Veach.
	bucket := 0
	for next := 0.0; next < float64(buckets); next = float64(bucket+1) / random.uniform() {
		bucket = int(next)
	}
	return bucket
}

// exs1024 is the generator of that name in Erlang's rand module, which the broker seeds with a key's hash.
type exs1024 struct {
	state [16]uint64
	at    int
}

func newExs1024(seed uint64) exs1024 {
	const mask = 1<<21 - 1
	part := func(multiplier uint64) uint64 { return (seed&mask + 1) * multiplier & mask }
	x := part(2097131)<<43 | part(2097133)<<22 | part(2097143)<<1 | 1
	var g exs1024
	for i := range slices.Backward(g.state[:]) {
		x ^= x >> 12
		x ^= x << 25
		x ^= x >> 27
		g.state[i] = x * 2685821657736338717
	}
	return g
}

func (g *exs1024) uniform() float64 {
	s0 := g.state[g.at]
	g.at = (g.at + 1) % len(g.state)
	s1 := g.state[g.at]
	s1 ^= s1 << 31
	g.state[g.at] = s0 ^ s0>>30 ^ s1 ^ s1>>11
	return float64(g.state[g.at]*1181783497276652981) / (1 << 64)
}

// RingMember is one binding of a consistent-hash exchange.
type RingMember struct {
	Weight int
	// Seen is true once a message has shown that the buckets First to Last are this member's.
	Seen        bool
	First, Last int
}

// See records that a message of the bucket went to this member.
func (m *RingMember) See(bucket int) {
	if !m.Seen {
		m.Seen, m.First, m.Last = true, bucket, bucket
	}
	m.First, m.Last = min(m.First, bucket), max(m.Last, bucket)
}

// RingOrder returns the members' indexes in an order that gives each the buckets
// that it was seen to have, or false if it finds none.
func RingOrder(members []RingMember) ([]int, bool) {
	// The search is direct unless unseen members of many weights could fill the gaps.
	s := ringSearch{members: members, unseen: map[int][]int{}, steps: len(members) + 100_000}
	var seen []int
	for i, m := range members {
		if m.Seen {
			seen = append(seen, i)
			continue
		}
		if s.unseen[m.Weight] == nil {
			s.weights = append(s.weights, m.Weight)
		}
		s.unseen[m.Weight] = append(s.unseen[m.Weight], i)
	}
	slices.SortFunc(seen, func(a, b int) int { return cmp.Compare(members[a].First, members[b].First) })
	return s.extend(make([]int, 0, len(members)), 0, seen)
}

type ringSearch struct {
	members []RingMember
	// unseen has the members that are still to be placed, by weight.
	unseen  map[int][]int
	weights []int
	steps   int
}

// extend places the remaining members from a bucket on.
func (s *ringSearch) extend(order []int, bucket int, seen []int) ([]int, bool) {
	if len(order) == len(s.members) {
		return order, true
	}
	if s.steps--; s.steps < 0 || len(seen) > 0 && s.members[seen[0]].First < bucket {
		return nil, false
	}
	if len(seen) > 0 {
		if next := s.members[seen[0]]; next.Last < bucket+next.Weight {
			if whole, found := s.extend(append(order, seen[0]), bucket+next.Weight, seen[1:]); found {
				return whole, true
			}
		}
	}
	for _, weight := range s.weights {
		if left := s.unseen[weight]; len(left) > 0 {
			s.unseen[weight] = left[1:]
			if whole, found := s.extend(append(order, left[0]), bucket+weight, seen); found {
				return whole, true
			}
			s.unseen[weight] = left
		}
	}
	return nil, false
}
