package frames

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"
)

// A Message is what travels on the wire.
type Message struct {
	Exchange   string
	RoutingKey string
	// Properties are the content header's flags and list: see [Properties.Encode] and [Parse].
	// Nil is published as no properties.
	Properties []byte
	// Body is nil when a message that was read has none.
	Body []byte
}

// Parsed returns the message's properties, and fails the test if they are malformed.
func (m Message) Parsed(tb testing.TB) Properties {
	tb.Helper()
	properties, err := Parse(m.Properties)
	if err != nil {
		tb.Fatal(err)
	}
	return properties
}

// Publish sends messages in order to the vhost of an amqp:// URL, and fails the test unless each
// is routed and confirmed.
func Publish(tb testing.TB, url string, messages ...Message) {
	tb.Helper()
	testSession(tb, url, func(c *Conn) error {
		if err := c.call(confirmSelect, encoder{0}); err != nil {
			return err
		}
		for i, message := range messages {
			if err := c.publish(message); err != nil {
				return fmt.Errorf("publish message %d: %w", i, err)
			}
		}
		return nil
	})
}

// Read consumes and acknowledges the next count messages of a classic or quorum queue.
func Read(tb testing.TB, url, queue string, count int) []Message {
	tb.Helper()
	messages := make([]Message, count)
	testSession(tb, url, func(c *Conn) error {
		if err := c.prefetch(min(count, 100)); err != nil {
			return err
		}
		if err := c.consume(queue, ""); err != nil {
			return err
		}
		for i := range messages {
			if err := c.receive(&messages[i]); err != nil {
				return fmt.Errorf("read message %d of %d from %q: %w", i, count, queue, err)
			}
		}
		return nil
	})
	return messages
}

func testSession(tb testing.TB, url string, use func(*Conn) error) {
	tb.Helper()
	ctx, cancel := context.WithTimeout(tb.Context(), 2*time.Minute)
	defer cancel()
	if err := Session(ctx, url, use); err != nil {
		tb.Fatal(err)
	}
}

func (c *Conn) publish(m Message) error {
	if m.Properties == nil {
		m.Properties = Properties{}.Encode()
	}
	c.write(publishFrame(m.Exchange, m.RoutingKey))
	c.write(Prepare(m.Properties, m.Body))
	_, err := c.expect(basicAck)
	return err
}

func publishFrame(exchange, key string) []byte {
	const mandatory = 1
	return basicPublish.frame(encoder{}.uint(2, 0).short(exchange).short(key).uint(1, mandatory))
}

// Content is the header and body frames of one message.
type Content []byte

// Prepare encodes a message's content ahead of time.
func Prepare(properties, body []byte) Content {
	header := append(encoder{}.uint(2, basicClass).uint(2, 0).uint(8, uint64(len(body))), properties...)
	content := encoder{}.frame(headerFrame, 1, header)
	for part := range slices.Chunk(body, frameMax-frameOverhead) {
		content = content.frame(bodyFrame, 1, part)
	}
	return Content(content)
}

func (c *Conn) prefetch(count int) error {
	return c.call(basicQos, encoder{}.uint(4, 0).uint(2, uint64(count)).uint(1, 0))
}

func (c *Conn) consume(queue, tag string) error {
	return c.call(basicConsume, encoder{}.uint(2, 0).short(queue).short(tag).uint(1, 0).table(nil))
}

func (c *Conn) receive(m *Message) error {
	deliver, err := c.expect(basicDeliver)
	if err != nil {
		return err
	}
	deliver.short() // The consumer's tag.
	tag := deliver.uint(8)
	deliver.take(1) // The redelivered flag.
	m.Exchange, m.RoutingKey = deliver.short(), deliver.short()

	header, err := c.content(headerFrame)
	if err != nil {
		return err
	}
	header.take(4) // The class and the weight.
	size := header.uint(8)
	m.Properties = slices.Clone(header.rest)
	for uint64(len(m.Body)) < size {
		part, err := c.content(bodyFrame)
		if err != nil {
			return err
		}
		m.Body = append(m.Body, part.rest...)
	}
	c.send(basicAck, encoder{}.uint(8, tag).uint(1, 0))
	return nil
}

func (c *Conn) content(want uint64) (*decoder, error) {
	kind, payload, err := c.read()
	if err == nil && kind != want {
		err = fmt.Errorf("got a frame of type %d, want %d", kind, want)
	}
	return payload, err
}
