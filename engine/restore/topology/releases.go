package topology

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// The settings that are adapted to a target, as policy keys. An argument has "x-" before its key.
const (
	deliveryLimit = definitions.DeliveryLimitKey
	leaderLocator = "queue-leader-locator"
	masterLocator = "queue-master-locator"
	queueMode     = "queue-mode"
)

// The consistent-hash exchange, and the arguments that say what it hashes in place of the routing key.
const (
	consistentHash = "x-consistent-hash"
	hashHeader     = "hash-header"
	hashProperty   = "hash-property"
)

// Limits that RabbitMQ added in patch releases. An older broker may hold objects beyond them.
const (
	maxHashWeight    = 10_000
	maxUserTags      = 32
	maxHashWildcards = 2
)

var (
	hashWeightSince    = release{4, 2, 6}
	userTagsSince      = release{4, 2, 7}
	topicExchangeSince = release{4, 3, 2}
	hashWildcardsSince = release{4, 3, 5}
)

// release is a major, minor and patch number: RabbitMQ adds policy keys in patches too.
type release [3]int

func (r release) String() string { return fmt.Sprintf("%d.%d.%d", r[0], r[1], r[2]) }

// isIn reports whether version is r or a later release.
func (r release) isIn(version broker.Version) bool {
	return slices.Compare([]int{version.Major, version.Minor, version.Patch}, r[:]) >= 0
}

const tenYearsInMillis = 315_360_000_000

// What RabbitMQ 3.10 to 4.3 accept without plugins, from their validators.
var (
	applyTo = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

	operatorPolicyKeys = []string{
		"delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes",
		"message-ttl", "overflow", "queue-master-locator", "queue-version", "target-group-size",
		"delayed-retry-type", "delayed-retry-min", "delayed-retry-max",
	}
	policyKeys = slices.Concat(operatorPolicyKeys, []string{
		"alternate-exchange", "consumer-timeout", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy",
		"initial-cluster-size", "max-age", "queue-leader-locator", "queue-mode",
		"stream-filter-size-bytes", "stream-max-segment-size-bytes", "consumer-disconnected-timeout",
	})

	// These give the first release for each key or value that 3.10 lacks.
	applyToSince   = map[string]release{"classic_queues": {3, 12}, "quorum_queues": {3, 12}, "streams": {3, 12}}
	policyKeySince = map[string]release{
		"consumer-timeout": {3, 12}, "stream-filter-size-bytes": {3, 13}, "target-group-size": {3, 13},
		"consumer-disconnected-timeout": {4, 3},
		"delayed-retry-type":            {4, 3, 1}, "delayed-retry-min": {4, 3, 1}, "delayed-retry-max": {4, 3, 1},
	}
	operatorPolicyKeySince = map[string]release{
		"ha-mode": {3, 11, 10}, "ha-params": {3, 11, 10}, "ha-sync-mode": {3, 11, 15},
		"overflow": {3, 12, 7}, "queue-version": {3, 12, 7}, "target-group-size": {3, 13}, "queue-master-locator": {4},
		"delayed-retry-type": {4, 3, 1}, "delayed-retry-min": {4, 3, 1}, "delayed-retry-max": {4, 3, 1},
	}

	locators       = []string{"client-local", "balanced", "random", "least-leaders"}
	locatorBefore4 = oneOf("client-local", "min-masters", "random")
	locatorFrom4   = oneOf(slices.Concat(locators, []string{"min-masters"})...)

	// settingRules hold for a policy key and for its argument, unless one of the next two tables has the key.
	settingRules = valueRules{
		"dead-letter-exchange": anyText, "dead-letter-routing-key": anyText, "dead-letter-strategy": oneOf("at-most-once", "at-least-once"),
		"max-length": atLeast(0), "max-length-bytes": atLeast(0), "max-in-memory-bytes": atLeast(0), "max-in-memory-length": atLeast(0),
		"overflow": oneOf("drop-head", "reject-publish", "reject-publish-dlx"), "max-age": anyAge,
		"queue-mode": oneOf("default", "lazy"), "queue-version": between(1, 2), "stream-filter-size-bytes": between(16, 255),
		"consumer-timeout": atLeast(0), "consumer-disconnected-timeout": atLeast(0), "stream-max-segment-size-bytes": between(0, 3_000_000_000),
		leaderLocator: oneOf(locators...),
	}
	argumentRules = valueRules{
		"expires": between(1, tenYearsInMillis), "message-ttl": between(0, tenYearsInMillis), "max-priority": between(0, 255),
		"single-active-consumer": anyBoolean, "quorum-initial-group-size": atLeast(1), "initial-cluster-size": atLeast(1),
	}
	policyRules = valueRules{
		"expires": atLeast(1), "message-ttl": atLeast(0), deliveryLimit: anyWhole, "alternate-exchange": anyText,
		"target-group-size": atLeast(1), "initial-cluster-size": atLeast(0),
		"delayed-retry-type": oneOf("all", "failed", "returned", "disabled"), "delayed-retry-min": atLeast(1), "delayed-retry-max": atLeast(1),
		"federation-upstream": anyText, "federation-upstream-set": anyText, "federation-upstream-pattern": anyText,
		"ha-mode": oneOf("all", "exactly", "nodes"), "ha-sync-mode": oneOf("manual", "automatic"), "ha-sync-batch-size": atLeast(1),
		"ha-promote-on-shutdown": oneOf("always", "when-synced"), "ha-promote-on-failure": oneOf("always", "when-synced"),
	}

	// reservedArguments are those that any queue could have until 4.3 gave each to one type.
	reservedArguments = map[string]config.QueueType{
		"consumer-timeout": config.Quorum, "consumer-disconnected-timeout": config.Quorum,
		"delayed-retry-type": config.Quorum, "delayed-retry-min": config.Quorum, "delayed-retry-max": config.Quorum,
		"stream-filter-size-bytes": config.Stream,
	}
	// argumentSince has the arguments that an older release accepts and ignores.
	argumentSince = map[string]release{
		"consumer-timeout": {3, 12}, "stream-filter-size-bytes": {3, 13}, "consumer-disconnected-timeout": {4, 3},
		"delayed-retry-type": {4, 3}, "delayed-retry-min": {4, 3}, "delayed-retry-max": {4, 3},
	}

	// refusedArguments has the arguments that each queue type refuses, without their "x-".
	refusedArguments = map[config.QueueType][]string{
		config.Classic: {
			"dead-letter-strategy", "delivery-limit", "max-in-memory-bytes", "max-in-memory-length", "quorum-initial-group-size",
			"initial-cluster-size", "max-age", "stream-max-segment-size-bytes",
		},
		config.Quorum: {
			"max-priority", "queue-mode", "queue-version", "queue-master-locator",
			"initial-cluster-size", "max-age", "stream-max-segment-size-bytes",
		},
		config.Stream: {
			"dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy", "delivery-limit", "expires",
			"max-in-memory-bytes", "max-in-memory-length", "max-length", "max-priority", "message-ttl", "overflow",
			"queue-mode", "queue-version", "queue-master-locator", "quorum-initial-group-size", "single-active-consumer",
		},
	}
)

// ruleOf returns the rule of a key in own, or else in settingRules.
func ruleOf(key string, own valueRules) valueRule {
	if rule, ok := own[key]; ok {
		return rule
	}
	return settingRules[key]
}

// pluginOf names the bundled plugin that provides a policy key or component.
func pluginOf(name string) string {
	switch name {
	case "federation", "federation-upstream", "federation-upstream-set", "federation-upstream-pattern":
		return "rabbitmq_federation"
	case definitions.ComponentShovel:
		return "rabbitmq_shovel"
	case "shards-per-node", "routing-key":
		return "rabbitmq_sharding"
	}
	return ""
}

// extension is a name that a plugin may provide: a policy key or a component, in one kind of object.
type extension struct {
	kind definitions.Kind
	name string
}

func extensionsIn(doc *definitions.Document) map[extension]bool {
	found := map[extension]bool{}
	for _, o := range doc.Objects {
		if o.Kind == definitions.KindParameter {
			found[extension{o.Kind, o.Component()}] = true
		} else if o.IsPolicy() {
			for key := range o.Policy().Definition {
				found[extension{o.Kind, key}] = true
			}
		}
	}
	return found
}
