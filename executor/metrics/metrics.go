// Package metrics turns a job's events into Prometheus metrics, served over
// HTTP while it runs or left in a text file when it ends.
package metrics

import (
	"strings"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
)

const (
	namespace       = "rabbitmq_backup"
	lastSuccessName = "last_success_timestamp_seconds"
)

// Metrics are those of one run.
type Metrics struct {
	registry *prometheus.Registry
	started  time.Time

	messagesRead, bytesRead        *prometheus.CounterVec
	segments, segmentBytes         *prometheus.CounterVec
	published, confirmed, rejected *prometheus.CounterVec
	hold, streamLag, drained       *prometheus.GaugeVec
	unseen, unseenUnknown, effects *prometheus.GaugeVec
	journal                        journalMetrics
	// incompleteQueues has the key of each queue that an event has counted among the errors.
	incompleteQueues sync.Map
	// allowPartial matches the queues whose shortfall is no error, unless the manifest says otherwise.
	allowPartial []string

	// job labels the metrics of the whole run, which appear once they are set.
	job                                      prometheus.Labels
	errors                                   prometheus.Counter
	lastSuccess, lastRun, duration, exitCode *prometheus.GaugeVec
	shortfalls                               *prometheus.GaugeVec
}

// New starts the metrics of a run. name tells the jobs of one machine apart.
func New(mode config.Mode, name string, allowPartialQueues []string) *Metrics {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	perQueue, perJob := []string{"vhost", "queue", "queue_type"}, []string{"mode", "config"}
	counter := func(name, help string, labels []string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, labels []string) *prometheus.GaugeVec {
		return factory.NewGaugeVec(prometheus.GaugeOpts{Namespace: namespace, Name: name, Help: help}, labels)
	}
	job := prometheus.Labels{"mode": string(mode), "config": labelValue(name)}
	return &Metrics{
		registry: registry,
		started:  time.Now(),

		allowPartial: allowPartialQueues,

		messagesRead: counter("messages_read_total", "Messages read from the source.", perQueue),
		bytesRead:    counter("bytes_read_total", "Bytes of messages read from the source.", perQueue),
		segments:     counter("segments_written_total", "Segments stored.", perQueue),
		segmentBytes: counter("segments_bytes_total", "Bytes of segments stored.", perQueue),
		published:    counter("messages_published_total", "Messages sent to the target.", perQueue),
		confirmed:    counter("messages_confirmed_total", "Messages that the target has confirmed.", perQueue),
		rejected:     counter("messages_failed_total", "Messages that the target returned or refused.", perQueue),
		hold:         gauge("hold_seconds", "How long the backup hid a queue's messages.", perQueue),
		streamLag:    gauge("stream_lag_messages", "How far a followed stream's end is ahead of the backup.", perQueue),

		unseen:        gauge("unseen_messages", "Messages that were in a queue but could not be read by any client.", append(perQueue, "cause")),
		drained:       gauge("drained_messages", "Messages that were removed from a queue, and that the backup holds.", perQueue),
		unseenUnknown: gauge("unseen_messages_unknown", "1 for a queue whose unseen messages could not be counted.", perQueue),
		effects:       gauge("source_effects", "1 for each effect that the read had on a queue.", append(perQueue, "effect")),

		journal: journalMetrics{
			messages:   counter("journal_messages_total", "Messages stored in the journal.", perQueue),
			lag:        gauge("journal_lag_messages", "Messages that wait in a queue's companion.", perQueue),
			wholeUntil: gauge("journal_whole_until_timestamp_seconds", "Up to when each message that arrived is in the journal, or in a reported gap.", perQueue),
			gaps:       counter("journal_gaps_total", "Gaps in the journal, by reason code.", append(perQueue, "reason")),
		},

		job:         job,
		errors:      counter("errors_total", "One for each part that is incomplete and not accepted, such as a queue, and one if the run failed.", perJob).With(job),
		shortfalls:  gauge("shortfalls", "What made the backup partial, by reason code.", append(perJob, "reason")).MustCurryWith(job),
		lastSuccess: gauge(lastSuccessName, "When the job last completed.", perJob),
		lastRun:     gauge("last_run_timestamp_seconds", "When the last run ended.", perJob),
		duration:    gauge("last_run_duration_seconds", "How long the last run took.", perJob),
		exitCode:    gauge("last_run_exit_code", "The last run's exit code.", perJob),
	}
}

// labelValue keeps a name that is not UTF-8 from making the library panic.
func labelValue(s string) string { return strings.ToValidUTF8(s, "\ufffd") }

func queueLabels(vhost, name string, queueType config.QueueType) []string {
	return []string{labelValue(vhost), labelValue(name), labelValue(string(queueType))}
}

// Observe counts an event.
func (m *Metrics) Observe(e event.Event) {
	queue := queueLabels(e.Vhost, e.Queue, e.QueueType)
	add := func(counter *prometheus.CounterVec, n int64) {
		counter.WithLabelValues(queue...).Add(float64(max(0, n)))
	}
	switch e.Kind {
	case event.Read:
		add(m.messagesRead, e.Messages)
		add(m.bytesRead, e.Bytes)
	case event.SegmentStored:
		add(m.segments, 1)
		add(m.segmentBytes, e.Bytes)
	case event.Released:
		m.hold.WithLabelValues(queue...).Set(e.Duration.Seconds())
	case event.StreamLag:
		m.streamLag.WithLabelValues(queue...).Set(float64(e.Messages))
	case event.Journaled, event.JournalLag, event.JournalGap, event.JournalEnded:
		m.journal.observe(e, queue)
	case event.Published:
		add(m.published, e.Messages)
		add(m.rejected, 0) // An alert on an increase needs the zero before it.
	case event.Confirmed:
		add(m.confirmed, e.Messages)
	case event.Rejected:
		add(m.rejected, e.Messages)
	case event.QueueFinished:
		if e.Text != "" && !config.MatchAny(m.allowPartial, e.Queue) {
			m.errors.Inc()
			m.incompleteQueues.Store(manifest.QueueKey(e.Vhost, e.Queue), true)
		}
	default:
	}
}

// Succeeded records when the job last did all of its work.
func (m *Metrics) Succeeded(at time.Time) { m.lastSuccess.With(m.job).Set(float64(at.Unix())) }

// Failed counts a run that ended in an error.
func (m *Metrics) Failed() { m.errors.Inc() }

// Ended records the end of the run.
func (m *Metrics) Ended(exitCode int) {
	m.lastRun.With(m.job).Set(float64(time.Now().Unix()))
	m.duration.With(m.job).Set(time.Since(m.started).Seconds())
	m.exitCode.With(m.job).Set(float64(exitCode))
}
