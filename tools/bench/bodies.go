package main

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"

	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

type content string

const (
	jsonContent   content = "json"
	randomContent content = "random"
)

// poolBytes is how much passes before bodies repeat: further back than a compressor looks.
const poolBytes = 64 * mib

// messages are a workload's count of messages, which go round a pool of distinct bodies.
type messages struct {
	count    int
	bodies   [][]byte
	prepared []frames.Content
}

func (t *trial) generate(w workload) messages {
	var seed [32]byte
	binary.LittleEndian.PutUint64(seed[:], t.seed)
	source := rand.NewChaCha8(seed)
	random := rand.New(source)

	m := messages{count: t.scaled(w.count)}
	for range min(m.count, max(1, poolBytes/w.size)) {
		body := make([]byte, w.size)
		if w.content == jsonContent {
			fillWithOrders(body, random)
		} else {
			_, _ = source.Read(body) // It never fails.
		}
		properties := frames.Properties{DeliveryMode: new(uint8(2)), MessageID: new(fmt.Sprintf("%016x", random.Uint64()))}
		m.bodies = append(m.bodies, body)
		m.prepared = append(m.prepared, frames.Prepare(properties.Encode(), body))
	}
	return m
}

func (m messages) body(i int) []byte { return m.bodies[i%len(m.bodies)] }

// first returns at most count of the messages, and at least one.
func (m messages) first(count int) messages {
	m.count = max(1, min(m.count, count))
	return m
}

// fillWithOrders writes a JSON array of orders that is cut off at the body's end.
func fillWithOrders(body []byte, random *rand.Rand) {
	pick := func(words ...string) string { return words[random.IntN(len(words))] }
	text := []byte{'['}
	for len(text) < len(body) {
		text = fmt.Appendf(text,
			`{"id":"%016x","customer":%d,"status":%q,"created_at":"2026-%02d-%02dT%02d:%02d:00Z",`+
				`"city":%q,"items":[{"sku":"SKU-%05d","quantity":%d,"cents":%d}],"currency":%q},`,
			random.Uint64(), random.IntN(1e6), pick("new", "paid", "packed", "shipped", "returned"),
			1+random.IntN(12), 1+random.IntN(28), random.IntN(24), random.IntN(60),
			pick("Lisbon", "Nairobi", "Osaka", "Quito", "Tallinn", "Toronto"),
			random.IntN(1e5), 1+random.IntN(5), random.IntN(1e5), pick("EUR", "USD", "JPY"))
	}
	copy(body, text)
}
