package discover

import (
	"context"
	"fmt"
	"log/slog"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// ProtocolHistory is what the job's series has learned of its queues.
type ProtocolHistory interface {
	// NeededAMQP10 reports whether the newest finished backup found that the queue needs AMQP 1.0.
	NeededAMQP10(ctx context.Context, vhost, name string) (bool, error)
}

// Protocols knows which classic and quorum queues are fed over AMQP 1.0. The broker does not say
// how a message was published, so this goes by signs. It is safe for concurrent use.
type Protocols struct {
	native     bool
	named      []string
	history    ProtocolHistory
	publishers *publishers
	logOnce    sync.Once
	log        *slog.Logger
}

// NewProtocols makes no request. named are the patterns of backup.amqp10_queues.
func NewProtocols(b *Broker, named []string, history ProtocolHistory, log *slog.Logger, warn func(string)) (*Protocols, error) {
	if len(named) > 0 && !b.Version.SpeaksAMQP10() {
		return nil, fmt.Errorf("backup.amqp10_queues needs RabbitMQ 4, but the source is %s, which keeps every message in AMQP 0-9-1 form. Remove the setting", b.Version)
	}
	if len(named) > 0 {
		warn = func(string) {} // Naming the queues is the remedy of each warning.
	}
	return &Protocols{
		native: b.Version.SpeaksAMQP10(), named: named, history: history, log: log,
		publishers: &publishers{client: b.Client.Management, warn: warn, listsLinks: b.Version.AtLeast(4, 1), fed: map[string]vhostFeeding{}},
	}, nil
}

// WantsAMQP10 reports whether the queue's messages are whole only if they are read over AMQP 1.0.
func (p *Protocols) WantsAMQP10(ctx context.Context, q Queue) bool {
	if !p.native {
		return false
	}
	if config.MatchAny(p.named, q.Name) || p.publishers.feed(ctx, q, publishersLifetime).fed {
		return true
	}
	needed, err := p.history.NeededAMQP10(ctx, q.Vhost, q.Name)
	if err != nil {
		p.logOnce.Do(func() {
			p.log.Info("the earlier backups could not be read, so they do not show which queues need AMQP 1.0", "cause", err)
		})
	}
	return needed
}

// Bypass says why an attached AMQP 1.0 publisher may be sending to the queue by its name, or returns "".
// No binding sees those messages, and no publish counter counts them.
func (p *Protocols) Bypass(ctx context.Context, q Queue) reason.Code {
	if !p.native {
		return ""
	}
	switch feeding := p.publishers.feed(ctx, q, BypassLifetime); {
	case feeding.directly:
		return reason.DefaultExchange
	case feeding.unknown:
		return reason.UnknownAddress
	default:
		return ""
	}
}
