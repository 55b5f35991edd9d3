package backup

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// watch follows the streams that appear on the broker, until ctx ends or the
// cycle is over. It reports whether the cycle is.
func (f *following) watch(ctx context.Context, listed []queue) (over bool, _ error) {
	f.watching = true
	defined := streamKeys(listed)
	for wait.For(ctx, f.pace.LookEvery) == nil {
		fresh, replaced, err := f.look(ctx, defined)
		if errors.Is(err, management.ErrTokenExpired) {
			return false, err // Going on would miss every new stream.
		}
		if err != nil && ctx.Err() == nil {
			f.observer.Log().Warn("cannot look for new streams; trying again", "cause", err)
		}
		if f.isFull() || replaced && time.Since(f.progress.started) >= f.pace.ShortestCycle {
			// Taking every turn lets the streams that are catching up finish first.
			turns := int64(f.job.Backup.MaxConcurrentQueues)
			return f.catchingUp.Acquire(ctx, turns) == nil, nil
		}
		for _, q := range fresh {
			f.start(ctx, f.enlist(q, manifest.Queue{}))
		}
	}
	return false, nil
}

// isFull leaves out the segments of the streams' backlog, as far as the manifest's
// limit allows: the next cycle would only store them again.
func (f *following) isFull() bool {
	manifest, recent := f.runningManifest(), 0
	for _, entry := range manifest.Queues {
		for i := range entry.Segments {
			if storedAt := entry.Segments[i].StoredAt; storedAt == nil || storedAt.Last >= manifest.CreatedAt {
				recent++
			}
		}
	}
	return recent >= f.pace.CycleSegments || countSegments(manifest) >= f.pace.CycleSegments*5/2
}

// look returns the selected streams that are not in the backup, and whether
// one has taken the name of another that is. It stores the definitions again if
// they lack a stream.
func (f *following) look(ctx context.Context, defined map[string]bool) (fresh []queue, replaced bool, err error) {
	// Taken first, so that a stream which is deleted meanwhile does not look replaced.
	entries := map[string]manifest.Queue{}
	for _, entry := range f.runningManifest().Queues {
		entries[manifest.QueueKey(entry.Vhost, entry.Name)] = entry
	}
	f.catalogue.listings.Clear()
	_, listed, err := f.listVhosts(ctx)
	if err != nil {
		return nil, false, err
	}
	streams := slices.DeleteFunc(listed, func(q queue) bool { return !isStream(q) || !f.selects(q) })
	if slices.ContainsFunc(streams, func(q queue) bool { return !defined[q.key()] }) {
		if err := f.saveDefinitions(ctx); err != nil {
			return nil, false, err
		}
		clear(defined)
	}
	for _, q := range streams {
		defined[q.key()] = true
		switch entry, found := entries[q.key()]; {
		case f.isFollowed(q):
		case !found, entry.Status == manifest.Skipped:
			fresh = append(fresh, q)
		case isGone(entry), entry.QueueType != config.Stream:
			f.warnAbout(q, "a new stream has taken its name, and goes into the next cycle of this backup")
			replaced = true
		}
	}
	return fresh, replaced, nil
}

func streamKeys(queues []queue) map[string]bool {
	keys := map[string]bool{}
	for _, q := range queues {
		keys[q.key()] = isStream(q)
	}
	return keys
}

func countSegments(m *manifest.Manifest) (n int) {
	for i := range m.Queues {
		n += len(m.Queues[i].Segments)
	}
	return n
}
