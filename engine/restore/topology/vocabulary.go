package topology

import (
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// The settings that are adapted to a target, as policy keys. An argument has "x-" before its key.
const (
	deliveryLimit = "delivery-limit"
	leaderLocator = "queue-leader-locator"
	masterLocator = "queue-master-locator"
)

// What RabbitMQ 3.10 to 4.3 take without plugins, from their validators.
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

	// These give the first release for each word that 3.10 lacks.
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

	leastValue = map[string]int64{
		"delivery-limit": math.MinInt64, "expires": 1, "message-ttl": 0, "max-length": 0, "max-length-bytes": 0,
		"max-in-memory-bytes": 0, "max-in-memory-length": 0, "max-priority": 0, "stream-max-segment-size-bytes": 0,
	}
	allowedValues = map[string][]string{
		"overflow":             {"drop-head", "reject-publish", "reject-publish-dlx"},
		"dead-letter-strategy": {"at-most-once", "at-least-once"},
		"queue-mode":           {"default", "lazy"},
	}

	// These hold for a policy key alone: the broker is less strict with the argument.
	leastPolicyValue = map[string]int64{
		"consumer-timeout": 0, "consumer-disconnected-timeout": 0, "delayed-retry-min": 1, "delayed-retry-max": 1,
		"initial-cluster-size": 0, "queue-version": 1, "stream-filter-size-bytes": 16, "target-group-size": 1,
	}
	allowedPolicyValues = map[string][]string{
		"delayed-retry-type":   {"all", "failed", "returned", "disabled"},
		"queue-leader-locator": {"client-local", "balanced", "random", "least-leaders"},
	}

	// reservedArguments are those that any queue could have until 4.3 gave each to one type.
	reservedArguments = map[string]config.QueueType{
		"consumer-timeout": config.Quorum, "consumer-disconnected-timeout": config.Quorum,
		"delayed-retry-type": config.Quorum, "delayed-retry-min": config.Quorum, "delayed-retry-max": config.Quorum,
		"stream-filter-size-bytes": config.Stream,
	}
	// argumentSince has the arguments that an older release takes and ignores.
	argumentSince = map[string]release{
		"consumer-timeout": {3, 12}, "stream-filter-size-bytes": {3, 13}, "consumer-disconnected-timeout": {4, 3},
		"delayed-retry-type": {4, 3}, "delayed-retry-min": {4, 3}, "delayed-retry-max": {4, 3},
	}

	// refusedArguments has each type's, without their "x-".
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

// pluginNames returns the names in an object that a plugin might have to provide.
func pluginNames(o definitions.Object) []string {
	if o.Kind == definitions.KindParameter {
		return []string{o.Component()}
	}
	if o.IsPolicy() {
		return o.Policy().Definition.Keys()
	}
	return nil
}

func needsPlugin(o definitions.Object) bool {
	return slices.ContainsFunc(pluginNames(o), func(name string) bool { return pluginOf(name) != "" })
}
