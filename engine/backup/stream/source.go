// Package stream captures streams, over the stream protocol or AMQP 0-9-1. Reading takes
// nothing from a stream, so after any interruption a read continues from its last offset.
package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
)

// countsAtOnce bounds the connections that thousands of followed streams need when the job stops.
const countsAtOnce = 2

// Source captures the streams of one broker. It is safe for concurrent use.
type Source struct {
	broker    *discover.Broker
	settings  capture.Settings
	protocols *protocolChoice
	leaders   brokerstream.Leaders
	counting  *semaphore.Weighted
	// started is when the backup began. A capture must have all that was confirmed before.
	started      time.Time
	previousEnds map[string]int64
	bases        *Bases
}

// NewSource makes no request. previousEnds is [Ends] of a continuous job's previous cycle, or nil.
func NewSource(b *discover.Broker, bases *Bases, settings capture.Settings, warnings *capture.Warnings, started time.Time, previousEnds map[string]int64) *Source {
	return &Source{
		broker: b, bases: bases, settings: settings, started: started, previousEnds: previousEnds,
		protocols: &protocolChoice{broker: b, enabled: settings.StreamEnabled, warnings: warnings},
		counting:  semaphore.NewWeighted(countsAtOnce),
	}
}

func (s *Source) newClient(q discover.Queue) *brokerstream.Client {
	client := brokerstream.NewClient(s.broker.Client, q.Vhost, q.Events.Log())
	client.Leaders = &s.leaders
	return client
}

// NewReader returns the reader of a task's stream, which continues after the task's earlier segments.
func (s *Source) NewReader(task capture.Task) *Reader {
	q, client, rec := task.Queue, s.newClient(task.Queue), &recorder{task: task, previousEnds: s.previousEnds}
	rec.entry, rec.position = resume(q, task.Earlier)
	end := &endFinder{queue: q, rec: rec, broker: s.broker, counting: s.counting, outageTimeout: s.settings.OutageTimeout}
	overAMQP := &amqpReader{
		queue: q, rec: rec, end: end, broker: s.broker, streamAddress: client.Address(), settings: s.settings, fileBytes: q.Rules.StreamFileBytes(),
	}
	if !rec.positioned {
		overAMQP.fileRoom = overAMQP.fileBytes
	}
	overStream := &chunkReader{queue: q, rec: rec, end: end, client: client}
	if !rec.positioned {
		overStream.finder = s.newIncrementFinder(q, client)
	}
	return &Reader{queue: q, rec: rec, broker: s.broker, protocols: s.protocols, settings: s.settings, overAMQP: overAMQP, overStream: overStream}
}

// newIncrementFinder returns nil unless the job is incremental.
func (s *Source) newIncrementFinder(q discover.Queue, client *brokerstream.Client) *incrementFinder {
	if s.bases == nil {
		return nil
	}
	return &incrementFinder{queue: q, client: client, bases: s.bases, maxBytes: s.settings.SegmentMaxBytes}
}

// Capture reads a stream up to its present end.
func (s *Source) Capture(ctx context.Context, task capture.Task) (capture.Record, error) {
	r := s.NewReader(task)
	if !r.rec.positioned && s.isTooShort(ctx, task.Queue) {
		return capture.Record{}, capture.ErrTooFewMessages
	}
	ctx, stop := r.rec.start(ctx, ctx)
	defer stop()
	readToEnd := func(p protocolReader) error { return p.readToEnd(ctx, s.started) }
	entry, err := r.rec.finish(ctx, r.catchUp(ctx, func() error { return r.withProtocol(ctx, readToEnd) }))
	return capture.Record{Queue: entry}, err
}

// Preview counts the stream's offsets, if it can, and returns the error that would keep it from being read.
func (s *Source) Preview(ctx context.Context, q discover.Queue) (counts capture.Counts, err error) {
	err = s.broker.Pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) error {
		counts.Unacknowledged = new(int64) // A stream's consumers hide nothing.
		client := s.newClient(q)
		protocol, err := s.protocols.choose(ctx, client, q.Vhost)
		switch protocol {
		case manifest.OverStream:
			counts.Messages, err = countOffsets(ctx, client, q)
			if s.belowMinimum(counts.Messages) {
				return capture.ErrTooFewMessages
			}
			if finder := s.newIncrementFinder(q, client); finder != nil && err == nil {
				var found *increment
				if found, err = finder.preview(ctx); found != nil {
					counts.Base, counts.Reused = found.carried.Base.BackupID, found.messages()
				}
			}
		case manifest.OverAMQP:
			// The count that this gives is refreshed only every few seconds, so it is not shown.
			_, err = conn.Inspect(ctx, q.Name)
		}
		return err
	})
	return counts, err
}

// isTooShort reports whether min_messages is known to leave the stream out. A failure is left to the read, which waits out an outage.
func (s *Source) isTooShort(ctx context.Context, q discover.Queue) bool {
	if s.settings.MinMessages == 0 {
		return false
	}
	client := s.newClient(q)
	if protocol, _ := s.protocols.choose(ctx, client, q.Vhost); protocol != manifest.OverStream {
		return false
	}
	offsets, _ := countOffsets(ctx, client, q)
	return s.belowMinimum(offsets)
}

// belowMinimum can only rule a stream out, because it may have fewer messages than offsets.
func (s *Source) belowMinimum(offsets *int64) bool {
	return offsets != nil && *offsets < s.settings.MinMessages
}

func countOffsets(ctx context.Context, client *brokerstream.Client, q discover.Queue) (*int64, error) {
	var leader brokerstream.Status
	leaderAnswered := false
	if q.IsReplicated() {
		status, err := client.Leaders.Status(ctx, client, q.Name)
		leader, leaderAnswered = status, err == nil
	}
	span, err := client.Span(ctx, q.Name)
	switch {
	case errors.Is(err, broker.ErrNoReplica):
		return nil, noReplica(err)
	case err != nil:
		return nil, err
	case q.IsReplicated() && (!leaderAnswered || !leader.Empty && leader.First+span <= leader.LastChunk):
		return nil, nil // The replica that answered may be behind.
	default:
		return &span, nil
	}
}

// WarnAbout says what streams lack although they count as captured. consumers is backup.stream_consumers.
func WarnAbout(entries []manifest.Queue, consumers []string, warnings *capture.Warnings) {
	missing := slices.Clone(consumers)
	for _, entry := range entries {
		if entry.Stream == nil {
			continue
		}
		about := fmt.Sprintf("stream %q in vhost %q: ", entry.Name, entry.Vhost)
		for _, loss := range entry.Stream.Losses() {
			warnings.Add(about + loss)
		}
		for _, limit := range entry.Stream.Limits() {
			warnings.Note(about + limit)
		}
		for consumer := range entry.Stream.ConsumerOffsets {
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == consumer })
		}
	}
	for _, consumer := range missing {
		warnings.Add(fmt.Sprintf("backup.stream_consumers: no stored offset of %q was found in any selected stream. Check the consumer's name", consumer))
	}
}

const (
	streamPortRemedy = "Enable the rabbitmq_stream plugin and check source.stream_port"
	amqpDrawbacks    = "streams are read over AMQP 0-9-1, which converts their messages, has no chunk times or consumer offsets, " +
		"and leaves out compressed sub-batches"
)

// protocolChoice is how a job reads streams. The first stream decides for all.
type protocolChoice struct {
	broker *discover.Broker
	// enabled is backup.stream_enabled.
	enabled  *bool
	warnings *capture.Warnings

	mu     sync.Mutex
	chosen manifest.Protocol
}

func isOff(enabled *bool) bool { return enabled != nil && !*enabled }

func (p *protocolChoice) choose(ctx context.Context, client *brokerstream.Client, vhost string) (_ manifest.Protocol, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.chosen == "" {
		p.chosen, err = p.probe(ctx, client, vhost)
	}
	return p.chosen, err
}

func (p *protocolChoice) probe(ctx context.Context, client *brokerstream.Client, vhost string) (manifest.Protocol, error) {
	if isOff(p.enabled) {
		p.warnings.Note("backup.stream_enabled is false, so " + amqpDrawbacks)
		return manifest.OverAMQP, nil
	}
	if client.Probe(ctx) == nil {
		return manifest.OverStream, nil
	}
	// A broker that is restarting must not be mistaken for a broker without the plugin.
	if err := p.broker.ProbeVhost(ctx, vhost); err != nil {
		return "", capture.AsOutage(err)
	}
	switch err := client.Probe(ctx); {
	case err == nil:
		return manifest.OverStream, nil
	case ctx.Err() != nil:
		return "", err
	case p.enabled != nil:
		// The cause's class is dropped: this is no outage to wait for, and it concerns every stream.
		return "", fmt.Errorf("backup.stream_enabled is true, but the stream protocol is not available. %s. The cause: %s", streamPortRemedy, err.Error())
	default:
		p.warnings.Add(fmt.Sprintf("the stream protocol is not available, so %s. %s. The cause: %v", amqpDrawbacks, streamPortRemedy, err))
		return manifest.OverAMQP, nil
	}
}
