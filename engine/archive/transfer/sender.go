package transfer

import (
	"context"
	"errors"
	"io"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// sender moves objects through the spool, so that only verified bytes reach the destination.
type sender struct {
	source folder.Folder
	target destination
	spool  *spool.Spool
	// large bounds the objects that need a file in the spool. Small objects
	// cost mostly latency, so many more of them are sent at once.
	large *semaphore.Weighted
}

// storeFunc writes a verified object to the destination.
type storeFunc func(context.Context, manifest.Object, io.ReaderAt) error

func newSender(source folder.Folder, target destination, buffers *spool.Spool) sender {
	return sender{source: source, target: target, spool: buffers, large: semaphore.NewWeighted(segment.TransfersAtOnce)}
}

// sendAll stores the objects that are absent or wrong.
func (s sender) sendAll(ctx context.Context, found *inventory, log *slog.Logger) error {
	needed := found.needed() // The absent objects come first.
	progress := startProgress(ctx, log, "copied", needed)
	defer progress.stop()
	return parallel.Each(ctx, parallel.Requests, needed, func(ctx context.Context, i int, object manifest.Object) error {
		store := s.target.create
		if i >= len(found.absent) {
			log.WarnContext(ctx, "a file in the destination does not match the manifest. Replacing it from the source", "key", object.Key)
			store = s.target.replace
		}
		err := s.send(ctx, object, store)
		if err == nil {
			progress.add(ctx, object)
		}
		return err
	})
}

func (s sender) send(ctx context.Context, object manifest.Object, store storeFunc) error {
	if object.SizeBytes > spool.SmallBytes {
		if err := s.large.Acquire(ctx, 1); err != nil {
			return err
		}
		defer s.large.Release(1)
	}
	buffer := s.spool.NewBuffer()
	defer buffer.Release()
	stored, err := s.source.Open(ctx, object)
	if err == nil {
		_, err = storage.CopyAll(buffer, stored)
		err = errors.Join(err, stored.Body.Close())
	}
	if err != nil {
		return sourceFailure(err)
	}
	if _, err := buffer.Finish(); err != nil {
		return err
	}
	return store(ctx, object, buffer.ForStorage())
}
