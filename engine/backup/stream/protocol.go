package stream

import (
	"context"
	"fmt"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
)

const (
	streamPortRemedy = "Enable the rabbitmq_stream plugin and check source.stream_port"
	amqpDrawbacks    = "streams are read over AMQP 0-9-1, which converts their messages, has no chunk times or consumer offsets, " +
		"and leaves out compressed sub-batches"
)

// protocolChoice is how a job reads streams. The first stream decides for all.
type protocolChoice struct {
	broker *discover.Broker
	// enabled is backup.stream_enabled.
	enabled *bool
	warn    func(string)

	mu     sync.Mutex
	chosen manifest.Protocol
	// offered is whether the broker has the stream protocol, or nil before it has been asked.
	offered *bool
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
		p.warn("backup.stream_enabled is false, so " + amqpDrawbacks)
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
		return "", fmt.Errorf("backup.stream_enabled is true, but the stream protocol is not available (%s). %s", err.Error(), streamPortRemedy)
	default:
		p.warn(fmt.Sprintf("the stream protocol is not available (%v), so %s. %s", err, amqpDrawbacks, streamPortRemedy))
		return manifest.OverAMQP, nil
	}
}

// checkOffered reports whether the broker shows that other clients can use the stream protocol.
func (p *protocolChoice) checkOffered(ctx context.Context, vhost string) (bool, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.offered == nil {
		offered, err := p.broker.Client.Management.HasStreamPlugin(ctx, vhost)
		if err != nil {
			return false, fmt.Errorf("look for the stream plugin: %w", err)
		}
		p.offered = &offered
	}
	return *p.offered, nil
}
