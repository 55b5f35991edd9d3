package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// run is one attempt at a backup.
type run struct {
	*source

	options  Options
	backups  *archive.Archive
	progress *progress
	locks    *vhostLocks
	draft    *archive.Draft
	// counting limits the requests for the counts of streams.
	counting *semaphore.Weighted
	// outwaited means that a queue has stayed down. A lost node may have a
	// thousand more, which cannot each be waited for.
	outwaited atomic.Bool

	spool spoolBudget
	// storageIsWritable is asked before a read that costs a delivery.
	storageIsWritable func() error
	// accounts has an account for each quorum queue that awaits reconciliation, and
	// tooShallow each queue that min_messages leaves out, by their keys.
	accounts, tooShallow sync.Map

	// stopped means that a continuous job was told to end.
	stopped bool
	// continuedAs is the next cycle's id, once this one is over.
	continuedAs string

	mu          sync.Mutex
	definitions *manifest.Object
	entries     []manifest.Queue
	lacks       []reason.Reason
	// dropped names the queues that have lost messages to a read.
	dropped []string
	// definitionsJSON is the text of definitions, which storage may hold encrypted.
	definitionsJSON []byte
}

func (r *run) execute(ctx context.Context, queues []queue) (*Result, error) {
	r.observer.Log().Info("backing up", "backup_id", r.job.BackupID, "cluster", r.cluster, "queues", len(queues))
	// Definitions go first: storage that cannot be written fails before a message is taken.
	if err := r.saveDefinitions(ctx); err != nil {
		return nil, err
	}
	var err error
	if r.job.Backup.StopAtCurrentDepth {
		err = r.captureEach(ctx, queues)
	} else {
		err = r.captureAndFollow(ctx, queues)
		// A continuous backup ends on cancellation, and must still write its manifest.
		r.stopped, ctx = ctx.Err() != nil, context.WithoutCancel(ctx)
	}
	if err != nil {
		return nil, err
	}
	r.warnAboutStreams()
	manifest, err := r.reconcile(ctx)
	if err != nil {
		return nil, err
	}
	stored, err := r.draft.Commit(ctx, manifest)
	if err != nil {
		return nil, err
	}
	r.progress.forget(ctx)
	if err := r.draft.DiscardUnencrypted(ctx, stored); err != nil {
		r.observer.Log().Warn("the backup is finished, but its folder may hold unencrypted files of an earlier run; "+
			"delete its segments and definitions that do not end in .age", "cause", err)
	}
	return &Result{Manifest: stored.Manifest, Checksum: stored.Checksum}, nil
}

// uploadsPerReader is how many small queues may be uploading for each one being read.
const uploadsPerReader = 8

// captureAll is for a continuous job, which reconciles its queues long before its end.
func (r *run) captureAll(ctx context.Context, queues []queue) error {
	if err := r.captureEach(ctx, queues); err != nil {
		return err
	}
	return r.reconcileQueues(ctx, func(q queue) bool { return !isStream(q) })
}

func (r *run) captureEach(ctx context.Context, queues []queue) error {
	readers := r.job.Backup.MaxConcurrentQueues
	turns := make(chan struct{}, readers)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(readers * uploadsPerReader)
	for _, q := range queues {
		turns <- struct{}{}
		if groupCtx.Err() != nil {
			break
		}
		group.Go(func() error {
			endTurn := sync.OnceFunc(func() { <-turns })
			defer endTurn()
			return r.captureOrReuse(groupCtx, q, endTurn)
		})
	}
	err := group.Wait()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return err
}

// captureOrReuse calls endTurn, if it likes, once another queue may be read.
func (r *run) captureOrReuse(ctx context.Context, q queue, endTurn func()) error {
	leaveVhost := sync.OnceFunc(func() { r.locks.leave(q) })
	defer leaveVhost()

	saved, reused, err := r.progress.finishedQueue(ctx, r.draft, q)
	entry := saved.Queue
	switch {
	case err != nil:
	case reused:
		q.events.Log().Info("reusing the queue from the checkpoint", "messages", entry.MessageCount)
		if entry.QueueType == config.Quorum {
			r.accounts.Store(q.key(), accountOfReused(q, r.version, saved.Account))
		}
	case q.Type == config.Stream:
		entry, err = r.captureStream(ctx, q, endTurn)
	default:
		entry, err = r.captureQueue(ctx, q, endTurn, leaveVhost)
	}
	if errors.Is(err, errTooShallow) {
		r.tooShallow.Store(q.key(), true)
		return nil
	}
	if err != nil {
		return fmt.Errorf("back up queue %q in vhost %q: %w", q.Name, q.Vhost, err)
	}
	r.record(q, entry)
	if reused {
		return nil
	}
	saved = savedQueue{Queue: entry}
	if stored, pending := r.accounts.Load(q.key()); pending {
		a := stored.(account) // Nothing else is stored.
		saved.Account = &savedAccount{Attached: a.attached, Released: a.released}
	}
	return r.progress.finishQueue(ctx, q, saved)
}

// record adds a queue to the manifest.
func (r *run) record(q queue, entry manifest.Queue) {
	finished := event.Event{Kind: event.QueueFinished}
	if entry.Status.FallsShort() {
		finished.Text = entry.Reason
		q.events.Log().Info("the queue was not captured whole", "reason", entry.Reason)
	}
	q.events.Emit(finished)

	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = append(r.entries, entry)
}

func (r *run) manifest() *manifest.Manifest {
	r.mu.Lock()
	defer r.mu.Unlock()
	return &manifest.Manifest{
		BackupID:          r.job.BackupID,
		CreatedAt:         r.progress.createdAt(r.entries),
		CompletedAt:       time.Now().UnixMilli(),
		SourceCluster:     r.cluster,
		RabbitMQVersion:   r.version.Text,
		BackupToolVersion: r.options.ToolVersion,
		Labels:            r.job.Labels,
		Selection:         r.job.Source.Queues,
		Fingerprint:       r.job.BackupFingerprint(),
		ContinuedAs:       r.continuedAs,
		Warnings:          r.warnings.sorted(),
		Definitions:       r.definitions,
		UnreadVhosts:      r.unreadVhosts(),
		Lacks:             slices.Clone(r.lacks),
		Queues:            append([]manifest.Queue{}, r.entries...),
	}
}
