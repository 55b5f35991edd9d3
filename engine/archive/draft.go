package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// WriteOptions says how segments are written. A zero field takes the default
// of the backup section.
type WriteOptions struct {
	Compression config.Compression
	Level       int
	// MaxBytes bounds a segment's uncompressed size, unless it has one record.
	MaxBytes    int64
	MaxInterval time.Duration
	SpoolDir    string
	// Claim, if set, must still hold whenever the manifest is written.
	Claim *Claim
}

// Draft is a backup being written. It is safe for concurrent use, except that
// calls of Commit must not overlap, nor must calls of PutDefinitions.
type Draft struct {
	source  segment.Source
	writers *segment.Writers
	claim   *Claim
	started time.Time
	pager   manifest.Pager
	// definitionsTaken counts the names for the definitions that are not free.
	definitionsTaken int
	// wroteRunning means that the last manifest which this draft wrote was a running one.
	wroteRunning bool
}

// NewDraft starts or resumes the backup id. It writes nothing.
func (a *Archive) NewDraft(id string, options WriteOptions) *Draft {
	source, defaults := a.source(id), config.Default().Backup
	writers := segment.NewWriters(source.Folder, a.keys.Recipients, segment.Settings{
		Compression: cmp.Or(options.Compression, defaults.Compression),
		Level:       cmp.Or(options.Level, defaults.CompressionLevel),
		MaxBytes:    cmp.Or(options.MaxBytes, defaults.SegmentMaxBytes),
		MaxInterval: cmp.Or(options.MaxInterval, time.Duration(defaults.SegmentMaxIntervalMs)*time.Millisecond),
		SpoolDir:    options.SpoolDir,
	})
	return &Draft{source: source, writers: writers, claim: options.Claim, started: time.Now()}
}

// NewQueueWriter starts the segments of one queue. Ending ctx fails the writer.
func (d *Draft) NewQueueWriter(ctx context.Context, vhost, name string, options segment.WriterOptions) *segment.Writer {
	return d.writers.Start(ctx, manifest.QueueFolder(vhost, name), options)
}

// NewJournalWriter starts the segments of the journal. Ending ctx fails the writer.
func (d *Draft) NewJournalWriter(ctx context.Context, options segment.WriterOptions) *segment.Writer {
	return d.writers.Start(ctx, manifest.JournalFolder, options)
}

// Has reports whether an earlier run's segments can be reused: they are stored,
// match their checksums, and are encrypted to this run's recipients. It leaves references to [Base.Check].
func (d *Draft) Has(ctx context.Context, segments []manifest.Segment) (bool, error) {
	own := slices.DeleteFunc(slices.Clone(segments), func(s manifest.Segment) bool { return s.StoredIn != "" })
	err := d.source.CheckReusable(ctx, own)
	if errors.Is(err, ErrDamaged) || errors.Is(err, segment.ErrOtherRecipients) {
		return false, nil
	}
	return err == nil, err
}

// Commit writes the manifest, which makes the backup exist. It stores a copy of
// m with the counts, times, totals and status that its queues imply. It returns
// ErrFinished if there is a manifest already, other than this job's running one,
// and ErrClaimed if another process has taken the backup over.
func (d *Draft) Commit(ctx context.Context, m *manifest.Manifest) (*Backup, error) {
	if err := d.writers.Err(); err != nil {
		return nil, err
	}
	m = m.Derive()
	m.BackupID = d.source.Folder.ID
	m.CreatedAt = cmp.Or(m.CreatedAt, d.started.UnixMilli())
	if m.Status != manifest.Running {
		m.CompletedAt = cmp.Or(m.CompletedAt, time.Now().UnixMilli())
	}
	data, err := d.pager.Encode(m, func(page []byte) (manifest.Object, error) { return d.putPage(ctx, page) })
	backup := &Backup{ID: m.BackupID, Manifest: m, Checksum: manifest.Checksum(data), source: d.source}
	if err == nil && m.Status != manifest.Running {
		// A prune may have mistaken a resumed job's files for abandoned ones.
		if err = backup.CheckStillStored(ctx); err != nil {
			err = fmt.Errorf("%w. Run the job again", err)
		}
	}
	if err == nil {
		err = d.writeManifest(ctx, data, m)
	}
	if err != nil {
		return nil, fmt.Errorf("write the manifest of %q: %w", m.BackupID, err)
	}
	if m.Status != manifest.Running {
		removeLinkMarker(ctx, d.source.Folder)
	}
	return backup, nil
}

func (d *Draft) writeManifest(ctx context.Context, data []byte, m *manifest.Manifest) (err error) {
	store, key := d.source.Folder.Store, d.source.Folder.Key(manifest.FileName)
	if err := d.claim.Check(ctx); err != nil {
		return err
	}
	// A continuous backup rewrites its manifest often, so it must not read all of it each time.
	if d.wroteRunning && isRunning(ctx, store, key, m.Fingerprint) {
		err = storage.PutBytes(ctx, store, key, data)
	} else {
		err = createManifest(ctx, store, key, data, m.Fingerprint)
	}
	d.wroteRunning = err == nil && m.Status == manifest.Running
	return err
}

func isRunning(ctx context.Context, store storage.Store, key, fingerprint string) bool {
	body, err := store.Open(ctx, key)
	if err != nil {
		return false
	}
	defer func() { _ = body.Close() }()
	return manifest.IsRunning(body, fingerprint)
}

func createManifest(ctx context.Context, store storage.Store, key string, data []byte, fingerprint string) error {
	if err := storage.CreateBytes(ctx, store, key, data); !errors.Is(err, storage.ErrExists) {
		return err
	}
	stored, err := storage.ReadAll(ctx, store, key, manifest.MaxBytes)
	if err != nil || bytes.Equal(stored, data) { // If they are equal, the answer to a first attempt was lost.
		return err
	}
	if old, err := manifest.Parse(stored); err != nil || old.Status != manifest.Running || old.Fingerprint != fingerprint {
		return fmt.Errorf("%w in %s, and is never replaced. Choose another backup_id", ErrFinished, store)
	}
	return storage.PutBytes(ctx, store, key, data)
}
