package amqp10_test

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func sampleMessages() []*amqp.Message {
	body, at := [][]byte{[]byte("body")}, time.UnixMilli(1_700_000_000_123)
	return []*amqp.Message{
		{Data: body},
		{Data: [][]byte{{1}, {}, {2, 3}}, Footer: amqp.Annotations{"x-sum": 1}},
		{Value: []any{"a", int64(1)}, Footer: amqp.Annotations{"x-sum": 1}},
		{Sequence: [][]any{{"a"}, {"b"}}},
		{Data: body, Header: &amqp.MessageHeader{Durable: true, Priority: 7, TTL: 90 * time.Second}},
		{Data: body, Header: &amqp.MessageHeader{Priority: 1}},
		{Data: body, Properties: &amqp.MessageProperties{MessageID: amqp.UUID{1, 0xab}, CorrelationID: uint64(1 << 40)}},
		{Data: body, Properties: &amqp.MessageProperties{MessageID: []byte{0, 1}, CorrelationID: strings.Repeat("c", 300)}},
		{Data: body, Properties: &amqp.MessageProperties{
			MessageID: "id", UserID: []byte("ann"), To: new("to"), Subject: new("subject"), ReplyTo: new("/queues/a%20b"),
			ContentType: new("text/plain"), ContentEncoding: new("gzip"), CreationTime: &at, GroupID: new("group"),
		}},
		{Data: body, Properties: &amqp.MessageProperties{UserID: []byte{0xff}, ReplyTo: new("elsewhere")}},
		{Data: body, ApplicationProperties: map[string]any{
			"null": nil, "true": true, "false": false, "i8": int8(-1), "u8": uint8(200), "i16": int16(-2), "u16": uint16(60000),
			"i32 small": int32(-3), "i32": int32(-70000), "u32 zero": uint32(0), "u32 small": uint32(9), "u32": uint32(70000),
			"i64 small": int64(-4), "i64": int64(-1 << 40), "u64": uint64(1 << 40), "f32": float32(1.5), "f64": 2.5,
			"time": at, "binary": []byte{0, 1}, "long": strings.Repeat("s", 300), strings.Repeat("k", 300): 1, "x-both": "application",
		}, Annotations: amqp.Annotations{"x-both": "annotation"}},
		{Data: body, DeliveryAnnotations: amqp.Annotations{"x-hop": 1}, Annotations: amqp.Annotations{
			"x-list": []any{int32(1), "a", []any{true}}, "x-map": map[string]any{"k": "v"}, "x-array": []int32{1, 70000},
			"x-strings": []string{"a", "b"}, "x-cc": []any{"copy"}, "x-opt-rabbitmq-received-time": at,
			"x-exchange": "origin", "x-routing-key": "key", "x-basic-type": "kind", "x-basic-priority": uint8(3),
			"x-basic-delivery-mode": uint8(2), "x-basic-expiration": "5000",
		}},
	}
}

func TestConversionMatchesTheBroker(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	s := streamtest.New(t, v, "events", nil)
	for _, m := range sampleMessages() {
		s.Append(t, streamtest.Encode(t, m))
	}
	for _, properties := range frames.Samples(testbed.Username) {
		if properties.Headers != nil {
			properties.Headers = frames.Table{{Name: "x-nested", Value: frames.Array(frames.Int8(1))}, {Name: "text", Value: frames.Text("t")}}
		}
		frames.Publish(t, v.URL(), frames.Message{RoutingKey: s.Name, Properties: properties.Encode(), Body: []byte("0-9-1")})
	}
	want := len(s.Read(t)) + 1
	v.Declare(t, "expiring", testbed.Classic, map[string]any{"x-dead-letter-exchange": "", "x-dead-letter-routing-key": s.Name})
	expiring := frames.Properties{Expiration: new("0")}
	frames.Publish(t, v.URL(), frames.Message{RoutingKey: "expiring", Properties: expiring.Encode()})
	v.ReadStream(t, s.Name, want)
	entries := s.Read(t)

	endpoint, err := amqp091.NewClient(streamtest.Settings(v))
	if err != nil {
		t.Fatal(err)
	}
	conn, err := endpoint.Dial(t.Context(), v.Name)
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	compared := 0
	err = conn.ReadStream(t.Context(), s.Name, 0, int64(want-1), 0, func(offset int64, delivered *message.Message) error {
		compared++
		return wantAsDelivered(t, offset, amqp10.ToAMQP091(entries[offset].Bytes), delivered)
	})
	if err != nil || compared != want {
		t.Fatalf("compared %d of %d: %v", compared, want, err)
	}
}

func wantAsDelivered(t *testing.T, offset int64, converted amqp10.Converted, delivered *message.Message) error {
	t.Helper()
	if !converted.Routed {
		converted.RoutingKey = []byte("events")
	}
	if !bytes.Equal(converted.Exchange, delivered.Exchange) || !bytes.Equal(converted.RoutingKey, delivered.RoutingKey) || !bytes.Equal(converted.Body, delivered.Body) {
		t.Errorf("offset %d: converted to %q, delivered as %q", offset, converted.Body, delivered.Body)
	}
	properties, err := content.Parse(delivered.Properties)
	if err != nil {
		return err
	}
	properties.RemoveCounters(nil)
	if want := properties.Append(nil); !bytes.Equal(want, converted.Properties) {
		t.Errorf("offset %d (-broker +ours):\n%s", offset, cmp.Diff(want, converted.Properties))
	}
	return nil
}
