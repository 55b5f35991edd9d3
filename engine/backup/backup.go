// Package backup discovers a broker's queues, decides which can be read without
// harm, and captures those.
package backup

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Options are what a front end adds to a job.
type Options struct {
	ToolVersion string `json:"tool_version"`
	// Adopt accepts a finished backup of this same job in place of taking one.
	Adopt bool `json:"adopt"`
	// OutagePatience is how long to wait for a broker or a queue that is down; 0 is a minute.
	OutagePatience time.Duration `json:"outage_patience,omitempty"`
	Pace           Pace          `json:"pace,omitzero"`
}

func (o Options) patience() time.Duration { return cmp.Or(o.OutagePatience, outagePatience) }

// Result is a finished backup. One that is partial is a result, not an error.
type Result struct {
	Manifest *manifest.Manifest `json:"manifest"`
	Checksum string             `json:"checksum"`
	// AlreadyFinished means that an earlier run took it.
	AlreadyFinished bool `json:"already_finished"`
}

// Run takes the job's backup, or resumes it. On an error there is no manifest,
// unless the error says that the source has lost messages which the backup holds.
func Run(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Result, error) {
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return nil, err
	}
	var claim *archive.Claim
	if !job.Backup.StopAtCurrentDepth {
		if ctx, claim, err = backups.Claim(ctx, job.BackupID, options.Pace.withDefaults().ClaimLapse, observer.Log()); err != nil {
			return nil, err
		}
		defer claim.Release(ctx)
	}
	result, err := runCycle(ctx, backups, claim, job, store, observer, options)
	for err == nil && result.Manifest.ContinuedAs != "" && ctx.Err() == nil {
		observer.Log().Info("the cycle is finished, and the next begins", "backup_id", result.Manifest.BackupID,
			"status", result.Manifest.Status, "next", result.Manifest.ContinuedAs)
		result, err = runCycle(ctx, backups, claim, job, store, observer, options)
		for mayPass(err) && wait.For(ctx, maxOutagePoll) == nil {
			observer.Log().Warn("the broker is out of reach; trying again", "cause", err)
			result, err = runCycle(ctx, backups, claim, job, store, observer, options)
		}
	}
	if lost := context.Cause(ctx); errors.Is(lost, archive.ErrClaimed) {
		return nil, lost // Whatever else went wrong followed from it.
	}
	return result, err
}

func runCycle(ctx context.Context, backups *archive.Archive, claim *archive.Claim,
	job config.Job, store storage.Store, observer event.Observer, options Options,
) (*Result, error) {
	cycle, err := findCycle(ctx, backups, job)
	if err != nil {
		return nil, err
	}
	job.BackupID = cycle.id
	if earlier, err := findFinished(ctx, backups, job, observer.Log(), options); err != nil || earlier != nil {
		return earlier, err
	}
	source, err := openSource(ctx, job, cycle, store, observer)
	if err != nil {
		return nil, err
	}
	defer source.close()
	queues, err := source.discover(ctx)
	if err != nil {
		return nil, err
	}
	progress, err := openProgress(ctx, source, store)
	if err != nil {
		return nil, err
	}
	defer progress.close(ctx)
	begun, err := progress.begunStreams()
	if err != nil {
		return nil, err
	}
	queues = append(queues, source.unlistedStreams(begun, queues)...)

	spoolRoom, err := spool.Room(job.Backup.SpoolDir)
	if err != nil {
		return nil, err
	}

	r := &run{
		spool:             newSpoolBudget(spoolRoom),
		storageIsWritable: sync.OnceValue(func() error { return checkWritable(ctx, job, store) }),
		source:            source,
		options:           options,
		backups:           backups,
		progress:          progress,
		locks:             newVhostLocks(source, queues),
		counting:          semaphore.NewWeighted(countsAtOnce),
		draft: backups.NewDraft(job.BackupID, archive.WriteOptions{
			Compression: job.Backup.Compression,
			Level:       job.Backup.CompressionLevel,
			MaxBytes:    job.Backup.SegmentMaxBytes,
			MaxInterval: time.Duration(job.Backup.SegmentMaxIntervalMs) * time.Millisecond,
			SpoolDir:    job.Backup.SpoolDir,
			Claim:       claim,
		}),
	}
	defer r.locks.close()
	return r.withDrops(r.execute(ctx, queues))
}

// checkWritable has nothing to add where the definitions have been stored.
func checkWritable(ctx context.Context, job config.Job, store storage.Store) error {
	if job.Backup.IncludeDefinitions {
		return nil
	}
	return storage.PutBytes(ctx, store, ledgerFolder+"writable", nil)
}
