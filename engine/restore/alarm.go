package restore

import (
	"context"
	"errors"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

const (
	alarmPoll = time.Second
	// alarmTimeout bounds one question, and how long its answer counts.
	alarmTimeout = 10 * time.Second
)

// alarmWatch tells whether a silent target has an alarm on any node. The stream
// protocol announces none, and a new stream connection learns only of its own node's.
type alarmWatch struct {
	endpoint *amqp091.Client
	asking   sync.WaitGroup

	mu sync.Mutex
	// nextAt is when to ask again, and alarmedAt when the answer was last yes.
	nextAt, alarmedAt time.Time
}

// active returns the last answer at once, and asks again if that is due.
func (w *alarmWatch) active(ctx context.Context, vhost string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if now := time.Now(); now.After(w.nextAt) {
		w.nextAt = now.Add(alarmTimeout)
		w.asking.Go(func() { w.refresh(ctx, vhost) })
	}
	return time.Since(w.alarmedAt) < 2*alarmTimeout
}

func (w *alarmWatch) refresh(ctx context.Context, vhost string) {
	ctx, cancel := context.WithTimeout(ctx, alarmTimeout)
	defer cancel()
	alarmed := w.ask(ctx, vhost)
	w.mu.Lock()
	defer w.mu.Unlock()
	w.nextAt, w.alarmedAt = time.Now().Add(alarmPoll), time.Time{}
	if alarmed {
		w.alarmedAt = time.Now()
	}
}

// ask takes a target that cannot be asked for one with no alarm, so that its silence ends the restore.
func (w *alarmWatch) ask(ctx context.Context, vhost string) bool {
	if client := w.endpoint.Management; client != nil {
		if alarms, err := client.Alarms(ctx); err == nil {
			return len(alarms) > 0
		}
	}
	pool := w.endpoint.NewPool()
	defer pool.Close()
	return errors.Is(trial.UntilBlocked(ctx, pool, vhost, func(ctx context.Context, conn *amqp091.Conn) error {
		_, err := trial.MayWrite(ctx, conn, "")
		return err
	}), trial.ErrBlocked)
}
