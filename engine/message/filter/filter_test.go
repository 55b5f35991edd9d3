package filter_test

import (
	"encoding/binary"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/Azure/go-amqp"
	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	content "terraform-provider-rabbitmqbackup/engine/message/amqp091"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
)

// sample is a message as its publisher thinks of it. A header is a string or an int64.
type sample struct {
	key, id string
	headers map[string]any
}

func text(s string) content.Value { return content.Value{Kind: content.String, Data: []byte(s)} }

func eightBytes(kind content.Kind, n uint64) content.Value {
	return content.Value{Kind: kind, Data: binary.BigEndian.AppendUint64(nil, n)}
}

func queued(key, id string, headers content.Table) *message.Message {
	var properties content.Properties
	if id != "" {
		properties.SetText(content.MessageID, []byte(id))
	}
	properties.SetHeaders(headers)
	return &message.Message{Kind: message.FromQueue, RoutingKey: []byte(key), Properties: properties.Append(nil)}
}

func encoded(t rapid.TB, kind message.Kind, m amqp.Message) *message.Message {
	m.Data = [][]byte{[]byte("body")}
	body, err := m.MarshalBinary()
	if err != nil {
		t.Fatal(err)
	}
	return &message.Message{Kind: kind, Body: body}
}

// forms returns the sample in every form that a backup stores.
func (s sample) forms(t rapid.TB) []*message.Message {
	var table content.Table
	for name, value := range s.headers {
		if n, isNumber := value.(int64); isNumber {
			table = table.With(name, eightBytes(content.Int64, uint64(n)))
		} else {
			table = table.With(name, text(fmt.Sprint(value)))
		}
	}
	sections := amqp.Message{Annotations: amqp.Annotations{"x-routing-key": s.key}, ApplicationProperties: s.headers}
	if s.id != "" {
		sections.Properties = &amqp.MessageProperties{MessageID: s.id}
	}
	return []*message.Message{queued(s.key, s.id, table), encoded(t, message.FromAMQP10, sections), encoded(t, message.FromStream, sections)}
}

// meets is the model. It uses the standard library's globs, which agree with ours on the alphabet of the test.
func (s sample) meets(f config.MessageFilter) bool {
	glob := func(pattern, text string) bool {
		matched, _ := path.Match(pattern, text)
		return matched
	}
	for name, pattern := range f.Headers {
		if value, present := s.headers[name]; !present || !glob(pattern, fmt.Sprint(value)) {
			return false
		}
	}
	return (len(f.MessageIDs) == 0 || slices.Contains(f.MessageIDs, s.id)) &&
		(len(f.RoutingKeys) == 0 || slices.ContainsFunc(f.RoutingKeys, func(pattern string) bool { return glob(pattern, s.key) }))
}

func TestEveryStoredFormMatchesAsTheModelDoes(t *testing.T) {
	word := func(alphabet string) *rapid.Generator[string] {
		return rapid.StringOfN(rapid.RuneFrom([]rune(alphabet)), 0, 3, -1)
	}
	names, patterns := rapid.SampledFrom([]string{"a", "A", "a.b", "x-a"}), word("**?1é.-")
	values := rapid.OneOf(word("1é.").AsAny(), rapid.Int64Range(-11, 11).AsAny())
	samples := rapid.Custom(func(t *rapid.T) sample {
		return sample{
			key: word("1é.").Draw(t, "key"), id: rapid.SampledFrom([]string{"", "1", "11", "*"}).Draw(t, "id"),
			headers: rapid.MapOf(names, values).Draw(t, "headers"),
		}
	})
	rapid.Check(t, func(t *rapid.T) {
		settings := config.MessageFilter{
			RoutingKeys: rapid.SliceOfN(patterns, 0, 2).Draw(t, "keys"), Headers: rapid.MapOfN(names, patterns, 0, 2).Draw(t, "headers"),
			MessageIDs: rapid.SliceOfN(rapid.SampledFrom([]string{"1", "11", "*"}), 0, 2).Draw(t, "ids"),
		}
		f := filter.New(settings)
		whole, parts := f.NewTally(), []*filter.Tally{f.NewTally(), f.NewTally()}
		for i, s := range rapid.SliceOfN(samples, 20, 20).Draw(t, "messages") {
			for _, m := range s.forms(t) {
				if want := s.meets(settings); f.Matches(m) != want || whole.Add(m) != want {
					t.Fatalf("%+v as kind %d: want a match of %s to be %t", s, m.Kind, settings, want)
				}
				parts[i%2].Add(m)
			}
		}
		parts[0].Merge(parts[1])
		describe := func(tally *filter.Tally) string {
			cause, _ := tally.WhyNone()
			return fmt.Sprint(tally.Seen, tally.Matched, cause, tally.MissingIDs())
		}
		if got, want := describe(parts[0]), describe(whole); got != want {
			t.Fatalf("merged tallies say %s, want %s", got, want)
		}
	})
}

func TestValuesMatchAsPeopleWriteThem(t *testing.T) {
	death := content.Value{Kind: content.Nested, Data: content.Table{}.With("reason", text("expired"))}
	old := queued("", "", content.Table{}.
		With("x-death", content.Value{Kind: content.Array, Data: death.Append(nil)}).
		With("paid", content.Value{Kind: content.Bool, Data: []byte{1}}).
		With("price", content.Value{Kind: content.Decimal, Data: []byte{2, 0, 0, 0, 150}}).
		With("weight", eightBytes(content.Float64, math.Float64bits(3))).
		With("at", eightBytes(content.Time, 1_800_000_000)))
	id := amqp.UUID{0: 0xab, 15: 1}
	const idText = "ab000000-0000-0000-0000-000000000001"
	modern := encoded(t, message.FromAMQP10, amqp.Message{
		Properties:            &amqp.MessageProperties{MessageID: id},
		ApplicationProperties: map[string]any{"tenant": id, "big": uint64(math.MaxUint64), "at": time.UnixMilli(1_800_000_000_123)},
	})
	for _, c := range []struct {
		message      *message.Message
		name         string
		hits, misses []string
	}{
		{old, "x-death.reason", []string{"expired", "*"}, []string{"rejected"}},
		{old, "x-death.queue", nil, []string{"*"}},
		{old, "paid", []string{"true"}, []string{"1"}},
		{old, "price", []string{"1.50", "1.5"}, []string{"150"}},
		{old, "weight", []string{"3", "3.0"}, []string{"30"}},
		{old, "at", []string{"1800000000", "2027-01-15T*"}, []string{"2026-*"}},
		{modern, "tenant", []string{idText}, []string{"ab"}},
		{modern, "big", []string{"18446744073709551615"}, []string{"-1"}},
		{modern, "at", []string{"1800000000", "1800000000123", "2027-01-15T08:00:00.123Z"}, nil},
	} {
		for _, pattern := range slices.Concat(c.hits, c.misses) {
			f := filter.New(config.MessageFilter{Headers: map[string]string{c.name: pattern}})
			if got, want := f.Matches(c.message), slices.Contains(c.hits, pattern); got != want {
				t.Errorf("%s=%s matches: %t, want %t", c.name, pattern, got, want)
			}
		}
	}
	for _, spelling := range []string{idText, "urn:uuid:" + idText} {
		if !filter.New(config.MessageFilter{MessageIDs: []string{spelling}}).Matches(modern) {
			t.Errorf("the id %s does not match", spelling)
		}
	}
	if filter.New(config.MessageFilter{RoutingKeys: []string{"*"}}).Matches(modern) {
		t.Error("a message with no routing key matches one")
	}
}

func TestAFilterThatFindsNothingNamesTheCondition(t *testing.T) {
	header := func(name, pattern string) map[string]string { return map[string]string{name: pattern} }
	for want, settings := range map[string]config.MessageFilter{
		"write * in place of #":          {RoutingKeys: []string{"order.#"}},
		"no routing key matches":         {RoutingKeys: []string{"order"}, Headers: header("customer", "acme")},
		`did you mean "customer"?`:       {Headers: header("Customer", "acme")},
		`no message has a header "shop"`: {Headers: header("shop", "*")},
		"must match the whole value":     {Headers: header("customer", "acm")},
		"no message has one of the ids":  {MessageIDs: []string{"m*"}},
		"but no message meets them all":  {MessageIDs: []string{"m2"}, Headers: header("customer", "acme")},
	} {
		tally := filter.New(settings).NewTally()
		tally.Add(queued("order.new", "m1", content.Table{}.With("customer", text("acme"))))
		tally.Add(queued("order.paid", "m2", nil))
		if got := fmt.Sprint(tally.WhyNone()); !strings.Contains(got, want) || !strings.Contains(got, "0 of 2 messages") {
			t.Errorf("%s: got %q, want %q", settings, got, want)
		}
	}
}
