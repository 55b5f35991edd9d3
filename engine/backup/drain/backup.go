package drain

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// usedIDFolder has an empty object for each backup that has drained. It outlives the backup,
// so that a job which is still scheduled does not drain again when its backup is deleted.
const usedIDFolder = ".drained/"

// Backup has the entries of the drained queues, and writes them to the running manifest.
type Backup struct {
	id        string
	store     storage.Store
	encrypted bool
	// earlier is the manifest that an earlier run left, or nil.
	earlier *archive.Backup

	draft       *archive.Draft
	claim       *archive.Claim
	newManifest func([]manifest.Queue) *manifest.Manifest

	mu      sync.Mutex
	entries map[string]manifest.Queue
	changes int

	writing sync.Mutex
	// written is how many of the changes the stored manifest has.
	written int
}

// Open finds what earlier runs have drained. The caller must have checked that a manifest under
// the job's id is this job's, and is running. A job that drains nothing makes no request.
func Open(ctx context.Context, backups *archive.Archive, job config.Job) (*Backup, error) {
	b := &Backup{id: job.BackupID, store: backups.Store(), encrypted: len(job.Encryption.Recipients) > 0, entries: map[string]manifest.Queue{}}
	if !job.Backup.Drains() || job.BackupID == "" {
		return b, nil
	}
	var err error
	if b.earlier, err = backups.Find(ctx, b.id); errors.Is(err, archive.ErrNotFound) {
		return b, b.checkUnused(ctx)
	} else if err != nil {
		return nil, err
	}
	for _, entry := range b.earlier.Manifest.Queues {
		b.entries[discover.KeyOf(entry)] = entry
	}
	return b, b.checkResumable(ctx, backups)
}

func (b *Backup) checkUnused(ctx context.Context) error {
	switch _, err := b.store.Stat(ctx, usedIDFolder+b.id); {
	case errors.Is(err, storage.ErrNotFound):
		return nil
	case err != nil:
		return err
	}
	return fmt.Errorf("%w: %q has drained its queues before, and has since been deleted. To drain them again, choose another backup_id", archive.ErrFinished, b.id)
}

// checkResumable keeps more messages from being moved into a backup that could not be restored.
func (b *Backup) checkResumable(ctx context.Context, backups *archive.Archive) error {
	if err := b.earlier.CheckStillStored(ctx); err != nil {
		return fmt.Errorf("could not resume backup %q: %w. Put the missing file back, or choose another backup_id", b.id, err)
	}
	for _, entry := range b.entries {
		if backups.CheckRecipients(entry.Segments) != nil {
			return &config.FieldError{Path: "encryption.recipients", Problem: fmt.Sprintf("are not those that backup %q began with. "+
				"Put them back to resume it, or keep that backup and choose another backup_id", b.id)}
		}
	}
	return nil
}

func (b *Backup) checkCluster(cluster string) error {
	if b.earlier == nil || b.earlier.Manifest.SourceCluster == cluster {
		return nil
	}
	return fmt.Errorf("%w: %q is taken by a drain of cluster %q, but the source is cluster %q. To take a new backup, choose another backup_id",
		archive.ErrFinished, b.id, b.earlier.Manifest.SourceCluster, cluster)
}

// HasBegun reports whether an earlier run has left a manifest.
func (b *Backup) HasBegun() bool { return b.earlier != nil }

func (b *Backup) entry(q discover.Queue) (entry manifest.Queue, begun bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	entry, begun = b.entries[q.Key()]
	return entry, begun
}

// update changes an entry for the next manifest, and returns the change's number.
func (b *Backup) update(entry manifest.Queue) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries[discover.KeyOf(entry)] = entry
	b.changes++
	return b.changes
}

// commit returns once a stored manifest has the entry. Queues that wait together share one write.
func (b *Backup) commit(ctx context.Context, entry manifest.Queue) error {
	change := b.update(entry)
	b.writing.Lock()
	defer b.writing.Unlock()
	if b.written >= change {
		return nil
	}
	b.mu.Lock()
	entries, changes := slices.Collect(maps.Values(b.entries)), b.changes
	b.mu.Unlock()

	m := b.newManifest(entries)
	m.Status = manifest.Running
	_, err := b.draft.Commit(ctx, m)
	if err == nil && b.written == 0 {
		err = storage.PutBytes(ctx, b.store, usedIDFolder+b.id, nil)
	}
	if err == nil {
		// A process that took over during a slow write has read the manifest before this one, and will replace it.
		err = b.claim.Check(ctx)
	}
	if err == nil {
		b.written = changes
	}
	return err
}

// Keep returns the entries for the final manifest, with every queue that has been drained. The
// others may lack one that was deleted between two runs, or have a newer queue under its name.
func (s *Source) Keep(entries []manifest.Queue) []manifest.Queue {
	b := s.backup
	b.mu.Lock()
	defer b.mu.Unlock()
	missing := maps.Clone(b.entries)
	entries = slices.DeleteFunc(entries, func(entry manifest.Queue) bool {
		key := discover.KeyOf(entry)
		drained := len(missing[key].Segments) > 0
		if entry.Drained || !drained {
			delete(missing, key)
		}
		return drained && !entry.Drained
	})
	for _, entry := range missing {
		if entry.Drain != nil {
			entry = asDeleted(entry)
		}
		entries = append(entries, entry)
	}
	return entries
}

// Explain adds where the drained messages are to an error that ended the job. It returns nil for nil.
func (s *Source) Explain(err error) error {
	b := s.backup
	b.mu.Lock()
	defer b.mu.Unlock()
	if err == nil || b.earlier == nil && b.written == 0 {
		return err
	}
	// The cause comes last, because it may end in a command to paste.
	return fmt.Errorf("the drain has not ended. Every message that it has removed is in backup %q in %s, which can be restored as it is, "+
		"and the same job resumes it. The cause: %w", b.id, b.store, err)
}
