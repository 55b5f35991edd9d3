package backup

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// Each search for a replica has already dialled many times.
	maxReplicaSearches = 3
	maxOutagePoll      = 5 * time.Second
)

func noReplica(cause error) error {
	return reason.NoReplica.Because("%v; point amqp_url at a node that has one, or at a load balancer over all nodes", cause)
}

// persist tries read again through restarts and failovers. Only a continuous
// backup waits for ever.
func (c *streamCapture) persist(ctx context.Context, read func() error) error {
	continuous, level := !c.job.Backup.StopAtCurrentDepth, slog.LevelInfo
	if continuous {
		level = slog.LevelWarn
	}
	outage, poll, searches := time.Now(), outagePoll, 0
	for {
		before := c.next
		err := read()
		if c.next > before {
			outage, poll, searches = time.Now(), outagePoll, 0
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case errors.Is(err, broker.ErrDenied) && errors.Is(c.reachAMQP(ctx, c.queue), broker.ErrNotFound):
			// The stream protocol has one answer for a vhost that is closed and one that was deleted.
			return broker.ErrNotFound
		case c.mayPass(err):
			if !continuous && time.Since(outage) > c.options.patience() {
				return c.giveUp(ctx, err)
			}
		case !errors.Is(err, broker.ErrNoReplica):
			return err
		case searches+1 >= maxReplicaSearches:
			return noReplica(err)
		default:
			searches++
		}
		c.queue.events.Log().Log(ctx, level, "the stream is out of reach; trying again", "offset", c.next, "cause", err)
		if err := wait.For(ctx, poll); err != nil {
			return err
		}
		poll = min(2*poll, maxOutagePoll)
	}
}

// mayPass reports whether err is worth waiting out. For a stream that has been
// followed, so is a refusal: a login backend or a vhost may be down.
func (c *streamCapture) mayPass(err error) bool {
	switch {
	case errors.Is(err, broker.ErrNoReplica), errors.Is(err, broker.ErrDenied):
		return !c.job.Backup.StopAtCurrentDepth && c.positioned
	case errors.Is(err, stream.ErrOtherCluster):
		return true // The port was this cluster's when it was chosen.
	default:
		return mayPass(err)
	}
}

// giveUp tells a stream that is down from a broker that is.
func (c *streamCapture) giveUp(ctx context.Context, cause error) error {
	switch {
	case c.reachAMQP(ctx, c.queue) != nil:
		return fmt.Errorf("%w: %w; run the job again to resume", errNoBroker, cause)
	case errors.Is(cause, broker.ErrUnavailable):
		return cause
	default:
		return fmt.Errorf("%w at offset %d, though its AMQP port answers: %w; run the job again to resume; "+
			"if it stops there again, look for the cause in the broker's log", errNoBroker, c.next, cause)
	}
}
