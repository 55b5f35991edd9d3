package broker

import (
	"cmp"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Version is a RabbitMQ release. Its methods hold what differs between releases.
type Version struct {
	Major, Minor int
	// Text is the version as the broker gave it.
	Text string
}

// ParseVersion reads a version such as "4.2.5" or "4.3.0-rc.1".
func ParseVersion(text string) (Version, error) {
	v := Version{Text: text}
	if _, err := fmt.Sscanf(text, "%d.%d", &v.Major, &v.Minor); err != nil {
		return Version{}, fmt.Errorf("the broker gives its version as %q, so what is safe on it cannot be known; use a RabbitMQ release", text)
	}
	return v, nil
}

func (v Version) String() string { return v.Text }

// AtLeast reports whether v is major.minor or later.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

// DefaultMaxMessageSize is the largest body that the broker takes unless it is
// configured otherwise.
func (v Version) DefaultMaxMessageSize() int64 {
	if v.AtLeast(4, 0) {
		return 16 << 20
	}
	return 128 << 20
}

// NoDeliveryLimit is the value that lifts a delivery limit, where one does.
const NoDeliveryLimit = -1

// LeastDeliveryLimit is the smallest that leaves the application a delivery after a read.
const LeastDeliveryLimit = 2

// CanLiftDeliveryLimit reports whether [NoDeliveryLimit] means what it says.
// Before 4.0 it is a limit like any other, which every message has passed.
func (v Version) CanLiftDeliveryLimit() bool { return v.AtLeast(4, 0) }

// DeliveryLimit works out how many returns a message survives, from the values
// that the queue's argument, policy and operator policy give. It reports false
// if there is no limit.
func (v Version) DeliveryLimit(queueType config.QueueType, values ...int64) (limit int64, limited bool) {
	const defaultLimit = 20
	if queueType != config.Quorum {
		return 0, false
	}
	if len(values) == 0 && v.AtLeast(4, 0) {
		return defaultLimit, true
	}
	for _, value := range values {
		if value < 0 && v.CanLiftDeliveryLimit() {
			continue
		}
		if !limited || value < limit {
			limit, limited = value, true
		}
	}
	return limit, limited
}

// nackIsFree reports whether basic.nack leaves a delivery count alone.
func (v Version) nackIsFree() bool { return v.AtLeast(4, 3) }

// LongestHold is how long a consumer can count on keeping its messages, given
// the queue's consumer timeout, which is 0 if it has none of its own.
func (v Version) LongestHold(queueTimeout time.Duration) time.Duration {
	const defaultTimeout, checkedEvery = 30 * time.Minute, time.Minute
	if v.AtLeast(4, 3) {
		return consumerTimeout
	}
	return max(cmp.Or(queueTimeout, defaultTimeout), checkedEvery)
}

// mayBeTakenOver reports whether an application that attaches during a read gets
// the rest of the queue. From 4.0 our next consumer can outrank it.
func (v Version) mayBeTakenOver(q Queue) bool { return q.SingleActiveConsumer && !v.AtLeast(4, 0) }

// consumersPerChannel is how many quorum consumers a closing channel returns
// in order. Before 4.0 the broker walks a map, which is sorted up to 32 keys.
func (v Version) consumersPerChannel() int {
	if v.AtLeast(4, 0) {
		return 1 << 20
	}
	return 32
}
