package config

import (
	"crypto/sha256"
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"
)

// MaxShards bounds a set of shards, each of which gets only its share of the broker's memory.
const MaxShards = 256

// ShardLabel is the label under which the catalog lists a backup's shard.
const ShardLabel = "shard"

// Shard is one part of a selection's queues, as "2/8". The empty Shard is all of them.
type Shard string

// ShardOf returns one of count shards. The index counts from 0.
func ShardOf(index, count int) Shard { return Shard(fmt.Sprintf("%d/%d", index, count)) }

// Split returns 0 and 1 for the empty Shard, and for one that is not valid.
func (s Shard) Split() (index, count int) {
	if s == "" {
		return 0, 1
	}
	before, after, _ := strings.Cut(string(s), "/")
	index, _ = strconv.Atoi(before)
	count, _ = strconv.Atoi(after)
	// One spelling only, since the text tells one series from another.
	if s != ShardOf(index, count) || index < 0 || index >= count || count > MaxShards {
		return 0, 1
	}
	return index, count
}

// Count returns the number of shards in the set.
func (s Shard) Count() int {
	_, count := s.Split()
	return count
}

// Has reports whether a queue is in this shard. The rule must never change: shards that
// different releases take would overlap, and miss queues.
func (s Shard) Has(vhost, name string) bool {
	index, count := s.Split()
	if count == 1 {
		return true
	}
	sum := sha256.Sum256([]byte(vhost + "\x00" + name))
	return int(binary.BigEndian.Uint32(sum[:]))%count == index
}

func (s Shard) check(f *findings) {
	if s != "" && s != ShardOf(s.Split()) {
		f.add("shard", `%q is not a shard. Write its index, counted from 0, and the number of shards, up to %d: "0/8" to "7/8" are a set of eight`, s, MaxShards)
	}
}
