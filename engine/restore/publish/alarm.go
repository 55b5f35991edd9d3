package publish

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

const (
	alarmInterval = time.Second
	// alarmTimeout bounds one request, and how long its answer counts.
	alarmTimeout = 10 * time.Second
)

// alarmPoller tells whether any node of the target has an alarm. The stream protocol
// announces none, and a new stream connection learns only of its own node's.
type alarmPoller struct {
	client   *amqp091.Client
	requests sync.WaitGroup

	mu sync.Mutex
	// nextAt is when to ask again, and alarmedAt when the answer was last yes.
	nextAt, alarmedAt time.Time
}

// poll returns the last answer at once, and asks again in the background if that is due.
func (p *alarmPoller) poll(ctx context.Context, vhost string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if now := time.Now(); now.After(p.nextAt) {
		p.nextAt = now.Add(alarmTimeout)
		p.requests.Go(func() { p.record(hasAlarm(ctx, p.client, vhost)) })
	}
	return time.Since(p.alarmedAt) < 2*alarmTimeout
}

func (p *alarmPoller) record(alarmed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nextAt, p.alarmedAt = time.Now().Add(alarmInterval), time.Time{}
	if alarmed {
		p.alarmedAt = time.Now()
	}
}

// hasAlarm is false for a target that cannot be asked, so that the stall timeout ends the restore.
func hasAlarm(ctx context.Context, client *amqp091.Client, vhost string) bool {
	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	if client.Management != nil {
		if alarms, err := client.Management.Alarms(ctx); err == nil {
			return len(alarms) > 0
		}
	}
	pool := client.NewPool()
	defer pool.Close()
	return errors.Is(trial.UntilBlocked(ctx, pool, vhost, func(ctx context.Context, conn *amqp091.Conn) error {
		_, err := trial.MayWrite(ctx, conn, "")
		return err
	}), trial.ErrBlocked)
}

func logAlarm(log *slog.Logger, reason string, blocked bool) {
	if blocked {
		log.Warn("blocked by an alarm on the target. The restore continues when the alarm clears", "reason", reason)
	} else {
		log.Info("the target's alarm has cleared")
	}
}
