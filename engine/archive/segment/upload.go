package segment

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// TransfersAtOnce is how many of one queue's segments are transferred together, and how
// many a throttled writer may have in the spool.
const TransfersAtOnce = 4

// spooledSegment is a whole segment that has no number yet.
type spooledSegment struct {
	manifest.Segment
	data *spool.Buffer
}

// uploader stores one queue's segments under ascending numbers.
type uploader struct {
	folder folder.Folder
	// A segment's key is its name between prefix and extension.
	prefix, extension string
	onStored          func(manifest.Segment) error
	retry             func(context.Context, func() error) error
	// room has an element for each segment in the spool. It is nil unless throttled.
	room chan struct{}
	wake wait.Signal

	mu      sync.Mutex
	waiting []*spooledSegment

	// These belong to run until it returns.
	next   int
	stored []manifest.Segment
}

// add never waits.
func (u *uploader) add(segment *spooledSegment) {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.waiting = append(u.waiting, segment)
	u.wake.Send()
}

func (u *uploader) take() []*spooledSegment {
	u.mu.Lock()
	defer u.mu.Unlock()
	n := min(len(u.waiting), TransfersAtOnce)
	batch := u.waiting[:n:n]
	u.waiting = u.waiting[n:]
	return batch
}

// run returns once wake is closed, with every segment stored or, if ctx ended, dropped.
func (u *uploader) run(ctx context.Context, fail func(error)) {
	for range u.wake {
		for batch := u.take(); len(batch) > 0; batch = u.take() {
			if err := u.store(ctx, batch); err != nil {
				fail(err)
			}
			for _, segment := range batch {
				segment.data.Release()
				if u.room != nil {
					<-u.room
				}
			}
		}
	}
}

func (u *uploader) store(ctx context.Context, batch []*spooledSegment) error {
	for len(batch) > 0 && ctx.Err() == nil {
		created, createErr := u.create(ctx, batch)
		for _, segment := range batch[:created] {
			if u.onStored == nil {
				u.stored = append(u.stored, segment.Segment)
			} else if err := u.onStored(segment.Segment); err != nil {
				return err
			}
		}
		batch = batch[created:]
		if errors.Is(createErr, storage.ErrExists) {
			createErr = u.request(ctx, func() error { return u.skipTakenNumbers(ctx) })
		}
		if createErr != nil {
			return fmt.Errorf("store a segment: %w", createErr)
		}
	}
	return nil
}

// create sends the batch under the next numbers. It returns how many were
// stored before the first that was not, and why that one was not.
func (u *uploader) create(ctx context.Context, batch []*spooledSegment) (int, error) {
	errs := make([]error, len(batch))
	var sending sync.WaitGroup
	for i, segment := range batch {
		segment.Sequence, segment.Key = u.next, u.prefix+manifest.SegmentName(u.next)+u.extension
		u.next++
		sending.Go(func() {
			errs[i] = u.request(ctx, func() error {
				return u.folder.Store.Create(ctx, u.folder.Key(segment.Key), segment.data.ForStorage(), segment.SizeBytes)
			})
		})
	}
	sending.Wait()

	first := slices.IndexFunc(errs, func(err error) bool { return err != nil })
	if first < 0 {
		return len(batch), nil
	}
	for i := first + 1; i < len(batch); i++ {
		if errs[i] == nil {
			// This segment would follow a gap. If the deletion fails, no manifest will name it.
			_ = u.folder.Delete(ctx, batch[i].Key)
		}
	}
	return first, errs[first]
}

func (u *uploader) request(ctx context.Context, call func() error) error {
	if u.retry == nil {
		return call()
	}
	return u.retry(ctx, call)
}

// skipTakenNumbers continues after the segments that an earlier or a racing job has stored.
func (u *uploader) skipTakenNumbers(ctx context.Context) error {
	free, err := firstFreeSequence(ctx, u.folder, u.prefix)
	u.next = max(u.next, free)
	return err
}
