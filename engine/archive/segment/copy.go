package segment

import (
	"context"
	"errors"
	"io"
	"path"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// ErrOtherRecipients means that a segment is not encrypted as this job would encrypt it.
var ErrOtherRecipients = errors.New("the segments are not encrypted to this job's recipients")

// Check returns ErrOtherRecipients unless the segments are encrypted to exactly these recipients.
func (r Recipients) Check(segments []manifest.Segment) error {
	suffixes := r.Suffixes()
	if slices.ContainsFunc(segments, func(s manifest.Segment) bool { return !slices.Equal(s.EncryptedTo, suffixes) }) {
		return ErrOtherRecipients
	}
	return nil
}

// CheckReusable returns nil if the segments are stored, match their checksums, and are encrypted to the job's recipients.
func (s Source) CheckReusable(ctx context.Context, segments []manifest.Segment) error {
	if err := s.Keys.Recipients.Check(segments); err != nil {
		return err
	}
	return parallel.Each(ctx, TransfersAtOnce, segments, func(ctx context.Context, _ int, segment manifest.Segment) error {
		return s.Folder.Verify(ctx, segment.Object, nil)
	})
}

// Copy stores one queue's segments from another folder of the same store, and returns the copies.
// It verifies each copy rather than its original, which a prune may delete at any moment.
func (ws *Writers) Copy(ctx context.Context, from folder.Folder, queue manifest.Queue) ([]manifest.Segment, error) {
	if err := errors.Join(ws.err, ws.recipients.Check(queue.Segments)); err != nil {
		return nil, err
	}
	prefix := manifest.QueueFolder(queue.Vhost, queue.Name)
	first, err := firstFreeSequence(ctx, ws.folder, prefix)
	if err != nil {
		return nil, err
	}
	copies, created := slices.Clone(queue.Segments), make([]string, len(queue.Segments))
	err = parallel.Each(ctx, TransfersAtOnce, queue.Segments, func(ctx context.Context, i int, original manifest.Segment) error {
		name := path.Base(original.Key)
		stem, _, _ := strings.Cut(name, ".")
		copies[i].Sequence, copies[i].Key = first+i, prefix+manifest.SegmentName(first+i)+strings.TrimPrefix(name, stem)
		copies[i].StoredIn = ""
		// A key that is taken may be this copy, whose answer was lost. Its checksum tells.
		if err := ws.copyObject(ctx, from, original.Object, copies[i].Key); err == nil {
			created[i] = copies[i].Key
		} else if !errors.Is(err, storage.ErrExists) {
			return err
		}
		return ws.folder.Verify(ctx, copies[i].Object, nil)
	})
	if err != nil {
		// No manifest will name these copies, so any that stay cost only space.
		_ = ws.folder.Delete(ctx, slices.DeleteFunc(created, func(key string) bool { return key == "" })...)
		return nil, err
	}
	return copies, nil
}

// copyObject moves the bytes through the spool where storage cannot copy them by itself.
func (ws *Writers) copyObject(ctx context.Context, from folder.Folder, original manifest.Object, key string) error {
	if copier, ok := ws.folder.Store.(storage.Copier); ok {
		if err := copier.Copy(ctx, from.KeyOf(original), ws.folder.Key(key)); err == nil || errors.Is(err, storage.ErrExists) {
			return err
		}
	}
	return Spool(ctx, ws.spool, from, original, func(data io.ReaderAt) error {
		return ws.folder.Store.Create(ctx, ws.folder.Key(key), data, original.SizeBytes)
	})
}

// Spool downloads an object, and gives it to store only if it matches its checksum.
func Spool(ctx context.Context, buffers *spool.Spool, from folder.Folder, object manifest.Object, store func(io.ReaderAt) error) error {
	buffer := buffers.NewBuffer()
	defer buffer.Release()
	err := from.Verify(ctx, object, func(stored io.Reader) error {
		_, err := storage.CopyAll(buffer, stored)
		return err
	})
	if err == nil {
		_, err = buffer.Finish()
	}
	if err != nil {
		return err
	}
	return store(buffer.ForStorage())
}

// firstFreeSequence returns the number after those that an earlier or a racing job has stored under prefix.
func firstFreeSequence(ctx context.Context, backup folder.Folder, prefix string) (int, error) {
	objects, err := backup.List(ctx, prefix)
	last := 0
	for _, object := range objects {
		last = max(last, manifest.SequenceOf(object.Key))
	}
	return last + 1, err
}
