package broker

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// Version is a RabbitMQ release. Its methods hold what differs between releases.
type Version struct {
	Major, Minor, Patch int
	// Text is the version as the broker gave it.
	Text string
}

// ParseVersion reads a version such as "4.2.5" or "4.3.0-rc.1".
func ParseVersion(text string) (Version, error) {
	v := Version{Text: text}
	if parts, _ := fmt.Sscanf(text, "%d.%d.%d", &v.Major, &v.Minor, &v.Patch); parts < 2 {
		return Version{}, fmt.Errorf("the broker gives its version as %q, which is not a RabbitMQ version number, so the job cannot tell what is safe. Use an official RabbitMQ release", text)
	}
	return v, nil
}

func (v Version) String() string { return v.Text }

// AtLeast reports whether v is major.minor or later.
func (v Version) AtLeast(major, minor int) bool {
	return v.Major > major || v.Major == major && v.Minor >= minor
}

// OlderThanTested reports whether v is before the first release series that the tests have run on.
func (v Version) OlderThanTested() bool { return !v.AtLeast(3, 10) }

// NewerThanTested reports whether v is past the last such series. The job then
// relies on nothing that only some releases allow.
func (v Version) NewerThanTested() bool { return v.AtLeast(4, 4) }

// DefaultMaxMessageSize is the largest body that the broker takes unless it is
// configured otherwise.
func (v Version) DefaultMaxMessageSize() int64 {
	if v.AtLeast(4, 0) {
		return 16 << 20
	}
	return 128 << 20
}

// SpeaksAMQP10 reports whether queues keep AMQP 1.0 messages as they were published.
func (v Version) SpeaksAMQP10() bool { return v.AtLeast(4, 0) }

// NoDeliveryLimit is the value that lifts a delivery limit, where one does.
const NoDeliveryLimit = -1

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

// LimitCountsProperties reports whether max-length-bytes counts a message's properties beside its body.
func (v Version) LimitCountsProperties(queueType config.QueueType) bool {
	return queueType == config.Quorum && v.AtLeast(4, 3)
}

// AnnotationsSize is what such a limit counts for an AMQP 1.0 message's annotations, however small they are.
const AnnotationsSize = 100

// TakesConsumerTimeout reports whether a quorum queue's consumer can set a
// timeout for itself. Any other kind of queue refuses the argument.
func (v Version) TakesConsumerTimeout() bool { return v.AtLeast(4, 3) && !v.NewerThanTested() }

// InspectNeedsConfigure reports whether a passive declare wants configure permission.
func (v Version) InspectNeedsConfigure() bool {
	return v.Major == 4 && (v.Minor == 2 && v.Patch == 6 || v.Minor == 3 && v.Patch == 0)
}

// MayBeTakenOver reports whether an application that attaches during a read gets
// the rest of the queue. From 4.0 our next consumer can outrank it.
func (v Version) MayBeTakenOver(q Queue) bool { return q.SingleActiveConsumer && !v.AtLeast(4, 0) }
