package checkpoint

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// DefaultRemoteKey is where copies go when Options.RemoteKey is empty.
const DefaultRemoteKey = ".checkpoints/job"

const (
	copyVersion         = 1
	maxCopyBytes        = 256 << 20
	defaultSyncInterval = 30 * time.Second
	// closeGrace is short enough for an interrupted job to stop promptly.
	closeGrace = 3 * time.Second
)

// syncedCopy is the object in storage. It holds one job, not the SQLite file,
// so that jobs which share a file or a RemoteKey cannot overwrite each other.
type syncedCopy struct {
	Version int    `json:"checkpoint_version"`
	Job     string `json:"job"`
	progress
}

func (c *Checkpoint) copyKey() string {
	return cmp.Or(strings.Trim(c.opts.RemoteKey, "/"), DefaultRemoteKey) + "." + digest(c.job) + ".json"
}

func (c *Checkpoint) copyLocation() string { return c.opts.Remote.String() + " " + c.copyKey() }

// reconcile takes the synced copy if it is newer. syncedTo is where the local
// progress, exactly as it is, was last uploaded.
func (c *Checkpoint) reconcile(ctx context.Context, syncedTo string) error {
	remote, err := c.download(ctx)
	switch {
	case errors.Is(err, storage.ErrNotFound) && syncedTo == c.copyLocation():
		c.opts.Log.Info("the job's checkpoint was removed from storage, so the job starts from the beginning", "key", c.copyKey())
		c.synced = nextRevision(c.saved.Revision)
		return c.failure("update", c.replace(ctx, emptyProgress(c.synced)))
	case errors.Is(err, storage.ErrNotFound):
		return nil
	case errors.Is(err, storage.ErrDenied) && c.opts.RemoteOptional:
		c.opts.Log.Info("the checkpoint's copy in storage cannot be read, so the job uses only this machine's progress", "error", err)
		return nil
	case err != nil:
		return fmt.Errorf("fetch checkpoint: %w", err)
	}

	c.synced = remote.Revision
	if remote.Revision <= c.saved.Revision {
		return nil
	}
	if err := c.replace(ctx, remote); err != nil || c.opts.ReadOnly {
		return c.failure("update", err)
	}
	return c.markSynced(ctx, remote.Revision)
}

func (c *Checkpoint) download(ctx context.Context) (progress, error) {
	data, err := storage.ReadAll(ctx, c.opts.Remote, c.copyKey(), maxCopyBytes)
	if err != nil {
		return progress{}, err
	}
	var remote syncedCopy
	err = json.Unmarshal(data, &remote)
	switch {
	case remote.Version > copyVersion:
		err = errNewer
	case err != nil || remote.Version != copyVersion || remote.Job != c.job || remote.Entries == nil:
		err = errors.New("the checkpoint's copy is damaged. Delete that object, and the job will continue from this machine's progress, if any")
	}
	return remote.progress, storage.Failure(c.opts.Remote, "read", c.copyKey(), err)
}

// Sync uploads the progress now, changed or not, so it also tells whether
// storage is writable: if not, it returns ErrUnwritable. Without a Remote it
// does nothing.
func (c *Checkpoint) Sync(ctx context.Context) error {
	if c.opts.Remote != nil && c.opts.ReadOnly {
		return c.failure("sync", ErrReadOnly)
	}
	return c.sync(ctx, true)
}

func (c *Checkpoint) sync(ctx context.Context, evenUnchanged bool) error {
	if c.opts.Remote == nil || c.opts.ReadOnly {
		return nil
	}
	c.syncing.Lock()
	defer c.syncing.Unlock()
	if current := c.snapshot(); evenUnchanged || current.Revision != c.synced {
		return c.upload(ctx, current)
	}
	return nil
}

func (c *Checkpoint) snapshot() progress {
	c.mu.Lock()
	defer c.mu.Unlock()
	return progress{Revision: c.saved.Revision, Entries: maps.Clone(c.saved.Entries)}
}

func (c *Checkpoint) upload(ctx context.Context, current progress) error {
	data, err := json.Marshal(syncedCopy{Version: copyVersion, Job: c.job, progress: current})
	if err == nil {
		err = storage.PutBytes(ctx, c.opts.Remote, c.copyKey(), data)
	}
	switch {
	case isRefusal(err):
		return fmt.Errorf("%w: %w", ErrUnwritable, err)
	case err != nil:
		return fmt.Errorf("sync checkpoint: %w", err)
	}
	c.synced = current.Revision
	return c.markSynced(ctx, current.Revision)
}

func (c *Checkpoint) markSynced(ctx context.Context, revision int64) error {
	return c.failure("update", c.local.markSynced(context.WithoutCancel(ctx), revision, c.copyLocation()))
}

// removeCopy deletes the copy or, where storage forbids that, empties it.
func (c *Checkpoint) removeCopy(ctx context.Context, empty progress) error {
	err := c.opts.Remote.Delete(ctx, c.copyKey())
	switch {
	case isRefusal(err):
		return c.upload(ctx, empty)
	case err != nil:
		return fmt.Errorf("forget checkpoint: %w", err)
	}
	c.synced = empty.Revision
	return nil
}

func isRefusal(err error) bool {
	return errors.Is(err, storage.ErrDenied) || errors.Is(err, storage.ErrLocked)
}

// ignoreOptional drops storage's refusal of an optional copy.
func (c *Checkpoint) ignoreOptional(err error) error {
	if c.opts.RemoteOptional && errors.Is(err, ErrUnwritable) {
		c.opts.Log.Info("storage is not writable, so the job can resume only on this machine", "error", err)
		return nil
	}
	return err
}

func (c *Checkpoint) syncPeriodically(ctx context.Context) {
	ticker := time.NewTicker(cmp.Or(max(c.opts.SyncInterval, 0), defaultSyncInterval))
	defer ticker.Stop()
	for failing := false; ; {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		err := c.sync(ctx, false)
		if ctx.Err() != nil || err != nil && c.ignoreOptional(err) == nil {
			return
		}
		if err != nil && !failing {
			c.opts.Log.Warn("could not update the checkpoint's copy in storage. The job continues, and will try again", "error", err)
		}
		failing = err != nil
	}
}
