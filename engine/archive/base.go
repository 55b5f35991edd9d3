package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/lease"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// timeMargin is how much newer than its manifest an untouched segment can look. A file system
// dates some files by a coarse clock, and the servers of an object store each by their own.
const timeMargin = 2 * time.Second

// Base is a finished backup whose segments a new backup reuses. It is safe for concurrent use.
type Base struct {
	ID string

	source segment.Source
	// checksums has those of the segments in the manifest, by their keys in the store.
	checksums map[string]string
	listing   folder.Listing
	// mark is nil in a dry run.
	mark *lease.Mark
	// alwaysCopy means that storage locks or expires an object that is written now, or that its rules are unknown.
	alwaysCopy bool
	rules      storage.Rules
}

// MarkBase is ReadBase for a job that takes references. It marks the backup as in use before it reads
// it, and fails if it cannot. The caller calls Release once its own manifest is written, or never will be.
func (a *Archive) MarkBase(ctx context.Context, id string, log *slog.Logger) (_ *Base, err error) {
	backup := a.source(id).Folder
	mark := lease.NewMark(backup, lease.Restore)
	if err := mark.Put(ctx); err != nil {
		return nil, fmt.Errorf("mark backup %q as in use: %w", id, err)
	}
	defer func() {
		if err != nil {
			mark.Release(ctx)
		}
	}()
	written, err := mark.Stat(ctx)
	if err != nil {
		return nil, err
	}
	if err := awaitDeletions(ctx, backup, mark, log); err != nil {
		return nil, err
	}
	mark.KeepRenewing(ctx, log)
	base, err := a.ReadBase(ctx, id)
	if err != nil {
		return nil, err
	}
	var rulesErr error
	if reader, ok := a.store.(storage.RuleReader); ok {
		base.rules, rulesErr = reader.Rules(ctx)
	}
	if rulesErr != nil && ctx.Err() == nil {
		log.WarnContext(ctx, "the backup copies the segments that it reuses, because it is unknown whether storage locks or deletes older files", "cause", rulesErr)
	}
	base.mark, base.alwaysCopy = mark, written.Lock != "" || written.Expires || base.rules.Locks || rulesErr != nil
	return base, nil
}

// ReadBase reads a backup's manifest, and lists the folders that hold its segments. It writes nothing.
func (a *Archive) ReadBase(ctx context.Context, id string) (*Base, error) {
	backup, err := a.Find(ctx, id)
	if err != nil {
		return nil, err
	}
	if err := backup.canRead(); err != nil {
		return nil, err
	}
	base := &Base{ID: id, source: backup.source, checksums: map[string]string{}}
	objects := backup.Manifest.Objects()
	for _, object := range objects {
		base.checksums[base.source.Folder.KeyOf(object)] = object.Checksum
	}
	base.listing, err = base.source.Folder.ListHolders(ctx, append(objects, manifest.Object{Key: manifest.FileName}))
	return base, backup.failure(err)
}

// Release lets the backup be deleted again.
func (b *Base) Release(ctx context.Context) {
	if b.mark != nil {
		b.mark.Release(ctx)
	}
}

// Check returns nil if the backup has these segments, they are encrypted to this job's recipients,
// and the listing shows them online and as they were when the manifest was written.
func (b *Base) Check(segments []manifest.Segment) error {
	if err := b.source.Keys.Recipients.Check(segments); err != nil {
		return err
	}
	// The manifest's time is from the listing too, because a listing's times may be finer than others.
	written, _ := b.listing.Find(manifest.Object{Key: manifest.FileName})
	for _, s := range segments {
		switch stored, damage := b.listing.Find(s.Object); {
		case b.checksums[b.source.Folder.KeyOf(s.Object)] != s.Checksum:
			return fmt.Errorf("%q is no longer in the manifest of backup %q", s.Key, b.ID)
		case damage != nil:
			return fmt.Errorf("%q %s", s.Key, damage.Problem)
		case stored.Modified.Sub(written.Modified) > timeMargin:
			return fmt.Errorf("%q was modified after the manifest of backup %q", b.source.Folder.KeyOf(s.Object), b.ID)
		}
	}
	return nil
}

// NeedsCopies reports whether references to the segments could outlive their protection: storage
// would give new copies a lock that ends later, or has set a date on which it deletes the old ones.
func (b *Base) NeedsCopies(ctx context.Context, segments []manifest.Segment) (bool, error) {
	if b.alwaysCopy || len(segments) == 0 {
		return b.alwaysCopy, nil
	}
	if b.rules.Expires != nil && slices.ContainsFunc(segments, func(s manifest.Segment) bool {
		listed, _ := b.listing.Find(s.Object)
		return b.rules.Expires(listed)
	}) {
		return true, nil
	}
	// A lifecycle rule may leave out the marks, by their prefix or by a least size.
	largest := slices.MaxFunc(segments, func(a, b manifest.Segment) int { return cmp.Compare(a.SizeBytes, b.SizeBytes) })
	stored, err := b.source.Folder.Store.Stat(ctx, b.source.Folder.KeyOf(largest.Object))
	return stored.Expires || stored.Lock != "", err
}

// Refer returns the entry's segments, which are some of base's, as this backup lists them. They are
// references to the folders that hold them or, if [Base.NeedsCopies], copies in this backup's own.
func (d *Draft) Refer(ctx context.Context, base *Base, entry manifest.Queue) ([]manifest.Segment, error) {
	if base.mark == nil {
		return nil, errors.New("the earlier backup is not marked as in use")
	}
	if err := base.Check(entry.Segments); err != nil {
		return nil, err
	}
	switch copies, err := base.NeedsCopies(ctx, entry.Segments); {
	case err != nil:
		return nil, err
	case copies:
		return d.CopyQueue(ctx, &StoredQueue{BackupID: base.ID, Entry: entry, source: base.source})
	}
	references := slices.Clone(entry.Segments)
	for i, s := range references {
		// This is the folder's name, and not the manifest's id, which differs in a renamed backup. It is
		// set even if this backup has that name again, so that the segment never counts as its own.
		references[i].StoredIn = base.source.Folder.Holder(s.Object).ID
	}
	return references, nil
}
