package metrics

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// ObserveManifest records what only the end of a backup makes known. The final
// comparison with the broker can find a queue incomplete after its last event.
func (m *Metrics) ObserveManifest(manifest *manifest.Manifest) {
	for _, vhost := range manifest.UnreadVhosts {
		m.countShortfall(vhost.ReasonCode)
		m.errors.Inc()
	}
	for _, lack := range manifest.Lacks {
		m.countShortfall(lack.Code)
		m.errors.Inc()
	}
	for i := range manifest.Queues {
		m.observeQueue(&manifest.Queues[i])
	}
}

func (m *Metrics) observeQueue(q *manifest.Queue) {
	labels := func(more ...string) []string { return append(queueLabels(q.Vhost, q.Name, q.QueueType), more...) }
	if q.Status.FallsShort() {
		m.countShortfall(q.ReasonCode)
		if _, counted := m.incompleteQueues.Load(manifest.QueueKey(q.Vhost, q.Name)); !counted && !q.Accepted {
			m.errors.Inc()
		}
	}
	if q.Drained {
		m.drained.WithLabelValues(labels()...).Set(float64(q.MessageCount))
	}
	if q.Unseen() == nil {
		m.unseenUnknown.WithLabelValues(labels()...).Set(1)
	}
	for cause, count := range q.UnseenCauses() {
		m.unseen.WithLabelValues(labels(string(cause))...).Set(float64(count))
	}
	for _, effect := range q.Effects {
		m.effects.WithLabelValues(labels(string(effect.Code))...).Set(1)
	}
}

func (m *Metrics) countShortfall(code reason.Code) { m.shortfalls.WithLabelValues(string(code)).Inc() }
