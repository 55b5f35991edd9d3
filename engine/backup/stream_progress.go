package backup

import (
	"context"
	"fmt"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
)

// streamProgress is the checkpoint's entry for an unfinished stream. Each
// segment has an entry of its own, so that saving one does not rewrite them all.
type streamProgress struct {
	Entry    manifest.Queue `json:"entry"`
	Segments int            `json:"segments"`
}

const streamKeyPrefix = "stream/"

func streamKey(q queue) string { return streamKeyPrefix + q.key() }

func segmentKey(q queue, index int) string { return fmt.Sprint(streamKey(q), "/", index) }

// saveStream records an entry whose last segment is new.
func (p *progress) saveStream(ctx context.Context, q queue, entry manifest.Queue) error {
	count := len(entry.Segments)
	if err := p.Save(ctx, segmentKey(q, count-1), entry.Segments[count-1]); err != nil {
		return err
	}
	entry.Segments = nil
	return p.Save(ctx, streamKey(q), streamProgress{Entry: entry, Segments: count})
}

// begunStreams returns the entries, without segments, of the streams that earlier runs stored any of.
func (p *progress) begunStreams() (entries []manifest.Queue, _ error) {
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

// unfinishedStream returns what an earlier run stored of the stream, as far as that
// is intact and was not read over the unusable protocol.
func (p *progress) unfinishedStream(ctx context.Context, draft *archive.Draft, q queue, unusable manifest.Protocol) (manifest.Queue, error) {
	var (
		saved    streamProgress
		segments []manifest.Segment
	)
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
		if !intact || saved.Entry.Protocol == unusable {
			// The entries from here on will be overwritten, so they must not count meanwhile.
			if err := p.Save(ctx, streamKey(q), streamProgress{Entry: saved.Entry, Segments: index}); err != nil {
				return manifest.Queue{}, err
			}
			break
		}
		segments = append(segments, segment)
	}
	saved.Entry.Segments = segments
	saved.Entry.AddReasonCode()
	return saved.Entry, nil
}
