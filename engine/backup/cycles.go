package backup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const longestCyclePause = 5 * time.Second

// interruptedError has ended a cycle whose journal was running.
type interruptedError struct{ error }

func (e interruptedError) Unwrap() error { return e.error }

// runCycles runs one cycle after another. Once the job has shown that its
// settings work, a cycle that an outage ends is resumed as it would be after a kill.
func runCycles(ctx context.Context, backups *archive.Archive, journals bool, log *slog.Logger, runCycle func() (*Result, error)) (*Result, error) {
	var finished func() (*Result, error)
	for works, pause := false, capture.OutagePoll; ; {
		began := time.Now()
		result, err := runCycle()
		if finished != nil && wait.EndedBy(ctx, err) && !errors.Is(err, errMessagesLost) {
			return finished() // The next cycle had hardly begun, and resumes with the job.
		}
		works = works || err == nil || errors.As(err, new(interruptedError))
		if ctx.Err() != nil || err == nil && result.Manifest.ContinuedAs == "" || err != nil && (!works || !isWorthResuming(err, journals)) {
			return result, err
		}
		if err == nil {
			finished = setAside(context.WithoutCancel(ctx), backups, *result)
			log.Info("the cycle is finished, and the next begins", "backup_id", result.Manifest.BackupID,
				"status", result.Manifest.Status, "next", result.Manifest.ContinuedAs)
			continue
		}
		if time.Since(began) > longestCyclePause {
			pause = capture.OutagePoll
		}
		log.Warn("the cycle was interrupted; trying again", "cause", err)
		if wait.For(ctx, pause) != nil {
			return nil, err
		}
		pause = min(2*pause, longestCyclePause)
	}
}

// setAside returns a function that reads the result's manifest again, so that it is not in memory during the next cycle.
func setAside(ctx context.Context, backups *archive.Archive, result Result) func() (*Result, error) {
	id := result.Manifest.BackupID
	result.Manifest = nil
	return func() (*Result, error) {
		stored, err := backups.Open(ctx, archive.Ref{ID: id})
		if err != nil {
			return nil, err
		}
		result.Manifest = stored.Manifest
		return &result, nil
	}
}

// isWorthResuming lets no outage hide a loss: a cycle that then succeeded would not report it. A journal cannot
// catch up on what its companions drop, so it is resumed after any error that is not known to last.
func isWorthResuming(err error, journals bool) bool {
	lasting := []error{archive.ErrFinished, archive.ErrClaimed, archive.ErrDamaged, management.ErrTokenExpired, broker.ErrDenied}
	lasts := slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) })
	return !errors.Is(err, errMessagesLost) && (capture.IsTransient(err) || journals && !lasts)
}
