package definitions_test

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

func TestMapFollowsEveryReference(t *testing.T) {
	// A name in capitals must be renamed; the same name in lower case must not.
	const template = `{
		"vhosts": [{"name": "VH"}],
		"permissions": [{"vhost": "VH", "user": "qu", "configure": "^QU$", "write": "^EX$", "read": "^qu.*"}],
		"topic_permissions": [{"vhost": "VH", "user": "qu", "exchange": "EX", "write": "^qu$", "read": ""}],
		"global_parameters": [{"name": "mqtt_port_to_vhost_mapping", "value": {"1883": "VH"}}],
		"policies": [
			{"vhost": "VH", "name": "qu", "pattern": "^qu$", "definition": {"dead-letter-exchange": "", "dead-letter-routing-key": "QU"}},
			{"vhost": "VH", "name": "ex", "pattern": "", "definition": {"alternate-exchange": "EX", "dead-letter-exchange": "EX"}}],
		"exchanges": [
			{"vhost": "VH", "name": "EX", "type": "direct", "arguments": {"x-super-stream": true}},
			{"vhost": "VH", "name": "qu-like", "type": "direct", "arguments": {"alternate-exchange": "EX"}}],
		"queues": [
			{"vhost": "VH", "name": "QU", "arguments": {"x-dead-letter-exchange": "EX", "x-dead-letter-routing-key": "qu"}},
			{"vhost": "VH", "name": "retry", "arguments": {"x-dead-letter-exchange": "", "x-dead-letter-routing-key": "QU"}},
			{"vhost": "VH", "name": "EX-0"}, {"vhost": "VH", "name": "ex-unbound"}],
		"bindings": [
			{"vhost": "VH", "source": "EX", "destination": "EX-0", "destination_type": "queue", "routing_key": "0"},
			{"vhost": "VH", "source": "qu-like", "destination": "QU", "destination_type": "queue", "routing_key": "qu"},
			{"vhost": "VH", "source": "qu-like", "destination": "EX", "destination_type": "exchange"}],
		"parameters": [{"vhost": "VH", "component": "shovel", "name": "s", "value": {
			"src-uri": "amqp:///VH", "src-queue": "QU", "dest-uri": "amqp://far/vh", "dest-queue": "qu"}}]}`
	source := parse(t, strings.NewReplacer("VH", "vh", "QU", "qu", "EX", "ex").Replace(template))
	want := parse(t, strings.NewReplacer("VH", "vh2", "QU", "qu2", "EX", "ex2").Replace(template))
	original := encode(t, source)

	got := source.Map(definitions.NewMapping(source, config.Restore{
		VhostMapping: map[string]string{"vh": "vh2"}, QueueMapping: map[string]string{"qu": "qu2"}, ExchangeMapping: map[string]string{"ex": "ex2"},
	}))
	if diff := cmp.Diff(encode(t, want), encode(t, got)); diff != "" {
		t.Error(diff)
	}
	if encode(t, source) != original {
		t.Error("Map changed its input")
	}
}

func TestRenamedBuiltinExchangeIsDefined(t *testing.T) {
	source := parse(t, shop)
	mapped := source.Map(definitions.NewMapping(source, config.Restore{ExchangeMapping: map[string]string{"amq.topic": "mine"}})).Topology()
	if x, ok := mapped.Exchange("v", "mine"); !ok || x.Type != "topic" || len(mapped.BindingsFrom("v", "mine")) != 1 {
		t.Errorf("got %+v, %t with bindings %v", x, ok, mapped.BindingsFrom("v", "mine"))
	}
}
