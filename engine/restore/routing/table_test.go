package routing_test

import (
	"strings"
	"testing"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

func keys(texts ...string) [][]byte {
	all := make([][]byte, len(texts))
	for i, text := range texts {
		all[i] = []byte(text)
	}
	return all
}

func TestOnlyHere(t *testing.T) {
	table := routing.NewTable(
		[]routing.Exchange{
			{Name: "direct", Type: "direct"},
			{Name: "shared", Type: "fanout"},
			{Name: "own", Type: "fanout"},
			{Name: "headers", Type: "headers"},
			{Name: "inner", Type: "fanout", Internal: true},
			{Name: "spills", Type: "direct", Alternate: new("own")},
			{Name: "leaks", Type: "direct", Alternate: new("shared")},
			{Name: "to default", Type: "direct", Alternate: new("")},
		},
		[]routing.Binding{
			{Source: "direct", Destination: "q", Key: "mine"},
			{Source: "direct", Destination: "other", Key: "theirs"},
			{Source: "direct", Destination: "inner", Key: "chain", ToExchange: true},
			{Source: "direct", Destination: "q", Key: "opaque"},
			{Source: "direct", Destination: "headers", Key: "opaque", ToExchange: true},
			{Source: "direct", Destination: "q", Key: "leak"},
			{Source: "direct", Destination: "leaks", Key: "leak", ToExchange: true},
			{Source: "inner", Destination: "q"},
			{Source: "inner", Destination: "direct", ToExchange: true},
			{Source: "shared", Destination: "q"},
			{Source: "shared", Destination: "other"},
			{Source: "own", Destination: "q"},
			{Source: "headers", Destination: "q"},
			{Source: "leaks", Destination: "q", Key: "mine"},
			{Source: "spills", Destination: "q", Key: "mine"},
		})
	tracer := table.Tracer("q")
	for _, c := range []struct {
		name, exchange string
		keys           [][]byte
		want           bool
	}{
		{"bound alone", "direct", keys("mine"), true},
		{"bound elsewhere", "direct", keys("theirs"), false},
		{"unroutable", "direct", keys("nobody"), false},
		{"copied elsewhere", "direct", keys("mine", "theirs"), false},
		{"arrives by its copy key", "direct", keys("nobody", "mine"), true},
		{"shared fanout", "shared", keys(""), false},
		{"own fanout", "own", keys(""), true},
		{"headers exchange", "headers", keys(""), false},
		{"internal exchange", "inner", keys(""), false},
		{"missing exchange", "gone", keys("mine"), false},
		{"chain with a cycle", "direct", keys("chain"), true},
		{"chain into a headers exchange", "direct", keys("opaque"), false},
		{"alternate leads here", "spills", keys("x"), true},
		{"alternate that would take over from a deleted queue", "leaks", keys("mine"), false},
		{"alternate that leads nowhere else", "spills", keys("mine"), true},
		{"alternate of a later exchange", "direct", keys("leak"), false},
		{"default exchange as alternate", "to default", keys("q"), false},
		{"key that is not text", "own", keys("\xff"), false},
	} {
		if got := tracer.OnlyHere([]byte(c.exchange), c.keys); got != c.want {
			t.Errorf("%s: OnlyHere = %v, want %v", c.name, got, c.want)
		}
	}
}

func topicTracer(patterns ...string) *routing.Tracer {
	var bindings []routing.Binding
	for _, pattern := range patterns {
		bindings = append(bindings, routing.Binding{Source: "x", Destination: "q", Key: pattern})
	}
	return routing.NewTable([]routing.Exchange{{Name: "x", Type: "topic"}}, bindings).Tracer("q")
}

// matchesByDefinition is the rule as AMQP states it, at exponential cost.
func matchesByDefinition(pattern, key []string) bool {
	switch {
	case len(pattern) == 0:
		return len(key) == 0
	case pattern[0] == "#":
		return matchesByDefinition(pattern[1:], key) || len(key) > 0 && matchesByDefinition(pattern, key[1:])
	default:
		return len(key) > 0 && (pattern[0] == "*" || pattern[0] == key[0]) && matchesByDefinition(pattern[1:], key[1:])
	}
}

func TestTopicsMatchAsDefined(t *testing.T) {
	dotted := rapid.Map(rapid.SliceOfN(rapid.SampledFrom([]string{"a", "b", "", "*", "#"}), 0, 5),
		func(words []string) string { return strings.Join(words, ".") })
	words := func(text string) []string {
		if text == "" {
			return nil
		}
		return strings.Split(text, ".")
	}
	rapid.Check(t, func(t *rapid.T) {
		patterns := rapid.SliceOfN(dotted, 1, 3).Draw(t, "patterns")
		tracer := topicTracer(patterns...)
		for _, key := range rapid.SliceOfN(dotted, 20, 20).Draw(t, "keys") {
			want := false
			for _, pattern := range patterns {
				want = want || matchesByDefinition(words(pattern), words(key))
			}
			if got := tracer.OnlyHere([]byte("x"), keys(key)); got != want {
				t.Fatalf("key %q matched = %v, want %v", key, got, want)
			}
		}
	})
}

func TestHostileTopicNeitherBacktracksNorAllocates(t *testing.T) {
	tracer := topicTracer(strings.Repeat("#.a.", 60) + "z")
	exchange, key := []byte("x"), keys(strings.Repeat("a.", 126)+"b")
	allocations := testing.AllocsPerRun(5, func() {
		if tracer.OnlyHere(exchange, key) {
			t.Error("a key that does not end in z matched")
		}
	})
	if allocations > 0 {
		t.Errorf("%v allocations a message, want none", allocations)
	}
}
