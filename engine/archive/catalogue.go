package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// manifestBytesAtOnce bounds the manifests that a listing decodes together.
const manifestBytesAtOnce = 16 << 20

// clockTolerance is how far the clocks of two machines may differ unremarked.
const clockTolerance = time.Hour

// Entry is one line of the catalogue. Times are milliseconds since the epoch.
//
// An Unfinished or Unreadable backup has no manifest to describe it: its times
// are those of its files, and of the rest only an unfinished one's stored bytes
// and segments are known.
type Entry struct {
	ID     string `json:"backup_id"`
	Status Status `json:"status"`
	// Problem says why a backup is Unreadable.
	Problem string `json:"problem,omitempty"`
	// Damaged tells an Unreadable manifest that is beyond use from one that is
	// only archived or newer.
	Damaged     bool  `json:"damaged,omitempty"`
	CreatedAt   int64 `json:"created_at"`
	CompletedAt int64 `json:"completed_at"`
	// ModifiedAt is when the manifest, or without one anything, was last written.
	ModifiedAt       int64             `json:"modified_at"`
	FormatVersion    int               `json:"format_version"`
	SourceCluster    string            `json:"source_cluster"`
	RabbitMQVersion  string            `json:"rabbitmq_version"`
	Labels           map[string]string `json:"labels,omitempty"`
	ManifestChecksum string            `json:"manifest_checksum"`
	// Series is the same for backups of one cluster, selection and labels.
	Series        string `json:"series"`
	Encrypted     bool   `json:"encrypted"`
	TotalQueues   int    `json:"total_queues"`
	TotalMessages int64  `json:"total_messages"`
	TotalBytes    int64  `json:"total_bytes"`
	TotalSegments int    `json:"total_segments"`
	// UnseenMessages is nil if the number is unknown.
	UnseenMessages *int64 `json:"unseen_messages"`
	// Lacks is what makes the backup partial besides its queues and vhosts.
	Lacks []reason.Reason `json:"lacks,omitempty"`
	// Deleting marks an Unfinished backup as what an interrupted deletion left.
	Deleting bool `json:"deleting,omitempty"`
	// Misdated means that the manifest is dated in the future. Its true place is
	// unknown, so it sorts after all others, and never passes for the newest.
	Misdated bool `json:"misdated,omitempty"`
}

// Finished reports whether the backup's job ran to its end.
func (e Entry) Finished() bool { return e.Status == Complete || e.Status == Partial }

// HasLabels reports whether the backup has each of labels.
func (e Entry) HasLabels(labels map[string]string) bool {
	for name, want := range labels {
		if value, ok := e.Labels[name]; !ok || value != want {
			return false
		}
	}
	return true
}

func (e Entry) datedAfter(millis int64) bool {
	return e.CreatedAt-clockTolerance.Milliseconds() > millis
}

// DateRemark says what is wrong with a Misdated backup.
func (e Entry) DateRemark() string {
	return fmt.Sprintf("it is dated %s, which is in the future. Check this machine's clock, and that of the machine that took the backup",
		time.UnixMilli(e.CreatedAt).UTC().Format(time.RFC3339))
}

func newestFirst(a, b Entry) int {
	switch {
	case a.Misdated && !b.Misdated:
		return 1
	case b.Misdated && !a.Misdated:
		return -1
	}
	return cmp.Or(cmp.Compare(b.CreatedAt, a.CreatedAt), cmp.Compare(b.CompletedAt, a.CompletedAt), cmp.Compare(b.ID, a.ID))
}

// List returns every backup, newest first. It fails rather than leave one out.
func (a *Archive) List(ctx context.Context) ([]Entry, error) {
	folders, err := a.folders(ctx)
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	entries := make([]Entry, len(folders))
	memory := semaphore.NewWeighted(manifestBytesAtOnce)
	err = inParallel(ctx, requestsAtOnce, folders, func(ctx context.Context, i int, id string) (err error) {
		entries[i], err = a.describe(ctx, id, memory)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	entries = slices.DeleteFunc(entries, func(e Entry) bool { return e.ID == "" })
	slices.SortFunc(entries, newestFirst)
	return entries, nil
}

// folders returns the names in the store that a backup could have.
func (a *Archive) folders(ctx context.Context) ([]string, error) {
	folders, err := a.store.Folders(ctx, "")
	return slices.DeleteFunc(folders, func(name string) bool { return config.ValidateBackupID(name) != nil }), err
}

// describe returns the zero Entry for a folder that is not a backup.
func (a *Archive) describe(ctx context.Context, id string, memory *semaphore.Weighted) (Entry, error) {
	stored, err := a.store.Stat(ctx, fullKey(id, manifestName))
	var backup *Backup
	if err == nil {
		weight := min(stored.Size, manifestBytesAtOnce)
		if err := memory.Acquire(ctx, weight); err != nil {
			return Entry{}, err
		}
		defer memory.Release(weight)
		backup, err = a.load(ctx, id, stored, "")
	}

	modified := stored.Modified.UnixMilli()
	switch {
	case errors.Is(err, storage.ErrNotFound):
		return a.describeUnfinished(ctx, id)
	case errors.Is(err, ErrDamaged), errors.Is(err, ErrFormat):
		damage, _ := errors.AsType[*Damage](err)
		return Entry{
			ID: id, Status: Unreadable, Problem: err.Error(), Damaged: damage != nil && damage.Kind != Archived,
			CreatedAt: modified, ModifiedAt: modified,
		}, nil
	case err != nil:
		return Entry{}, err
	}
	m := backup.Manifest
	entry := Entry{
		ID:               id,
		Status:           m.Status,
		CreatedAt:        m.CreatedAt,
		CompletedAt:      m.CompletedAt,
		ModifiedAt:       modified,
		FormatVersion:    m.FormatVersion,
		SourceCluster:    m.SourceCluster,
		RabbitMQVersion:  m.RabbitMQVersion,
		Labels:           m.Labels,
		ManifestChecksum: backup.Checksum,
		Series:           config.Fingerprint(m.SourceCluster, m.Selection, m.Labels, m.FromOriginalTool()),
		Encrypted:        slices.ContainsFunc(m.Objects(), Object.Encrypted),
		TotalQueues:      len(m.Queues),
		TotalMessages:    m.TotalMessages,
		TotalBytes:       m.TotalBytes,
		TotalSegments:    m.TotalSegments,
		UnseenMessages:   m.Unseen(),
		Lacks:            m.Lacks,
	}
	entry.Misdated = entry.datedAfter(time.Now().UnixMilli())
	return entry, nil
}

func (a *Archive) describeUnfinished(ctx context.Context, id string) (Entry, error) {
	entry := Entry{ID: id, Status: Unfinished}
	var written *Range
	var marked, objects int64
	for object, err := range a.contents(ctx, id) {
		if err != nil {
			return Entry{}, err
		}
		written = written.Extend(object.Modified.UnixMilli())
		entry.TotalBytes += object.Size
		objects++
		switch key := relativeKey(id, object.Key); {
		case key == deletionMarker:
			marked = object.Modified.UnixMilli()
		case sequenceOf(key) > 0:
			entry.TotalSegments++
		}
	}
	if written == nil || marked != 0 && objects == 1 && a.isLocked(ctx, fullKey(id, deletionMarker)) {
		return Entry{}, nil
	}
	entry.CreatedAt, entry.ModifiedAt = written.First, written.Last
	// Anything written after the marker is a new job's, under the same id.
	entry.Deleting = marked != 0 && marked == written.Last
	return entry, nil
}

// isLocked keeps the marker of a finished deletion out of the catalogue until it can be removed.
func (a *Archive) isLocked(ctx context.Context, key string) bool {
	return errors.Is(a.checkUnlocked(ctx, []string{key}), storage.ErrLocked)
}

// contents yields a backup's objects, all but the manifest. What else its
// folder may hold, such as a checkpoint or another prefix's backups, is neither
// yielded nor listed.
func (a *Archive) contents(ctx context.Context, id string) iter.Seq2[storage.Object, error] {
	return func(yield func(storage.Object, error) bool) {
		for _, folder := range []string{definitionsFolder, queuesFolder} {
			for object, err := range a.store.List(ctx, fullKey(id, folder)) {
				if err == nil && !isContent(relativeKey(id, object.Key)) {
					continue
				}
				if !yield(object, err) || err != nil {
					return
				}
			}
		}
	}
}

// latest returns the id of the newest finished backup with the labels. It does
// not step over an unreadable one, which may be that very backup. The caveat
// names a backup that looks newer, and is misdated or not finished.
func (a *Archive) latest(ctx context.Context, labels map[string]string) (id, caveat string, err error) {
	entries, err := a.List(ctx)
	if err != nil {
		return "", "", err
	}
	remedy := "check the storage's path or prefix"
	if len(entries) > 0 {
		remedy = "list the backups, and name one by its id"
	}
	for _, entry := range entries {
		if entry.Status == Unreadable {
			return "", "", fmt.Errorf("%w: %q may be the latest in %s, and cannot be read, so name a backup by its id: %s",
				ErrDamaged, entry.ID, a.store, entry.Problem)
		}
		if entry.Finished() && entry.HasLabels(labels) {
			return entry.ID, cmp.Or(misdatedCaveat(entries, entry, labels), caveat), nil
		}
		// An unfinished backup has no labels to tell whose it is.
		if caveat == "" && !entry.Deleting && (entry.Status == Unfinished || entry.Status == Running && entry.HasLabels(labels)) {
			caveat = fmt.Sprintf("latest passes over %q, which is newer but %s", entry.ID, entry.Status)
		}
	}
	if len(labels) > 0 {
		return "", "", fmt.Errorf("%w: %s has no finished backup with the labels %q; %s", ErrNotFound, a.store, labelList(labels), remedy)
	}
	return "", "", fmt.Errorf("%w: %s has no finished backup; %s", ErrNotFound, a.store, remedy)
}

func misdatedCaveat(entries []Entry, latest Entry, labels map[string]string) string {
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Misdated && e.Finished() && e.HasLabels(labels) })
	if i < 0 || latest.Misdated {
		return ""
	}
	return fmt.Sprintf("latest passes over %q, because %s", entries[i].ID, entries[i].DateRemark())
}

func labelList(labels map[string]string) []string {
	var pairs []string
	for name, value := range labels {
		pairs = append(pairs, name+"="+value)
	}
	slices.Sort(pairs)
	return pairs
}
