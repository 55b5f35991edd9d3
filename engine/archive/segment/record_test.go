package segment_test

import (
	"encoding/hex"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

func storedForm(records ...message.Message) []byte {
	var data []byte
	for _, r := range records {
		data = append(at.Must(segment.AppendHead(data, &r)), r.Body...)
	}
	return data
}

func TestTheRecordLayoutIsFixed(t *testing.T) {
	t.Parallel()
	got := storedForm(
		message.Message{Kind: message.FromQueue, CapturedAt: 258, Exchange: []byte("e"), RoutingKey: []byte("rk"), Properties: []byte{0, 0}, Body: []byte("hi")},
		message.Message{Kind: message.FromStream, CapturedAt: 1, Offset: 2, StoredAt: 3, Body: []byte("x")},
		message.Message{Kind: message.FromAMQP10, CapturedAt: 1, Body: []byte("x")},
		message.Message{Kind: message.Depth, CapturedAt: 5, Queue: 1, Earliest: 4, Ready: 2, Unacknowledged: -1},
	)
	want := "00000016 01 0000000000000102 01 65 02 726b 00000002 0000 6869" +
		"0000001a 02 0000000000000001 0000000000000002 0000000000000003 78" +
		"0000000a 03 0000000000000001 78" +
		"00000025 84 0000000000000005 00000001 0000000000000004 0000000000000002 ffffffffffffffff"
	at.WantEqual(t, "bytes", hex.EncodeToString(got), strings.ReplaceAll(want, " ", ""))
}

func TestRecordsThatTheFormatCannotHoldAreRefused(t *testing.T) {
	t.Parallel()
	for phrase, r := range map[string]message.Message{
		"unknown record kind":     {},
		"longer than AMQP allows": {Kind: message.FromQueue, RoutingKey: make([]byte, 256)},
	} {
		_, err := segment.AppendHead(nil, &r)
		at.WantError(t, err, nil, phrase)
	}
}

var anyRecord = rapid.Custom(func(t *rapid.T) message.Message {
	short := rapid.SliceOfN(rapid.Byte(), 0, 255)
	r := message.Message{Kind: message.FromQueue, CapturedAt: rapid.Int64().Draw(t, "captured"), Body: short.Draw(t, "body")}
	r.Kind = rapid.SampledFrom([]message.Kind{message.FromQueue, message.FromStream, message.FromAMQP10, message.Depth}).Draw(t, "kind")
	if r.Kind == message.Depth || rapid.Bool().Draw(t, "journal") {
		r.Queue, r.Earliest = rapid.Uint32Range(1, 1000).Draw(t, "queue"), rapid.Int64().Draw(t, "earliest")
	}
	switch r.Kind {
	case message.FromStream:
		r.Offset, r.StoredAt = rapid.Int64().Draw(t, "offset"), rapid.Int64().Draw(t, "stored")
	case message.Depth:
		r.Ready, r.Unacknowledged = rapid.Int64().Draw(t, "ready"), rapid.Int64().Draw(t, "unacknowledged")
	case message.FromQueue:
		r.Exchange, r.RoutingKey, r.Properties = short.Draw(t, "exchange"), short.Draw(t, "key"), short.Draw(t, "properties")
	}
	return r
})

func TestAnyRecordsComeBackUnchanged(t *testing.T) {
	t.Parallel()
	rapid.Check(t, func(r *rapid.T) {
		records := rapid.SliceOfN(anyRecord, 0, 20).Draw(r, "records")
		options := archive.WriteOptions{
			Compression: rapid.SampledFrom(at.Compressions).Draw(r, "compression"),
			MaxBytes:    rapid.Int64Range(1, 2000).Draw(r, "max"),
		}
		a := at.Plain(memory.New())
		d := a.NewDraft("b", options)
		at.Must(d.Commit(t.Context(), &manifest.Manifest{Queues: []manifest.Queue{at.WriteQueue(t, d, "q", records)}}))
		at.WantRecords(t, a, "b", records)
	})
}

func TestAWindowClassifiesSegmentsAsItDoesTheirRecords(t *testing.T) {
	t.Parallel()
	seconds := rapid.Int64Range(0, 5)
	instant := rapid.Ptr(rapid.Map(seconds, func(s int64) config.Instant { return config.Instant(s * 1000) }), true)
	rapid.Check(t, func(t *rapid.T) {
		window := manifest.Window{
			Field: rapid.SampledFrom([]config.TimeField{"", config.BackedUpAt, config.PublishedAt, config.StoredAt}).Draw(t, "field"),
			Start: instant.Draw(t, "start"), End: instant.Draw(t, "end"),
		}
		kind := rapid.SampledFrom([]message.Kind{message.FromQueue, message.FromStream}).Draw(t, "kind")
		var records []message.Message
		var selected int64
		for range rapid.IntRange(1, 4).Draw(t, "records") {
			r := message.Message{Kind: kind, CapturedAt: 1000 * seconds.Draw(t, "captured"), StoredAt: 1000 * seconds.Draw(t, "stored")}
			r.Properties = at.Properties(func(p *content.Properties) {
				if rapid.Bool().Draw(t, "timestamped") {
					p.SetTimestamp(uint64(seconds.Draw(t, "published")))
				}
			})
			if records = append(records, r); window.Contains(&r) {
				selected++
			}
		}
		stored := segment.Summarize(records...)
		overlap := window.Classify(stored)
		if (overlap == manifest.Inside) != (selected == stored.RecordCount) || overlap == manifest.Outside && selected > 0 {
			t.Fatalf("overlap %d, with %d of %d records selected", overlap, selected, stored.RecordCount)
		}
	})
}
