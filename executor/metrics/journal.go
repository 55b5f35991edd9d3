package metrics

import (
	"github.com/prometheus/client_golang/prometheus"

	"terraform-provider-rabbitmqbackup/engine/event"
)

type journalMetrics struct {
	messages, gaps  *prometheus.CounterVec
	lag, wholeUntil *prometheus.GaugeVec
}

func (m journalMetrics) observe(e event.Event, queue []string) {
	switch e.Kind {
	case event.Journaled:
		m.messages.WithLabelValues(queue...).Add(float64(max(0, e.Messages)))
		m.wholeUntil.WithLabelValues(queue...).Set(float64(e.Time) / 1000)
	case event.JournalLag:
		m.lag.WithLabelValues(queue...).Set(float64(e.Messages))
	case event.JournalGap:
		m.gaps.WithLabelValues(append(queue, e.Text)...).Inc()
	case event.JournalEnded:
		// A deleted queue's time stands still, and would keep an alert firing.
		m.wholeUntil.DeleteLabelValues(queue...)
		m.lag.DeleteLabelValues(queue...)
	default:
	}
}
