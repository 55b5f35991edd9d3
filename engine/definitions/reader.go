package definitions

import (
	"cmp"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// DeliveryLimitKey is the policy key, and with "x-" the argument, of a quorum queue's delivery limit.
const DeliveryLimitKey = "delivery-limit"

// Reader returns the facts that decide how a broker of that version treats a consumer of the queue.
func (r Rules) Reader(version broker.Version) safety.Queue {
	timeout, _ := r.Bound("consumer-timeout")
	q := safety.Queue{
		Queue: broker.Queue{Name: r.Queue.Name, Type: r.Queue.Type, SingleActiveConsumer: r.Queue.Arguments.Flag("x-single-active-consumer")},
		Vhost: r.Queue.Vhost, AutoDelete: r.Queue.AutoDelete, Prioritized: r.Queue.Arguments.Has("x-max-priority"),
		ConsumerTimeout: time.Duration(timeout) * time.Millisecond, TTL: r.boundOrNil("message-ttl"),
	}
	if r.DropsHead() {
		q.MaxLength, q.MaxLengthBytes = r.boundOrNil("max-length"), r.boundOrNil("max-length-bytes")
	}
	_, q.DeadLetters = r.Setting("dead-letter-exchange")
	if q.Type != config.Quorum {
		return q
	}
	// The broker's order of precedence for this key has varied, so any source counts.
	q.KeepsDeadLetters = slices.Contains(r.texts("dead-letter-strategy"), "at-least-once")
	if _, delays := r.Limit("delayed-retry-min"); delays {
		q.DelayedRetry = cmp.Or(r.texts("delayed-retry-type")...)
	}
	r.addDeliveryLimit(&q, version)
	return q
}

// addDeliveryLimit cannot use [Rules.Limit], because versions merge the values differently.
func (r Rules) addDeliveryLimit(q *safety.Queue, version broker.Version) {
	var limits []int64
	binds := func(t Table, key string) bool {
		limit, set := t.Int(key)
		if set {
			limits = append(limits, limit)
		}
		return set && (limit >= 0 || !version.CanLiftDeliveryLimit())
	}
	q.LimitSource.Argument = binds(r.Queue.Arguments, "x-"+DeliveryLimitKey)
	if binds(r.Operator.Definition, DeliveryLimitKey) {
		q.LimitSource.OperatorPolicy = r.Operator.Name
	}
	binds(r.Policy.Definition, DeliveryLimitKey)
	q.LimitSource.Policy = safety.Policy{Name: r.Policy.Name, Priority: r.Policy.Priority, Definition: r.Policy.Definition}
	q.DeliveryLimit, q.Limited = version.DeliveryLimit(q.Type, limits...)
}

// texts returns a key's value in the operator policy, the policy and the arguments.
func (r Rules) texts(key string) []string {
	return []string{r.Operator.Definition.Text(key), r.Policy.Definition.Text(key), r.Queue.Arguments.Text("x-" + key)}
}

func (r Rules) boundOrNil(key string) *int64 {
	if limit, set := r.Bound(key); set {
		return &limit
	}
	return nil
}
