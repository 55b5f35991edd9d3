package topology

import (
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// What RabbitMQ 3.13 to 4.2 take without plugins, from their validators.
var (
	applyTo = []string{"all", "exchanges", "queues", "classic_queues", "quorum_queues", "streams"}

	operatorPolicyKeys = []string{
		"delivery-limit", "expires", "max-in-memory-bytes", "max-in-memory-length", "max-length", "max-length-bytes",
		"message-ttl", "overflow", "queue-master-locator", "queue-version", "target-group-size",
	}
	policyKeys = slices.Concat(operatorPolicyKeys, []string{
		"alternate-exchange", "consumer-timeout", "dead-letter-exchange", "dead-letter-routing-key", "dead-letter-strategy",
		"initial-cluster-size", "max-age", "queue-leader-locator", "queue-mode",
		"stream-filter-size-bytes", "stream-max-segment-size-bytes",
	})

	leastValue = map[string]int64{
		"delivery-limit": math.MinInt64, "expires": 1, "message-ttl": 0, "max-length": 0, "max-length-bytes": 0,
		"max-in-memory-bytes": 0, "max-in-memory-length": 0, "max-priority": 0, "stream-max-segment-size-bytes": 0,
	}
	allowedValues = map[string][]string{
		"overflow":             {"drop-head", "reject-publish", "reject-publish-dlx"},
		"dead-letter-strategy": {"at-most-once", "at-least-once"},
		"queue-mode":           {"default", "lazy"},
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
