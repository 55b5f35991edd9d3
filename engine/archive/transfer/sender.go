package transfer

import (
	"cmp"
	"context"
	"io"
	"log/slog"

	"golang.org/x/sync/semaphore"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/parallel"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
)

// sender moves objects through the spool, so that only verified bytes reach the destination.
type sender struct {
	source source
	target destination
	spool  *spool.Spool
	// large bounds the objects that need a file in the spool. Small objects
	// cost mostly latency, so many more of them are sent at once.
	large *semaphore.Weighted
}

// storeFunc writes a verified object to the destination.
type storeFunc func(context.Context, manifest.Object, io.ReaderAt) error

func newSender(from source, target destination, buffers *spool.Spool) sender {
	return sender{source: from, target: target, spool: buffers, large: semaphore.NewWeighted(segment.TransfersAtOnce)}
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
	var storeErr error
	err := segment.Spool(ctx, s.spool, s.source.folder, s.source.objects[object.Key], func(data io.ReaderAt) error {
		storeErr = store(ctx, object, data)
		return nil
	})
	return cmp.Or(sourceFailure(err), storeErr)
}
