package amqp091_test

import (
	"bytes"
	"testing"

	"pgregory.net/rapid"

	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

func TestPropertiesFromAnIndependentEncoderSurviveParsing(t *testing.T) {
	t.Parallel()
	for _, properties := range []frames.Properties{{}, {Priority: new(uint8(0))}, {Headers: frames.Table{}}, {Headers: frames.EveryType()}} {
		raw := properties.Encode()
		parsed, err := content.Parse(raw)
		if err != nil {
			t.Fatal(err)
		}
		fields := 0
		for range parsed.Headers().All() {
			fields++
		}
		parsed.RemoveCounters(nil)
		if got := parsed.Append(nil); !bytes.Equal(got, raw) || fields != len(properties.Headers) {
			t.Errorf("%x became %x, with %d of %d headers", raw, got, fields, len(properties.Headers))
		}
	}
}

func TestRemovingCountersLeavesWhatWasPublished(t *testing.T) {
	t.Parallel()
	counter := frames.Table{{Name: "x-delivery-count", Value: frames.Int64(3)}}
	for _, published := range []frames.Table{nil, frames.EveryType()} {
		parsed, err := content.Parse(frames.Properties{Headers: append(counter[:1:1], published...)}.Encode())
		if count, _ := parsed.Counter(content.DeliveryCountHeader); err != nil || count != 3 {
			t.Fatalf("got count %d, %v", count, err)
		}
		parsed.RemoveCounters(nil)
		if got, want := parsed.Append(nil), (frames.Properties{Headers: published}).Encode(); !bytes.Equal(got, want) {
			t.Errorf("got %x, want %x", got, want)
		}
	}
}

func TestWhateverParsesIsWrittenBackUnchanged(t *testing.T) {
	t.Parallel()
	valid := frames.Properties{Priority: new(uint8(1)), Headers: frames.EveryType()}.Encode()
	accepted := 0
	rapid.Check(t, func(t *rapid.T) {
		raw := bytes.Clone(valid)
		raw[rapid.IntRange(0, len(raw)-1).Draw(t, "at")] = rapid.Byte().Draw(t, "value")
		parsed, err := content.Parse(raw)
		if err != nil {
			return
		}
		accepted++
		parsed.RemoveCounters(nil)
		if got := parsed.Append(nil); !bytes.Equal(got, raw) {
			t.Fatalf("%x became %x", raw, got)
		}
	})
	if accepted == 0 {
		t.Error("nothing parsed, so nothing was compared")
	}
}
