package restore

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// verify checks that the target holds what it confirmed: a queue that is
// deleted, purged or trimmed says nothing to its publishers.
func (r *restore) verify(ctx context.Context) error {
	transfers := plan.Filter(r.transfers, func(t *transfer) bool { return !t.Settled && !t.Progress.Absent })
	if err := r.counter.Count(ctx, talliesOf(transfers)); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	if err := r.recountWithoutBackups(ctx, transfers); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	if err := r.counter.ExplainShortfalls(ctx, talliesOf(transfers)); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	// Reading back has a connection of its own, and the user may be allowed few.
	r.target.Pool.Close()
	var failures []error
	var unproven []plan.QueueName
	for _, t := range transfers {
		err := r.verifyOne(ctx, t)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			t.report.Verified, t.report.Error = "", err.Error()
			failures = append(failures, err)
		case t.report.Verified != r.settings.Verify && !t.Replayed:
			unproven = append(unproven, t.Target)
		}
	}
	if len(unproven) > 0 {
		r.warn("not verified by %s, for the reasons given with each queue: %s", r.settings.Verify, plan.Enumerate(unproven))
	}
	if more := len(failures) - plan.MaxNames; more > 0 {
		failures = append(failures[:plan.MaxNames], fmt.Errorf("and %d more queues, which the report names", more))
	}
	return errors.Join(failures...)
}

// recountWithoutBackups counts short queues again while no backup holds their messages.
func (r *restore) recountWithoutBackups(ctx context.Context, transfers []*transfer) error {
	short := map[string][]*transfer{}
	for _, t := range transfers {
		if t.Found.Presence == plan.Present && t.Missing() > 0 && t.TargetType() != config.Stream && !t.Replayed {
			short[t.Target.Vhost] = append(short[t.Target.Vhost], t)
		}
	}
	for vhost, transfers := range short {
		lock := r.target.Endpoint.NewLock(vhost)
		err := r.awaitLock(ctx, lock, vhost)
		if err == nil || errors.Is(err, amqp091.ErrNoLock) {
			err = r.counter.Count(ctx, talliesOf(transfers))
		}
		if lock.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (r *restore) awaitLock(ctx context.Context, lock *amqp091.Lock, vhost string) error {
	return lock.Await(ctx, func() { r.observer.Log().Info("waiting for a backup to finish reading the vhost", "vhost", vhost) })
}

func (r *restore) verifyOne(ctx context.Context, t *transfer) error {
	if t.Progress.ViaStreamProtocol && t.Found.Presence == plan.Present {
		return r.verifyStream(ctx, t)
	}
	if err := r.judgeCount(t); err != nil || t.report.Verified == "" || r.settings.Verify != config.VerifyContent {
		return err
	}
	return r.verifyContent(ctx, t)
}

func (r *restore) judgeCount(t *transfer) error {
	switch {
	case t.Found.Obstacle != nil:
		return fmt.Errorf("queue %s cannot be verified: %w; run the same job again when it can", t.Target, t.Found.Obstacle)
	case t.Found.Presence == plan.Absent && t.Messages == 0 && t.MayVanish():
		t.note("it has expired or deleted itself, with nothing to restore in it")
		return nil
	case t.Found.Presence == plan.Absent:
		return fmt.Errorf("queue %s was deleted during the restore; run the same job again to restore it from the start", t.Target)
	}
	t.report.Found = new(t.Found.Ready)
	missing, explanation := t.Missing(), t.Explanation()
	switch {
	case missing > 0 && explanation == "":
		return fmt.Errorf("%s; find what removed them, then delete the queue and run the job again, or use %s", t.Shortfall(), r.options.restartWith())
	case missing > 0:
		t.note("it holds %d fewer than were confirmed, as %s", missing, explanation)
		return nil
	case t.Replayed:
		return nil
	case missing < 0:
		t.note("it holds %d more than were confirmed: repeats after a kill, or another publisher's", -missing)
	}
	t.report.Verified = config.VerifyCount
	return nil
}
