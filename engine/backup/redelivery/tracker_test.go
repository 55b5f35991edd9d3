package redelivery_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/redelivery"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
)

// queued is a message in a model of a queue.
type queued struct {
	id, body int
	returns  byte
}

func (q queued) deliver(quorum bool) *message.Message {
	var properties content.Properties
	if quorum && q.returns > 0 {
		properties.SetHeaders(content.Table{}.With(content.DeliveryCountHeader, content.Value{Kind: content.Uint8, Data: []byte{q.returns}}))
	}
	return &message.Message{Properties: properties.Append(nil), Body: fmt.Append(nil, q.body)}
}

// drainWithKills empties the queue in runs that each end before a manifest is written, or just
// before or after the acknowledgement. quiet means that the queue's depth is known.
func drainWithKills(t *rapid.T, queue []queued, quorum, quiet bool) (stored []queued) {
	var inFlight []manifest.InFlight
	for run := 0; len(queue) > 0; run++ {
		facts := redelivery.Queue{Quorum: quorum}
		if quiet {
			facts.Depth = int64(len(queue))
		}
		tracker := redelivery.NewTracker(nil, facts, inFlight)
		inFlight = tracker.InFlight(0, false)
		const uncommitted, committed, acknowledged = 0, 1, 2
		end := acknowledged
		if run < 6 {
			end = rapid.IntRange(uncommitted, acknowledged).Draw(t, "end")
		}
		through := rapid.IntRange(1, min(8, len(queue))).Draw(t, "stored")
		seen := min(len(queue), through+rapid.IntRange(1, 8).Draw(t, "seen"))
		for i, m := range queue[:seen] {
			if !tracker.Add(m.deliver(quorum), m.returns > 0) && i < through && end >= committed {
				stored = append(stored, m)
			}
		}
		if end >= committed {
			inFlight = tracker.InFlight(uint64(through), through == len(queue))
		}
		sent := min(len(queue), seen+rapid.IntRange(0, 4).Draw(t, "unseen"))
		returned, rest := slices.Clone(queue[:sent]), queue[sent:]
		if end == acknowledged {
			returned = returned[through:]
		}
		for i := range returned {
			returned[i].returns++
		}
		behind := 0
		for quorum && behind < len(rest) && rest[behind].returns > 0 {
			behind++
		}
		queue = slices.Concat(rest[:behind], returned, rest[behind:])
	}
	return stored
}

func drawQueue(t *rapid.T, body func(id int) int) []queued {
	queue := make([]queued, rapid.IntRange(1, 60).Draw(t, "depth"))
	returns := byte(rapid.IntRange(0, 1).Draw(t, "earlier backups"))
	for id := range queue {
		queue[id] = queued{id: id, body: body(id), returns: returns}
	}
	return queue
}

func TestDistinctMessagesAreStoredOnce(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		queue, quorum := drawQueue(t, func(id int) int { return id }), rapid.Bool().Draw(t, "quorum")
		var ids []int
		for _, m := range drainWithKills(t, queue, quorum, quorum || rapid.Bool().Draw(t, "quiet")) {
			ids = append(ids, m.id)
		}
		if quorum {
			slices.Sort(ids)
		}
		if !slices.EqualFunc(ids, queue, func(id int, m queued) bool { return id == m.id }) {
			t.Fatalf("stored %v of %d messages", ids, len(queue))
		}
	})
}

func TestEqualMessagesAreNeverDropped(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(t *rapid.T) {
		kinds, cyclic := rapid.IntRange(1, 20).Draw(t, "kinds"), rapid.Bool().Draw(t, "cyclic")
		queue := drawQueue(t, func(id int) int {
			if cyclic {
				return id % kinds
			}
			return rapid.IntRange(1, kinds).Draw(t, "body")
		})
		lacking := map[int]int{}
		for _, m := range queue {
			lacking[m.body]++
		}
		for _, m := range drainWithKills(t, queue, rapid.Bool().Draw(t, "quorum"), rapid.Bool().Draw(t, "quiet")) {
			lacking[m.body]--
		}
		for body, count := range lacking {
			if count > 0 {
				t.Fatalf("%d messages with body %d were dropped", count, body)
			}
		}
	})
}

func TestADigestDependsOnTheKeyAndNotOnTheOrderOfHeaders(t *testing.T) {
	t.Parallel()
	digestOf := func(key string, names ...string) []byte {
		var headers content.Table
		for _, name := range names {
			headers = headers.With(name, content.Value{Kind: content.String, Data: []byte(name)})
		}
		var properties content.Properties
		properties.SetHeaders(headers)
		tracker := redelivery.NewTracker([]byte(key), redelivery.Queue{}, nil)
		tracker.Add(&message.Message{Properties: properties.Append(nil), Body: []byte("yes")}, false)
		return tracker.InFlight(1, true)[0].Stored
	}
	first := digestOf("key", "b", "a")
	if !bytes.Equal(first, digestOf("key", "a", "b", content.DeliveryCountHeader)) {
		t.Error("a redelivery changed the digest")
	}
	if bytes.Equal(first, digestOf("other key", "b", "a")) || bytes.Equal(first, digestOf("key", "b", "c")) {
		t.Error("another key or another header gave the same digest")
	}
}
