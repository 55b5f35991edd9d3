package restore

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// verify checks that the target holds what it confirmed: a queue that is
// deleted, purged or trimmed says nothing to its publishers.
func (r *restore) verify(ctx context.Context) error {
	transfers := filter(r.transfers, func(t *transfer) bool { return !t.settled && !t.progress.Absent })
	if err := r.inspect(ctx, transfers); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	if err := r.recountWithoutBackups(ctx, transfers); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	if _, err := r.shortfalls(ctx, transfers); err != nil {
		return fmt.Errorf("verify: %w", err)
	}
	// Reading back has a connection of its own, and the user may be allowed few.
	r.target.pool.Close()
	var failures []error
	var unproven []QueueName
	for _, t := range transfers {
		err := r.verifyOne(ctx, t)
		switch {
		case ctx.Err() != nil:
			return context.Cause(ctx)
		case err != nil:
			t.report.Verified, t.report.Error = "", err.Error()
			failures = append(failures, err)
		case t.report.Verified != r.settings.Verify && r.settings.PublishMode != config.PublishReplay:
			unproven = append(unproven, t.Target)
		}
	}
	r.warnOf(unproven, fmt.Sprintf("not verified by %s, for the reasons given with each queue", r.settings.Verify))
	if more := len(failures) - maxNamesInWarning; more > 0 {
		failures = append(failures[:maxNamesInWarning], fmt.Errorf("and %d more queues, which the report names", more))
	}
	return errors.Join(failures...)
}

// recountWithoutBackups counts short queues again while no backup holds their messages.
func (r *restore) recountWithoutBackups(ctx context.Context, transfers []*transfer) error {
	short := map[string][]*transfer{}
	for _, t := range transfers {
		if t.presence == present && t.missing() > 0 && t.targetType() != config.Stream && r.settings.PublishMode != config.PublishReplay {
			short[t.Target.Vhost] = append(short[t.Target.Vhost], t)
		}
	}
	for vhost, transfers := range short {
		lock := r.target.endpoint.NewLock(vhost)
		err := r.awaitLock(ctx, lock, vhost)
		if err == nil || errors.Is(err, broker.ErrNoLock) {
			err = r.inspect(ctx, transfers)
		}
		if lock.Release(); err != nil {
			return err
		}
	}
	return nil
}

func (r *restore) awaitLock(ctx context.Context, lock *broker.Lock, vhost string) error {
	return lock.Await(ctx, func() { r.observer.Log().Info("waiting for a backup to finish reading the vhost", "vhost", vhost) })
}

func (r *restore) verifyOne(ctx context.Context, t *transfer) error {
	if t.progress.Numbered && t.presence == present {
		return r.verifyStream(ctx, t)
	}
	if err := r.judgeCount(t); err != nil || t.report.Verified == "" || r.settings.Verify != config.VerifyContent {
		return err
	}
	return r.verifyContent(ctx, t)
}

func (r *restore) judgeCount(t *transfer) error {
	switch {
	case t.presence == unusable:
		return fmt.Errorf("queue %s cannot be verified: %w; run the same job again when it can", t.Target, t.obstacle)
	case t.presence == absent && t.Messages == 0 && t.mayVanish():
		t.note("it has expired or deleted itself, with nothing to restore in it")
		return nil
	case t.presence == absent:
		return fmt.Errorf("queue %s was deleted during the restore; run the same job again to restore it from the start", t.Target)
	}
	t.report.Found = new(t.state.Ready)
	missing, explanation := t.missing(), r.explainLoss(t)
	switch {
	case missing > 0 && explanation == "":
		return fmt.Errorf("%s; find what removed them, then delete the queue and run the job again, or use %s", t.describeShortfall(), r.options.restartWith())
	case missing > 0:
		t.note("it holds %d fewer than were confirmed, as %s", missing, explanation)
		return nil
	case r.settings.PublishMode == config.PublishReplay:
		return nil
	case missing < 0:
		t.note("it holds %d more than were confirmed: repeats after a kill, or another publisher's", -missing)
	}
	t.report.Verified = config.VerifyCount
	return nil
}
