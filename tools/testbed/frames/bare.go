package frames

import (
	"fmt"
	"math"
)

// window is how many messages [Conn.Flood] leaves unconfirmed, at most.
const window = 4000

// Flood publishes perQueue messages to each queue in turn, as fast as the broker confirms them.
// The messages take their content from contents, round and round.
func (c *Conn) Flood(queues []string, perQueue int, contents []Content) error {
	return c.FloodExchange("", len(queues)*perQueue, func(i int) string { return queues[i/perQueue] }, contents)
}

// FloodExchange is [Conn.Flood] for count messages to an exchange. Message i has the routing key that keyOf returns.
func (c *Conn) FloodExchange(exchange string, count int, keyOf func(i int) string, contents []Content) error {
	if err := c.call(confirmSelect, encoder{0}); err != nil {
		return err
	}
	var confirms ledger
	key, publish := "", publishFrame(exchange, "")
	for i := range count {
		if next := keyOf(i); next != key {
			key, publish = next, publishFrame(exchange, next)
		}
		c.write(publish)
		c.write(contents[i%len(contents)])
		confirms.done = append(confirms.done, false)
		if confirms.pending() < window {
			continue
		}
		if err := c.awaitConfirms(&confirms, window/2); err != nil {
			return err
		}
	}
	return c.awaitConfirms(&confirms, 0)
}

// A ledger tracks confirmations, which different queues send in any order.
type ledger struct {
	done   []bool
	oldest int
}

func (l *ledger) pending() int { return len(l.done) - l.oldest }

func (c *Conn) awaitConfirms(l *ledger, pending int) error {
	for l.pending() > pending {
		ack, err := c.expect(basicAck)
		if err != nil {
			return err
		}
		tag, multiple := int(ack.uint(8)), ack.uint(1) != 0
		l.done[tag-1] = true
		if multiple {
			l.oldest = max(l.oldest, tag)
		}
		for l.oldest < len(l.done) && l.done[l.oldest] {
			l.oldest++
		}
	}
	return nil
}

// Hold takes count messages from a queue, discards them unacknowledged, and releases them by
// closing the channel. It then opens the channel again.
func (c *Conn) Hold(queue string, count int) error {
	// Not every queue type accepts an unlimited prefetch, so consumers take turns at the largest.
	const turn = math.MaxUint16
	if err := c.prefetch(turn); err != nil {
		return err
	}
	for held := 0; held < count; held += turn {
		tag := fmt.Sprintf("hold-%010d", held)
		if err := c.consume(queue, tag); err != nil {
			return err
		}
		for range min(turn, count-held) {
			if _, err := c.expect(basicDeliver); err != nil {
				return err
			}
		}
		if held+turn < count {
			if err := c.call(basicCancel, encoder{}.short(tag).uint(1, 0)); err != nil {
				return err
			}
		}
	}
	if err := c.call(channelClose, goodbye()); err != nil {
		return err
	}
	return c.call(channelOpen, encoder{}.short(""))
}
