package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
)

const streamPortRemedy = "enable the rabbitmq_stream plugin and check source.stream_port"

// protocolChoice is how a job reads streams. It is made when the first is met.
type protocolChoice struct {
	mu     sync.Mutex
	chosen manifest.Protocol
	// offered is whether the broker has the stream protocol, once it has been asked.
	offered *bool
	leaders stream.Leaders
}

func (s *source) streamClient(q queue) *stream.Client {
	return stream.NewClient(s.endpoint, q.Vhost, q.events.Log())
}

func (s *source) streamProtocolOff() bool {
	enabled := s.job.Backup.StreamEnabled
	return enabled != nil && !*enabled
}

func (s *source) streamProtocol(ctx context.Context, q queue) (_ manifest.Protocol, err error) {
	s.protocol.mu.Lock()
	defer s.protocol.mu.Unlock()
	if s.protocol.chosen == "" {
		s.protocol.chosen, err = s.chooseProtocol(ctx, q)
	}
	return s.protocol.chosen, err
}

func (s *source) chooseProtocol(ctx context.Context, q queue) (manifest.Protocol, error) {
	const cost = "streams are read over AMQP 0-9-1, which converts their messages, has no chunk times or consumer offsets, " +
		"and leaves out compressed sub-batches"
	if s.streamProtocolOff() {
		s.warn(cost + ", because backup.stream_enabled is false")
		return manifest.OverAMQP, nil
	}
	client := s.streamClient(q)
	if client.Probe(ctx) == nil {
		return manifest.OverStream, nil
	}
	// A broker that is restarting must not be taken for one without the plugin.
	if err := s.reachAMQP(ctx, q); err != nil {
		return "", err
	}
	switch err := client.Probe(ctx); {
	case err == nil:
		return manifest.OverStream, nil
	case ctx.Err() != nil:
		return "", err
	case s.job.Backup.StreamEnabled != nil:
		// Its class is dropped: this is no outage to wait out, nor one stream's trouble.
		return "", errors.New("backup.stream_enabled is true, but cannot " + err.Error() + "; " + streamPortRemedy)
	default:
		s.warn(fmt.Sprintf("%s, for want of the stream protocol (%v); %s", cost, err, streamPortRemedy))
		return manifest.OverAMQP, nil
	}
}

// offersStreamProtocol reports whether the broker shows that other clients can use the stream protocol.
func (s *source) offersStreamProtocol(ctx context.Context, q queue) (bool, error) {
	s.protocol.mu.Lock()
	defer s.protocol.mu.Unlock()
	if s.protocol.offered == nil {
		offered, err := s.endpoint.Management.HasStreamPlugin(ctx, q.Vhost)
		if err != nil {
			return false, fmt.Errorf("look for the stream plugin: %w", err)
		}
		s.protocol.offered = &offered
	}
	return *s.protocol.offered, nil
}

// reachAMQP reports whether the broker lets the user into the stream's vhost now.
func (s *source) reachAMQP(ctx context.Context, q queue) error {
	conn, err := s.endpoint.Dial(ctx, q.Vhost)
	if err == nil {
		conn.Close()
	}
	return asOutage(err)
}

// dryRunStream returns a stream's length, if that can be known, and the error that
// would keep the stream from being read.
func (s *source) dryRunStream(ctx context.Context, conn *amqp091.Conn, q queue) (*int64, error) {
	switch protocol, err := s.streamProtocol(ctx, q); {
	case err != nil:
		return nil, err
	case protocol == manifest.OverAMQP:
		// The count that this gives is refreshed only every few seconds.
		_, err := conn.Inspect(ctx, q.Name)
		return nil, err
	}
	client := s.streamClient(q)
	var leader stream.Status
	leaderAnswered := false
	if q.isReplicated() {
		status, err := s.protocol.leaders.Status(ctx, client, q.Name)
		leader, leaderAnswered = status, err == nil
	}
	span, err := client.Span(ctx, q.Name)
	switch {
	case errors.Is(err, broker.ErrNoReplica):
		return nil, noReplica(err)
	case err != nil:
		return nil, err
	case q.isReplicated() && (!leaderAnswered || !leader.Empty && leader.First+span <= leader.LastChunk):
		return nil, nil // The replica that answered may be behind.
	default:
		return &span, nil
	}
}

// warnAboutStreams says what streams lack although they count as captured.
func (r *run) warnAboutStreams() {
	missing := slices.Clone(r.job.Backup.StreamConsumers)
	for _, entry := range r.entries {
		if entry.Stream == nil {
			continue
		}
		for _, caveat := range entry.Stream.Caveats() {
			r.warn(fmt.Sprintf("stream %q in vhost %q: %s", entry.Name, entry.Vhost, caveat))
		}
		for consumer := range entry.Stream.ConsumerOffsets {
			missing = slices.DeleteFunc(missing, func(name string) bool { return name == consumer })
		}
	}
	for _, consumer := range missing {
		r.warn(fmt.Sprintf("backup.stream_consumers: no stored offset of %q was found in any selected stream; check the name", consumer))
	}
}
