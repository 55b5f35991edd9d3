// Package amqp10test uses queues as an application does over AMQP 1.0, with a client that shares no code with ours.
package amqp10test

import (
	"bytes"
	"context"
	"maps"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/tools/testbed" //nolint:depguard // Only tests import this package.
)

// Client is one connection to a vhost.
type Client struct {
	conn    *amqp.Conn
	session *amqp.Session
}

// Connect logs in as the administrator, until Close or the end of the test.
func Connect(tb testing.TB, v *testbed.VHost) *Client {
	tb.Helper()
	conn, err := amqp.Dial(tb.Context(), "amqp://"+testbed.Addr(v.Broker.AMQPPort), &amqp.ConnOptions{
		SASLType: amqp.SASLTypePlain(testbed.Username, testbed.Password), HostName: "vhost:" + v.Name,
	})
	check(tb, err)
	c := &Client{conn: conn}
	tb.Cleanup(c.Close)
	c.session, err = conn.NewSession(tb.Context(), nil)
	check(tb, err)
	return c
}

// Close disconnects.
func (c *Client) Close() { _ = c.conn.Close() } // The broker may have gone first.

// Queue returns a queue's address.
func Queue(name string) string {
	return "/queues/" + strings.ReplaceAll(url.QueryEscape(name), "+", "%20")
}

// Send publishes the messages and waits for their confirms. The link stays attached.
func (c *Client) Send(tb testing.TB, address string, messages ...*amqp.Message) {
	tb.Helper()
	sender, err := c.session.NewSender(tb.Context(), address, nil)
	check(tb, err)
	receipts := make([]amqp.SendReceipt, len(messages))
	for i, m := range messages {
		receipts[i], err = sender.SendWithReceipt(tb.Context(), m, nil)
		check(tb, err)
	}
	for _, receipt := range receipts {
		outcome, err := receipt.Wait(tb.Context())
		check(tb, err)
		if _, accepted := outcome.(*amqp.StateAccepted); !accepted {
			tb.Fatalf("the broker answered a message to %s with %T", address, outcome)
		}
	}
}

// Send publishes over a connection that is closed afterwards, so that no publisher is attached.
func Send(tb testing.TB, v *testbed.VHost, address string, messages ...*amqp.Message) {
	tb.Helper()
	c := Connect(tb, v)
	defer c.Close()
	c.Send(tb, address, messages...)
}

// Peek returns a queue's messages, which must number count, and leaves them there. That uses one of their deliveries.
func Peek(tb testing.TB, v *testbed.VHost, queue string, count int) []*amqp.Message {
	tb.Helper()
	messages := receive(tb, v, queue, count, amqp.SenderSettleModeUnsettled)
	v.WaitDepth(tb, queue, count)
	return messages
}

// Take is [Peek] that removes the messages.
func Take(tb testing.TB, v *testbed.VHost, queue string, count int) []*amqp.Message {
	tb.Helper()
	return receive(tb, v, queue, count, amqp.SenderSettleModeSettled)
}

func receive(tb testing.TB, v *testbed.VHost, queue string, count int, mode amqp.SenderSettleMode) []*amqp.Message {
	tb.Helper()
	v.WaitDepth(tb, queue, count)
	ctx, cancel := context.WithTimeout(tb.Context(), testbed.Patience)
	defer cancel()
	c := Connect(tb, v)
	defer c.Close()
	receiver, err := c.session.NewReceiver(ctx, Queue(queue), &amqp.ReceiverOptions{Credit: int32(count), RequestedSenderSettleMode: &mode})
	check(tb, err)
	messages := make([]*amqp.Message, count)
	for i := range messages {
		messages[i], err = receiver.Receive(ctx, nil)
		check(tb, err)
	}
	check(tb, receiver.Close(ctx))
	return messages
}

// Returns is how often a quorum queue has had a message back.
func Returns(m *amqp.Message) int64 {
	counted, _ := m.Annotations["x-delivery-count"].(int64)
	all, _ := m.Annotations["x-acquired-count"].(int64)
	return max(counted, all)
}

// WantSame fails unless a consumer sees the same messages, apart from their earlier deliveries and the given annotations.
func WantSame(tb testing.TB, got, want []*amqp.Message, ignored ...string) {
	tb.Helper()
	visible := func(messages []*amqp.Message) (all [][]any) {
		for _, m := range messages {
			annotations := map[any]any{}
			maps.Copy(annotations, m.Annotations)
			for _, key := range append(ignored, "x-delivery-count", "x-acquired-count") {
				delete(annotations, key)
			}
			all = append(all, []any{
				m.Header.Durable, m.Header.Priority, m.Header.TTL, annotations,
				m.Properties, m.ApplicationProperties, m.Data, m.Sequence, m.Value, m.Footer,
			})
		}
		return all
	}
	if diff := cmp.Diff(visible(want), visible(got), cmp.Comparer(bytes.Equal)); diff != "" {
		tb.Errorf("the messages differ (-want +got):\n%.4000s", diff)
	}
}

// Numbered returns durable messages whose bodies count up from first, and which only AMQP 1.0 shows whole.
func Numbered(first, count int) (messages []*amqp.Message) {
	for n := range count {
		messages = append(messages, &amqp.Message{
			Header:     &amqp.MessageHeader{Durable: true, Priority: 4},
			Properties: &amqp.MessageProperties{Subject: new("numbered")}, Data: [][]byte{testbed.Body(first+n, 0)},
		})
	}
	return messages
}

// Samples have every section, every kind of body, and a value of every type. The first ends an AMQP 0-9-1 reader's connection.
func Samples() []*amqp.Message {
	at := time.UnixMilli(1_700_000_000_123)
	simple := map[string]any{
		"null": nil, "bool": true, "ubyte": uint8(1), "ushort": uint16(2), "uint": uint32(3), "ulong": uint64(1 << 63),
		"byte": int8(-1), "short": int16(-2), "int": int32(-3), "long": int64(-4), "float": float32(1.5), "double": 2.5,
		"timestamp": at, "uuid": amqp.UUID{1, 2, 3}, "binary": []byte{0, 0xff}, "string": "é", "empty": "", "symbol": amqp.Symbol("s"),
	}
	compound := amqp.Annotations{"x-list": []any{int32(1), "two"}, "x-map": map[string]any{"k": int64(1)}, "x-array": []string{"a", "b"}, "x-uuid": amqp.UUID{9}}
	durable := &amqp.MessageHeader{Durable: true, Priority: 4}
	return []*amqp.Message{
		{
			Header: &amqp.MessageHeader{Durable: true, Priority: 7, TTL: time.Hour}, Annotations: compound,
			Properties: &amqp.MessageProperties{
				MessageID: amqp.UUID{7}, UserID: []byte(testbed.Username), To: new("/queues/elsewhere"), Subject: new("subject"),
				ReplyTo: new("reply"), CorrelationID: uint64(8), ContentType: new("text/plain"), ContentEncoding: new("identity"),
				AbsoluteExpiryTime: new(at.AddDate(100, 0, 0)), CreationTime: &at, GroupID: new("group"), GroupSequence: new(uint32(5)), ReplyToGroupID: new("others"),
			},
			ApplicationProperties: simple, Data: [][]byte{[]byte("first"), []byte("second")}, Footer: amqp.Annotations{"x-signature": []byte{1, 2}},
		},
		{Header: durable, Properties: &amqp.MessageProperties{MessageID: []byte{0, 1}, Subject: new("")}, Value: simple},
		{Header: durable, Sequence: [][]any{{int32(1), "a"}, {amqp.UUID{4}}}},
		{Header: &amqp.MessageHeader{Priority: 4}, Data: [][]byte{{}}},
		{Header: durable, Data: [][]byte{testbed.Body(0, 1200<<10)}},
	}
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}
