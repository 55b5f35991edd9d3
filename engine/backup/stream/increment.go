package stream

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	brokerstream "terraform-provider-rabbitmqbackup/engine/broker/stream"
)

const fullCopyMessage = "the whole stream is read"

// increment is the part of a stream that an earlier backup has stored, and that the recorder has yet to reach.
type increment struct {
	// runs are in the order of their offsets. What lies before, between and after them is read from the broker.
	runs [][]manifest.Segment
	// carried is what the stream's entry takes over with them.
	carried manifest.Stream
	// storedBy is the latest time at which the broker stored one of their messages.
	storedBy int64
}

// messages counts the messages that need no read. i may be nil.
func (i *increment) messages() int64 {
	entry := manifest.Queue{Segments: i.segments()}
	return entry.RecordCount()
}

// segments returns those of all runs. i may be nil.
func (i *increment) segments() []manifest.Segment {
	if i == nil {
		return nil
	}
	return slices.Concat(i.runs...)
}

// incrementFinder decides what a stream's backup takes from the series' previous one.
// A wrong answer would put other messages in a complete backup, so any doubt means a read.
type incrementFinder struct {
	queue    discover.Queue
	client   *brokerstream.Client
	bases    *Bases
	maxBytes int64
}

// find returns the segments that the stream still has the messages of, as the earlier backup lists them.
// If there are none, it logs why and returns nil. An error is the broker's.
func (f incrementFinder) find(ctx context.Context) (*increment, error) {
	none := func(why string, args ...any) (*increment, error) {
		f.queue.Events.Log().InfoContext(ctx, fullCopyMessage, "reason", fmt.Sprintf(why, args...))
		return nil, ctx.Err()
	}
	earlier, err := f.bases.earlier.Newest(ctx, f.queue.Vhost, f.queue.Name)
	switch {
	case err != nil:
		return none("the earlier backups could not be read: %v", err)
	case earlier == nil:
		return none("no earlier backup of this cluster, selection and labels has its messages")
	case !hasChunkTimes(earlier.Entry):
		return none("backup %q did not read it over the stream protocol", earlier.BackupID)
	}
	status, err := f.client.Status(ctx, f.queue.Name, nil)
	if err != nil {
		return nil, err
	}
	found := &increment{runs: reusableRuns(earlier.Entry, status.First, f.maxBytes), carried: carriedOver(earlier.Entry, status.First)}
	segments := found.segments()
	if len(segments) == 0 {
		return none("each segment of backup %q has messages that retention has removed, or is one of many small segments", earlier.BackupID)
	}
	switch same, err := f.isSameStream(ctx, status, segments[0], segments[len(segments)-1]); {
	case err != nil:
		return nil, err
	case !same:
		return none("it is not the stream that backup %q read, or has lost that backup's last message", earlier.BackupID)
	}
	found.carried.Base = &manifest.Base{BackupID: earlier.BackupID, CheckedAt: time.Now().UnixMilli()}
	for _, s := range segments {
		found.storedBy = max(found.storedBy, s.StoredAt.Last)
	}
	return found, nil
}

// isSameStream reports whether the broker stored the first and the last of the messages at the very times that
// the segments say. It looks at both ends, because a resumed backup can hold the messages of two streams.
func (f incrementFinder) isSameStream(ctx context.Context, status brokerstream.Status, first, last manifest.Segment) (bool, error) {
	if status.Empty {
		return false, nil
	}
	for offset, storedAt := range map[int64]int64{first.Offsets.First: first.StoredAt.First, last.Offsets.Last: last.StoredAt.Last} {
		same := false
		err := f.client.Outline(ctx, f.queue.Name, min(offset, status.LastChunk), func(chunk *brokerstream.Chunk) error {
			same = chunk.First <= offset && offset < chunk.Next && chunk.StoredAt == storedAt
			return nil
		})
		if err != nil || !same {
			return false, err
		}
	}
	return true, nil
}

// take is find for a job that writes a backup. The segments are as that backup lists them.
func (f incrementFinder) take(ctx context.Context, rec *recorder) (*increment, error) {
	found, err := f.find(ctx)
	if found == nil {
		return nil, err
	}
	entry := manifest.Queue{Vhost: f.queue.Vhost, Name: f.queue.Name, Segments: found.segments()}
	base, err := f.bases.open(ctx, found.carried.Base.BackupID, true)
	if err == nil {
		entry.Segments, err = rec.task.Draft.Refer(ctx, base, entry)
	}
	if err != nil {
		return nil, f.logUnusable(ctx, found, err)
	}
	f.queue.Events.Log().DebugContext(ctx, "reusing the stream's earlier segments", "earlier_backup", base.ID,
		"messages", entry.RecordCount(), "segments", len(entry.Segments), "copied", entry.Segments[0].StoredIn == "")
	for i, run := range found.runs {
		found.runs[i], entry.Segments = entry.Segments[:len(run)], entry.Segments[len(run):]
	}
	return found, nil
}

// preview is find for a dry run, which cannot mark the earlier backup.
func (f incrementFinder) preview(ctx context.Context) (*increment, error) {
	found, err := f.find(ctx)
	if found == nil {
		return nil, err
	}
	base, err := f.bases.open(ctx, found.carried.Base.BackupID, false)
	if err == nil {
		err = base.Check(found.segments())
	}
	if err != nil {
		return nil, f.logUnusable(ctx, found, err)
	}
	return found, nil
}

// logUnusable returns an error only if the job has ended.
func (f incrementFinder) logUnusable(ctx context.Context, found *increment, cause error) error {
	if ctx.Err() != nil {
		return errors.Join(context.Cause(ctx), cause)
	}
	f.queue.Events.Log().WarnContext(ctx, fullCopyMessage, "reason", fmt.Sprintf("the segments of backup %q cannot be reused: %v", found.carried.Base.BackupID, cause))
	return nil
}
