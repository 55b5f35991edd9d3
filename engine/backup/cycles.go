package backup

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const longestCyclePause = 5 * time.Second

// interruptedError has ended a cycle whose journal was running.
type interruptedError struct{ error }

func (e interruptedError) Unwrap() error { return e.error }

// storingError is the failure of a step that goes on after a stop, so the stop does not explain it.
type storingError struct{ error }

func (e storingError) Unwrap() error { return e.error }

func whileStoring(err error) error {
	if err == nil {
		return nil
	}
	return storingError{err}
}

// wasStopped reports whether a stop is all that ended a cycle. A cancelled step may fail with an error that does not say so.
func wasStopped(ctx context.Context, err error) bool {
	return err != nil && ctx.Err() != nil && !errors.Is(err, errMessagesLost) && (wait.EndedBy(ctx, err) || !errors.As(err, new(storingError)))
}

// runCycles runs one cycle after another. Once the job has shown that its
// settings work, a cycle that an outage ends is resumed as it would be after a kill.
func runCycles(ctx context.Context, backups *archive.Archive, job config.Job, log *slog.Logger, runCycle func() (*Result, error)) (*Result, error) {
	var finished func() (*Result, error)
	journals := job.Backup.Journal.Enabled()
	stopped := func() (*Result, error) {
		log.Info("stopped before the cycle was finished. The cycle goes on when the job is started again")
		if finished != nil {
			return finished()
		}
		return lastStored(ctx, backups, job)
	}
	for works, pause := false, capture.OutagePoll; ; {
		began := time.Now()
		result, err := runCycle()
		if (finished != nil || journals) && wasStopped(ctx, err) {
			return stopped()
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
			if wasStopped(ctx, err) {
				return stopped()
			}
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

// lastStored returns the newest cycle of a job that was stopped, or the cause of the stop if there is none.
func lastStored(stopped context.Context, backups *archive.Archive, job config.Job) (*Result, error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(stopped), lastReconciliationTimeout)
	defer cancel()
	ids, _ := backups.IDs(ctx) // The stop is what matters, so storage that fails now only leaves out the result.
	for _, id := range manifest.CyclesOf(job.BackupID, ids) {
		if stored, err := backups.Find(ctx, id); err == nil && stored.Manifest.Fingerprint == job.BackupFingerprint() {
			series := catalog.NewSeries(backups, catalog.SeriesOf(stored.Manifest.SourceCluster, job))
			return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum, series: series}, nil
		}
	}
	return nil, context.Cause(stopped)
}

// isWorthResuming lets no outage hide a loss: a cycle that then succeeded would not report it. A journal cannot
// catch up on what its companions drop, so it is resumed after any error that is not known to last.
func isWorthResuming(err error, journals bool) bool {
	lasting := []error{archive.ErrFinished, archive.ErrClaimed, archive.ErrDamaged, management.ErrTokenExpired, broker.ErrDenied}
	lasts := slices.ContainsFunc(lasting, func(target error) bool { return errors.Is(err, target) })
	return !errors.Is(err, errMessagesLost) && (capture.IsTransient(err) || journals && !lasts)
}
