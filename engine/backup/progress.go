package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	defaultCheckpointFile = "backup.db"
	queueKeyPrefix        = "queue/"
	streamKeyPrefix       = "stream/"
)

// progress is what an unfinished backup remembers, so that a rerun reads only
// what is left. Work is recorded as soon as it ends.
type progress struct{ *checkpoint.Checkpoint }

// openCheckpoint does not fail a backup that has no home directory for the
// default file: without a file, a rerun loses only time.
func openCheckpoint(ctx context.Context, job config.Job, cluster string, store storage.Store, log *slog.Logger) (opened *checkpoint.Checkpoint, err error) {
	owner := config.Fingerprint("backup", job.BackupFingerprint(), job.BackupID, cluster, job.Encryption.Recipients)
	options := checkpoint.Options{Exclusive: true, SpoolDir: job.Backup.SpoolDir, SyncInterval: job.SyncInterval(), Log: log}
	settings := cmp.Or(job.OffsetStorage, &config.OffsetStorage{})
	if settings.S3Key != "" {
		options.Remote, options.RemoteKey = store, settings.S3Key
	}
	switch {
	case settings.Backend == config.CheckpointMemory:
	case settings.DBPath != "":
		options.Path = settings.DBPath
	default:
		owner = config.Fingerprint(owner, store.String())
		if options.Path, err = checkpoint.DefaultPath(defaultCheckpointFile, options.SpoolDir); err == nil {
			opened, err = checkpoint.Open(ctx, owner, options)
		}
		if err == nil || errors.Is(err, checkpoint.ErrBusy) {
			return opened, err
		}
		log.Info("keeping progress in memory. Set offset_storage.db_path to a writable file to resume after a failure", "cause", err)
		options.Path = ""
	}
	return checkpoint.Open(ctx, owner, options)
}

// finishedQueue returns the queue as an earlier run captured it, if its segments are intact.
func (p progress) finishedQueue(ctx context.Context, draft *archive.Draft, q discover.Queue) (entry capture.Record, found bool, err error) {
	if found, err = p.Load(queueKeyPrefix+q.Key(), &entry); found && err == nil {
		found, err = draft.Has(ctx, entry.Segments)
	}
	return entry, found, err
}

// saveQueue records a captured queue. A queue with no segments is read again
// instead, because nothing stored could show that the record is out of date.
func (p progress) saveQueue(ctx context.Context, q discover.Queue, entry capture.Record) error {
	if entry.Status != manifest.Captured || len(entry.Segments) == 0 {
		return nil
	}
	return p.Save(ctx, queueKeyPrefix+q.Key(), entry)
}

// streamProgress is the checkpoint's entry for an unfinished stream. Each
// segment has an entry of its own, so that saving one does not rewrite them all.
type streamProgress struct {
	Entry    manifest.Queue `json:"entry"`
	Segments int            `json:"segments"`
}

func streamKey(q discover.Queue) string { return streamKeyPrefix + q.Key() }

func segmentKey(q discover.Queue, index int) string { return fmt.Sprint(streamKey(q), "/", index) }

// saveStream records an entry whose last segment is new.
func (p progress) saveStream(ctx context.Context, q discover.Queue, entry manifest.Queue) error {
	count := len(entry.Segments)
	if err := p.Save(ctx, segmentKey(q, count-1), entry.Segments[count-1]); err != nil {
		return err
	}
	entry.Segments = nil
	return p.Save(ctx, streamKey(q), streamProgress{Entry: entry, Segments: count})
}

// begunStreams returns the entries, without segments, of the streams that earlier runs stored any of.
func (p progress) begunStreams() (entries []manifest.Queue, _ error) {
	for _, key := range p.Keys() {
		if !strings.HasPrefix(key, streamKeyPrefix) {
			continue
		}
		// A segment's key has the prefix too, and gives no entry.
		var saved streamProgress
		if _, err := p.Load(key, &saved); err != nil {
			return nil, err
		}
		if saved.Segments > 0 {
			entries = append(entries, saved.Entry)
		}
	}
	return entries, nil
}

// resumeStream returns what an earlier run stored of the stream, as far as that is intact
// and these settings can continue it. It removes the rest from the checkpoint.
func (p progress) resumeStream(ctx context.Context, draft *archive.Draft, bases *stream.Bases, q discover.Queue, settings config.Backup) (manifest.Queue, error) {
	var saved streamProgress
	var segments []manifest.Segment
	if _, err := p.Load(streamKey(q), &saved); err != nil {
		return manifest.Queue{}, err
	}
	for index := range saved.Segments {
		var segment manifest.Segment
		if _, err := p.Load(segmentKey(q, index), &segment); err != nil {
			return manifest.Queue{}, err
		}
		intact, err := draft.Has(ctx, []manifest.Segment{segment})
		if err != nil {
			return manifest.Queue{}, err
		}
		if !intact || !stream.CanResume(saved.Entry, settings) {
			// The entries from here on will be overwritten, so they must not count meanwhile.
			if err := p.Save(ctx, streamKey(q), streamProgress{Entry: saved.Entry, Segments: index}); err != nil {
				return manifest.Queue{}, err
			}
			break
		}
		segments = append(segments, segment)
	}
	saved.Entry.Segments = segments
	if !bases.Renew(ctx, saved.Entry, q.Events.Log()) {
		return manifest.Queue{}, p.Save(ctx, streamKey(q), streamProgress{})
	}
	saved.Entry.AddReasonCode()
	return saved.Entry, nil
}
