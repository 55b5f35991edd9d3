// Package checkpoint keeps a job's progress in SQLite, and a copy of it in
// storage, so that the job can resume after a crash, on any machine. It knows
// nothing of what is saved. Neither copy is encrypted.
package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

var (
	// ErrBusy means that the same job is already running on this machine.
	ErrBusy = errors.New("the same job is already running on this machine")
	// ErrReadOnly means a change to a checkpoint opened with ReadOnly.
	ErrReadOnly = errors.New("the checkpoint is open for reading only")
	// ErrUnwritable means that storage refuses the synced copy. Local
	// progress is intact.
	ErrUnwritable = errors.New("storage does not accept the checkpoint's copy")
)

// Options says where a checkpoint is kept.
type Options struct {
	// Path is the SQLite file, which jobs and processes may share. "" keeps
	// progress in memory.
	Path string
	// ReadOnly, for plans, creates, writes and locks nothing. A missing file
	// is an empty checkpoint.
	ReadOnly bool
	// Exclusive makes Open return ErrBusy while the job is open with the same
	// Path elsewhere. Close releases the lock, and so does the process's death.
	Exclusive bool
	// SpoolDir holds the lock file for progress in memory, if the temporary directory is not writable.
	SpoolDir string

	// Remote, if set, keeps a copy of the job's progress.
	Remote storage.Store
	// RemoteKey is the start of the copy's key, and a digest of the job follows. It
	// defaults to DefaultRemoteKey.
	RemoteKey string
	// RemoteOptional is for a copy that the user did not ask for: if storage
	// refuses the copy, that is logged, and only Sync returns an error.
	RemoteOptional bool
	// SyncInterval is the longest that a change waits for its upload to start.
	// It defaults to 30 seconds.
	SyncInterval time.Duration

	Log *slog.Logger
}

// progress is all that a job has saved.
type progress struct {
	// Revision orders copies. It is the time of the last change in nanoseconds,
	// but rises with every change, so that a machine with a slow clock still
	// supersedes the copy that it resumed from.
	Revision int64                      `json:"revision"`
	Entries  map[string]json.RawMessage `json:"entries"`
}

// batch is the changes that one transaction commits. A nil value deletes.
type batch struct {
	changes   map[string]json.RawMessage
	committed bool
	err       error
}

func newBatch() *batch { return &batch{changes: map[string]json.RawMessage{}} }

// Checkpoint is one job's progress. It is safe for concurrent use.
type Checkpoint struct {
	opts   Options
	job    string
	local  database
	unlock func() error

	// The locks are taken in this order.
	syncing    sync.Mutex // Held for an upload; guards synced.
	committing sync.Mutex // Held for a transaction; guards each batch's outcome.
	mu         sync.Mutex // Guards saved and pending.

	synced   int64 // The revision that storage is known to hold.
	saved    progress
	pending  *batch
	stopSync func()
	syncer   sync.WaitGroup
}

// Open returns the progress of the job with the given fingerprint: the newer
// of the local and the synced copy.
func Open(ctx context.Context, job string, opts Options) (_ *Checkpoint, err error) {
	opts.Log = cmp.Or(opts.Log, slog.New(slog.DiscardHandler))
	db, err := openDatabase(ctx, opts.Path, opts.ReadOnly)
	c := &Checkpoint{opts: opts, job: job, local: database{db: db, job: job}, pending: newBatch(), stopSync: func() {}}
	if err != nil {
		return nil, c.failure("open", explain(err))
	}
	defer func() {
		if err != nil {
			err = errors.Join(err, c.release())
		}
	}()

	if opts.Exclusive && !opts.ReadOnly {
		if c.unlock, err = lockJob(opts, job); err != nil {
			return nil, c.failure("lock", err)
		}
	}
	var syncedTo string
	if c.saved, syncedTo, err = c.local.read(ctx); err != nil {
		return nil, c.failure("read", err)
	}
	if opts.Remote == nil {
		return c, nil
	}
	if err := c.reconcile(ctx, syncedTo); err != nil {
		return nil, err
	}
	if !opts.ReadOnly {
		// The uploads continue until Close, which an interrupted job also reaches.
		ctx, c.stopSync = context.WithCancel(context.WithoutCancel(ctx))
		c.syncer.Go(func() { c.syncPeriodically(ctx) })
	}
	return c, nil
}

// Load decodes what was saved under key, and reports whether anything was.
func (c *Checkpoint) Load(key string, into any) (bool, error) {
	c.mu.Lock()
	value, found := c.saved.Entries[key]
	c.mu.Unlock()
	if !found {
		return false, nil
	}
	if err := json.Unmarshal(value, into); err != nil {
		return false, c.failure("read", fmt.Errorf("entry %q: %w", key, err))
	}
	return true, nil
}

// Keys returns the keys under which anything is saved, sorted.
func (c *Checkpoint) Keys() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.saved.Entries))
}

// Save keeps value as JSON. Once it returns, killing the process cannot lose
// the value; a power cut can take the checkpoint back to an earlier Save. It
// ignores cancellation, since an interrupted job must record where it stopped.
func (c *Checkpoint) Save(ctx context.Context, key string, value any) error {
	encoded, err := json.Marshal(value)
	if err != nil {
		return c.failure("save", fmt.Errorf("entry %q: %w", key, err))
	}
	return c.failure("save", c.change(ctx, key, encoded))
}

// Delete removes key, as durably as Save keeps it.
func (c *Checkpoint) Delete(ctx context.Context, key string) error {
	return c.failure("save", c.change(ctx, key, nil))
}

// change joins the pending batch. The first caller to get the lock
// commits it for all, so that many writers cost few transactions.
func (c *Checkpoint) change(ctx context.Context, key string, value json.RawMessage) error {
	if c.opts.ReadOnly {
		return ErrReadOnly
	}
	c.mu.Lock()
	joined := c.pending
	joined.changes[key] = value
	c.mu.Unlock()

	c.committing.Lock()
	defer c.committing.Unlock()
	if !joined.committed {
		joined.committed, joined.err = true, c.commitPending(context.WithoutCancel(ctx))
	}
	return joined.err
}

func (c *Checkpoint) commitPending(ctx context.Context) error {
	c.mu.Lock()
	changes, revision := c.pending.changes, nextRevision(c.saved.Revision)
	c.pending = newBatch()
	c.mu.Unlock()

	if err := c.local.write(ctx, progress{Revision: revision, Entries: changes}, false); err != nil {
		return err
	}

	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved.Revision = revision
	for key, value := range changes {
		if value == nil {
			delete(c.saved.Entries, key)
		} else {
			c.saved.Entries[key] = value
		}
	}
	return nil
}

func nextRevision(last int64) int64 { return max(last+1, time.Now().UnixNano()) }

// Forget removes all the job's progress, here and in storage. The checkpoint
// stays open, and empty.
func (c *Checkpoint) Forget(ctx context.Context) error {
	if c.opts.ReadOnly {
		return c.failure("forget", ErrReadOnly)
	}
	c.syncing.Lock()
	defer c.syncing.Unlock()
	c.committing.Lock()
	defer c.committing.Unlock()

	// The empty state is first recorded as the newest, so that a copy which
	// outlives a crash or a refusal below cannot bring the progress back.
	empty := emptyProgress(nextRevision(c.snapshot().Revision))
	if err := c.replace(ctx, empty); err != nil {
		return c.failure("forget", err)
	}
	if c.opts.Remote != nil {
		if err := c.removeCopy(ctx, empty); err != nil {
			return c.ignoreOptional(err)
		}
	}
	return c.failure("forget", c.local.remove(ctx))
}

func emptyProgress(revision int64) progress {
	return progress{Revision: revision, Entries: map[string]json.RawMessage{}}
}

func (c *Checkpoint) replace(ctx context.Context, with progress) error {
	if !c.opts.ReadOnly {
		if err := c.local.write(ctx, with, true); err != nil {
			return err
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.saved = with
	return nil
}

// Close uploads what has changed, then releases the file and the lock. Once ctx
// has ended, the upload has a few more seconds.
func (c *Checkpoint) Close(ctx context.Context) error {
	c.stopSync()
	c.syncer.Wait()
	uploading, cancel := context.WithCancel(context.WithoutCancel(ctx))
	defer cancel()
	stop := context.AfterFunc(ctx, func() { time.AfterFunc(closeGrace, cancel) })
	defer stop()
	return errors.Join(c.ignoreOptional(c.sync(uploading, false)), c.release())
}

func (c *Checkpoint) release() error {
	err := c.local.db.Close()
	if c.unlock != nil {
		err = errors.Join(err, c.unlock())
	}
	return c.failure("close", err)
}

func (c *Checkpoint) failure(step string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s checkpoint %s: %w", step, cmp.Or(c.opts.Path, "in memory"), err)
}
