package topology_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

var (
	seedFlag   = flag.Uint64("seed", 1, "the seed of the first round of generated definitions")
	roundsFlag = flag.Int("rounds", 2, "how many rounds of generated definitions to try on each broker")
)

type fields = map[string]any

// A definition is one generated object.
type definition struct {
	section string
	fields  fields
	// id is in its name, and in no other object's.
	id string
}

func fileFrom(definitions ...definition) json.RawMessage {
	file := map[string][]fields{}
	for _, d := range definitions {
		file[d.section] = append(file[d.section], d.fields)
	}
	encoded, _ := json.Marshal(file) // It has only what JSON can hold.
	return encoded
}

type generator struct {
	*rand.Rand

	vhost string
	count int
}

func newGenerator(seed uint64, vhost string) *generator {
	return &generator{Rand: rand.New(rand.NewPCG(seed, 0)), vhost: vhost}
}

func pick[T any](g *generator, choices ...T) T { return choices[g.IntN(len(choices))] }

func (g *generator) oneIn(n int) bool { return g.IntN(n) == 0 }

// likelyValues has, by key, values on both sides of the broker's limits.
type likelyValues map[string][]any

var (
	counts     = []any{0, 1, 2, 255, 256, -1, 3_000_000_001, 315_360_000_001}
	oddValues  = []any{"", "text", "10", "ü", true, 1, -1, 1.5, []any{}, []any{"a"}, fields{"a": 1}, nil}
	patterns   = []any{".*", "", `^(?!amq\.)`, "(", "[a", "a{2,1}", `\d+$`, "(?i)a", "*", `(?<n>a)\k<n>`, "a++", `\Qa.b\E`, `\h`, `(?<=a+)b`, `\y`, "[[:alpha:]]", `\`}
	queueTypes = []string{testbed.Classic, testbed.Quorum, testbed.Stream}

	queueSettings = likelyValues{
		"message-ttl": counts, "max-length": counts, "max-length-bytes": counts, "max-in-memory-length": counts, "max-priority": counts,
		"expires": {0, 600_000, 315_360_000_001}, "delivery-limit": counts, "consumer-timeout": {600_000, -1}, "queue-version": {1, 2, 3},
		"dead-letter-exchange": {"", "amq.fanout"}, "dead-letter-routing-key": {"k"}, "dead-letter-strategy": {"at-least-once", "twice"},
		"overflow": {"drop-head", "reject-publish", "reject-publish-dlx"}, "queue-mode": {"lazy", "default"}, "single-active-consumer": {true, false},
		"max-age": {"7D", "0s", "1d", "h", 7}, "stream-max-segment-size-bytes": {1000, 3_000_000_001}, "stream-filter-size-bytes": {15, 16, 255, 256},
		"initial-cluster-size": {0, 1}, "quorum-initial-group-size": {0, 1, 3}, "target-group-size": {0, 1},
		"queue-leader-locator": {"balanced", "client-local", "min-masters", "random"}, "queue-master-locator": {"min-masters", "balanced", "client-local"},
		"delayed-retry-type": {"all", "disabled"}, "delayed-retry-min": {0, 5}, "alternate-exchange": {"amq.fanout"},
	}
	mirroringSettings = likelyValues{
		"ha-mode": {"all", "exactly", "nodes"}, "ha-params": {0, 2, []any{"rabbit@a"}}, "ha-sync-mode": {"automatic"},
		"ha-sync-batch-size": {0, 10}, "ha-promote-on-failure": {"always"},
	}
	limits = likelyValues{"max-connections": {-1, 0, 100}, "max-channels": {100}, "max-queues": {-1, 1000}}
)

// some returns up to most entries, of which a few have a value of any type.
func (g *generator) some(most int, prefix string, likely likelyValues) fields {
	table := fields{}
	for range g.IntN(most) + 1 {
		key := pick(g, slices.Sorted(maps.Keys(likely))...)
		if table[prefix+key] = pick(g, likely[key]...); g.oneIn(5) {
			table[prefix+key] = pick(g, oddValues...)
		}
	}
	return table
}

func (g *generator) pattern() any {
	if g.oneIn(4) {
		return pick(g, patterns...)
	}
	return "^none$"
}

// scaffold is what the objects of [generator.anyDefinition] refer to.
func (g *generator) scaffold() []definition {
	all := []definition{{section: "vhosts", fields: fields{"name": g.vhost}}, {section: "queues", fields: fields{"vhost": g.vhost, "name": "q", "durable": true, "auto_delete": false}}}
	for _, exchangeType := range []string{"topic", "headers", "x-consistent-hash"} {
		all = append(all, definition{section: "exchanges", fields: fields{"vhost": g.vhost, "name": exchangeType, "type": exchangeType, "durable": true, "auto_delete": false}})
	}
	return all
}

// anyDefinition returns an object that may or may not be legal, after any that it needs.
func (g *generator) anyDefinition() []definition {
	g.count++
	id := fmt.Sprintf("%s-%03d-", g.vhost, g.count)
	one := func(section string, f fields) []definition { return []definition{{section, f, id}} }
	inVhost := func(section string, f fields) []definition {
		f["vhost"], f["name"] = g.vhost, id
		return one(section, f)
	}
	switch n := g.IntN(40); {
	case n < 11:
		return inVhost("queues", g.queue())
	case n < 20:
		return inVhost("policies", g.policy())
	case n < 24:
		return inVhost("parameters", fields{"component": "operator_policy", "value": g.policy()})
	case n < 27:
		return inVhost("exchanges", g.exchange())
	case n < 30:
		return one("bindings", g.binding(id))
	case n < 33:
		return one("users", g.user(id))
	case n < 35:
		section, permission := pick(g, "permissions", "topic_permissions"), fields{"vhost": g.vhost, "user": id, "write": g.pattern(), "read": pick(g, patterns...)}
		permission["configure"], permission["exchange"] = g.pattern(), pick(g, "topic", "gone")
		return slices.Concat(one("users", fields{"name": id, "password_hash": "", "tags": ""}), one(section, permission))
	case n < 36:
		return one("vhosts", fields{"name": id, "metadata": g.some(2, "", likelyValues{
			"default_queue_type": {"quorum", "stream", "classic", "fast"}, "description": {"ü"}, "tags": {[]any{"b", "a"}, "a, b"},
		})})
	case n < 37:
		limit := fields{"vhost": id, "component": "vhost-limits", "name": "limits", "value": g.some(2, "", limits)}
		return slices.Concat(one("vhosts", fields{"name": id}), one("parameters", limit))
	case n < 38:
		return one("global_parameters", fields{"name": id, "value": pick(g, oddValues...)})
	default:
		return inVhost("parameters", fields{"component": pick(g, "shovel", "shovel", "shovel", "mystery"), "value": g.shovel(id)})
	}
}

func (g *generator) queue() fields {
	arguments := g.some(2, "x-", queueSettings)
	if arguments["x-queue-type"] = pick(g, queueTypes...); g.oneIn(20) {
		arguments["x-queue-type"] = pick(g, oddValues...)
	}
	return fields{"durable": !g.oneIn(10), "auto_delete": g.oneIn(10), "arguments": arguments}
}

func (g *generator) policy() fields {
	settings := g.some(2, "", queueSettings)
	if g.oneIn(5) {
		settings = g.some(3, "", mirroringSettings)
	}
	// The pattern matches nothing, so that each object stands or falls alone.
	return fields{
		"pattern": fmt.Sprint("^none/", g.pattern()), "definition": settings, "priority": pick[any](g, 0, 0, 1, -1, 1.5),
		"apply-to": pick(g, "all", "all", "queues", "queues", "exchanges", "classic_queues", "quorum_queues", "streams", "queue"),
	}
}

func (g *generator) exchange() fields {
	return fields{
		"type": pick(g, "direct", "topic", "headers", "x-consistent-hash", "x-consistent-hash", "Fanout", "x-none"), "durable": !g.oneIn(4),
		"auto_delete": g.oneIn(4), "internal": g.oneIn(4),
		"arguments": g.some(2, "", likelyValues{"alternate-exchange": {"gone"}, "hash-header": {"h"}, "hash-property": {"message_id", "type"}}),
	}
}

func (g *generator) binding(id string) fields {
	arguments := g.some(2, "", likelyValues{"x-match": {"all", "any", "any-with-x", "most"}, "k": {1, 0.5, "v"}})
	arguments["id"] = id
	return fields{
		"vhost": g.vhost, "source": pick(g, "topic", "headers", "x-consistent-hash"), "destination": "q", "destination_type": "queue",
		"routing_key": pick(g, "", "1", "+2", "0", "10001", "a.*", "#.#.#"), "arguments": arguments,
	}
}

func (g *generator) user(id string) fields {
	user := g.some(2, "", likelyValues{
		"password": {"secret", ""}, "password_hash": {backupHash, "", "%"},
		"hashing_algorithm": {"rabbit_password_hashing_sha512", "rabbit_password_hashing_md5"}, "limits": {g.some(2, "", limits)},
	})
	user["name"], user["tags"] = id, pick[any](g, "", "monitoring, management", []any{"b", "a", "a"}, []any{"ü"}, []any{1}, []any{strings.Repeat("t", 256)})
	return user
}

// shovel connects the broker to itself, between queues of the shovel's own.
func (g *generator) shovel(id string) fields {
	local := "amqp:///" + g.vhost
	shovel := fields{"src-uri": local, "src-queue": "from " + id, "dest-uri": []any{local}, "dest-queue": "to " + id}
	if g.oneIn(5) {
		delete(shovel, pick(g, "src-uri", "src-queue", "dest-uri"))
	}
	maps.Copy(shovel, g.some(2, "", likelyValues{
		"ack-mode": {"no-ack", "on-confirm"}, "src-delete-after": {"never", 100}, "src-prefetch-count": {10}, "reconnect-delay": {60},
		"dest-exchange": {"amq.fanout"}, "dest-add-forward-headers": {true}, "dest-uri": {local, "gopher://"}, "src-protocol": {"amqp091"},
	}))
	return shovel
}

// topology returns legal definitions in which policies compete, and messages take many ways.
func (g *generator) topology(mirroring bool) []definition {
	var all []definition
	add := func(section string, f fields) {
		f["vhost"] = g.vhost
		all = append(all, definition{section: section, fields: f})
	}
	for _, name := range probedExchanges[:4] {
		arguments := fields{}
		if g.oneIn(3) {
			arguments["alternate-exchange"] = pick(g, probedExchanges...)
		}
		add("exchanges", fields{"name": name, "type": pick(g, "direct", "topic", "fanout", "headers"), "durable": true, "auto_delete": false, "arguments": arguments})
	}
	for _, name := range probedQueues {
		add("queues", fields{"name": name, "durable": true, "auto_delete": false, "arguments": fields{"x-queue-type": pick(g, testbed.Classic, testbed.Classic, testbed.Quorum)}})
	}
	add("queues", fields{"name": "a-log", "durable": true, "auto_delete": false, "arguments": fields{"x-queue-type": testbed.Stream}})
	for range 12 {
		kind, destination := "queue", pick(g, probedQueues...)
		if g.oneIn(3) {
			kind, destination = "exchange", pick(g, probedExchanges...)
		}
		add("bindings", fields{
			"source": pick(g, probedExchanges...), "destination": destination, "destination_type": kind, "routing_key": pick(g, "", "a", "a.b", "*.b", "#", "ü"),
			"arguments": pick(g, fields{}, fields{"k": 1}, fields{"k": "1"}, fields{"k": 1.5, "l": true, "x-match": pick(g, "all", "any")}),
		})
	}
	for priority := range 4 {
		settings := fields{}
		for range g.IntN(2) + 1 {
			maps.Copy(settings, pick(g, fields{"message-ttl": 600_000}, fields{"max-length-bytes": 1 << 30}, fields{"queue-mode": "lazy"},
				fields{"delivery-limit": 50}, fields{"dead-letter-exchange": "a-x"}, fields{"alternate-exchange": pick(g, probedExchanges...)},
				fields{"queue-leader-locator": "balanced"}, fields{"queue-master-locator": "min-masters"}))
		}
		if mirroring && g.oneIn(2) {
			if g.oneIn(2) {
				clear(settings)
			}
			settings["ha-mode"] = "all"
		}
		add("policies", fields{
			"name": fmt.Sprint("p", priority), "priority": priority, "pattern": pick(g, `^(?!amq\.)`, "^a", "^b", "-[1x]$"),
			"apply-to": pick(g, "all", "all", "queues", "exchanges", "quorum_queues"), "definition": settings,
		})
	}
	return all
}

var (
	probedExchanges = []string{"a-x", "a/y", "b-x", "b ü", "amq.topic"}
	probedQueues    = []string{"a-1", "a/2", "b-1", "b ü"}
)
