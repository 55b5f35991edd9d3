package config

import (
	"fmt"
	"testing"

	"pgregory.net/rapid"
)

func TestEachQueueIsInExactlyOneShard(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		vhost, name, count := rapid.String().Draw(t, "vhost"), rapid.String().Draw(t, "name"), rapid.IntRange(1, MaxShards).Draw(t, "count")
		found := 0
		for index := range count {
			if (Selection{Shard: ShardOf(index, count)}).Matches(vhost, name, Classic) {
				found++
			}
		}
		if found != 1 {
			t.Fatalf("the queue is in %d shards", found)
		}
	})
}

// The sizes were worked out apart from this code, from the rule in the guide to the stored format.
func TestShardsAreEvenAndNeverChange(t *testing.T) {
	t.Parallel()
	for index, want := range []int{976, 973, 1009, 1042} {
		got := 0
		for n := range 4000 {
			if ShardOf(index, 4).Has("shop", fmt.Sprint("orders.", n)) {
				got++
			}
		}
		if got != want {
			t.Errorf("shard %d has %d queues, want %d", index, got, want)
		}
	}
}

func TestAShardHasOneSpelling(t *testing.T) {
	t.Parallel()
	for shard, valid := range map[Shard]bool{
		"": true, "0/1": true, "7/8": true, "255/256": true,
		"8/8": false, "-1/8": false, "0/0": false, "/8": false, "2": false, "02/8": false, "2 / 8": false, "1/2/3": false, "0/257": false,
	} {
		if err := (Selection{Shard: shard}).Validate("source.queues"); (err == nil) != valid {
			t.Errorf("%q: %v", shard, err)
		}
	}
}
