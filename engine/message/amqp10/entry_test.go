package amqp10_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

func richEntry(t testing.TB) []byte {
	t.Helper()
	return streamtest.Encode(t, &amqp.Message{
		Header:                &amqp.MessageHeader{Durable: true, TTL: time.Minute},
		Annotations:           amqp.Annotations{"x-stream-filter-value": "emea", "x-list": []any{int32(1), map[string]any{"a": true}}},
		Properties:            &amqp.MessageProperties{UserID: []byte("ann"), CreationTime: new(time.UnixMilli(1_700_000_000_123))},
		ApplicationProperties: map[string]any{"n": int64(-3)},
		Data:                  [][]byte{[]byte("one"), []byte("two")},
	})
}

func TestAnEntryIsSummarizedWithoutAllocating(t *testing.T) {
	entry := richEntry(t)
	var (
		summary amqp10.Summary
		filter  []byte
	)
	if n := testing.AllocsPerRun(10, func() { summary.Read(entry); filter = amqp10.FilterValue(entry) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
	if summary.CreationTime != 1_700_000_000_123 || !summary.HasCreationTime || string(summary.UserID) != "ann" || !summary.Expires {
		t.Errorf("summary = %+v", summary)
	}
	if string(filter) != "emea" {
		t.Errorf("filter value = %q", filter)
	}
	if _, ok := amqp10.CreationTime(streamtest.Encode(t, amqp.NewMessage([]byte("x")))); ok {
		t.Error("a bare message has a creation time")
	}
}

func TestConversionNamesWhatItLoses(t *testing.T) {
	body := [][]byte{[]byte("x")}
	for name, c := range map[string]struct {
		entry []byte
		want  amqp10.Loss
	}{
		"nothing":       {streamtest.Encode(t, &amqp.Message{Data: body, ApplicationProperties: map[string]any{"a": "b"}}), 0},
		"value body":    {streamtest.Encode(t, &amqp.Message{Value: "text"}), 0},
		"subject":       {streamtest.Encode(t, &amqp.Message{Data: body, Properties: &amqp.MessageProperties{Subject: new("s")}}), amqp10.LostProperties},
		"footer":        {streamtest.Encode(t, &amqp.Message{Data: body, Footer: amqp.Annotations{"x-sum": 1}}), amqp10.LostAnnotations},
		"UUID property": {streamtest.Encode(t, &amqp.Message{Data: body, ApplicationProperties: map[string]any{"a": amqp.UUID{1}}}), amqp10.LostValues},
		"UUID id":       {streamtest.Encode(t, &amqp.Message{Data: body, Properties: &amqp.MessageProperties{MessageID: amqp.UUID{1}}}), amqp10.LostTypes},
		"not AMQP":      {[]byte(`{"json":true}`), amqp10.LostEncoding},
		"cut short":     {richEntry(t)[:40], amqp10.LostEncoding},
	} {
		m := amqp10.ToAMQP091(c.entry)
		if m.Lost != c.want {
			t.Errorf("%s: lost %q, want %q", name, m.Lost.Descriptions(), c.want.Descriptions())
		}
		if c.want == amqp10.LostEncoding && !bytes.Equal(m.Body, c.entry) {
			t.Errorf("%s: the body is not the entry", name)
		}
	}
}

func TestDamagedEntriesConvertToValidProperties(t *testing.T) {
	whole := richEntry(t)
	rapid.Check(t, func(t *rapid.T) {
		entry := bytes.Clone(whole)
		for range rapid.IntRange(0, 4).Draw(t, "changes") {
			entry[rapid.IntRange(0, len(entry)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "to")
		}
		before := bytes.Clone(entry)
		new(amqp10.Summary).Read(entry)
		properties, err := content.Parse(amqp10.ToAMQP091(entry).Properties)
		if err != nil {
			t.Fatal(err)
		}
		var again content.Table
		for name, value := range properties.Headers().All() {
			again = again.With(string(name), value)
		}
		if !bytes.Equal(again, properties.Headers()) {
			t.Fatalf("malformed headers %x", properties.Headers())
		}
		if !bytes.Equal(entry, before) {
			t.Fatal("the entry was changed")
		}
	})
}
