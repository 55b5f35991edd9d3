package drain

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/redelivery"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	// stopTimeout is how long a job that was told to stop goes on storing what it has taken.
	stopTimeout = 10 * time.Second
	// Returning messages uses up a delivery limit, so such a queue waits this many times longer for
	// storage. With the defaults, that is within the broker's consumer timeout.
	limitedPatience = 20
	firstRetry      = 100 * time.Millisecond
	longestRetry    = 5 * time.Second
)

// transfer moves messages from one channel into the backup. One goroutine takes windows of messages,
// the writer stores each as a segment, and another goroutine commits and then acknowledges them.
type transfer struct {
	queue         discover.Queue
	facts         safety.Facts
	method        safety.Method
	protocol      manifest.Protocol
	outageTimeout time.Duration
	backup        *Backup
	tracker       *redelivery.Tracker
	sizer         *sizer

	channel consumer
	in      *receiver
	batches *batches
	// keepsAllSeen means that the look at the queue's first window returns no message.
	keepsAllSeen bool
	// The rest belongs to the goroutine that commits, until it has ended.
	entry manifest.Queue
	// doubtful is how many of the tracker's doubtful deliveries the entry counts.
	doubtful int64
	// cutOff is why nothing more is acknowledged. A request can fail before the channel is seen to end.
	cutOff error
	// unconfirmed has the batches that are stored, and that a lost channel has kept from being removed for certain.
	unconfirmed []manifest.InFlight
}

// run returns why the drain fell short, if it did. Whatever ends it, it first stores all that it has
// taken if it can: the broker drops a message that is returned on its last delivery.
func (t *transfer) run(stop context.Context, conn *amqp091.Conn, draft *archive.Draft) (short reason.Reason, _ error) {
	ctx, end := context.WithCancelCause(context.WithoutCancel(stop))
	defer end(nil)
	t.batches = newBatches()
	first := 1
	if n := len(t.entry.Segments); n > 0 {
		first = t.entry.Segments[n-1].Sequence + 1
	}
	writer := draft.NewQueueWriter(ctx, t.queue.Vhost, t.queue.Name, segment.WriterOptions{FirstSequence: first, OnStored: t.batches.addSegment, Retry: t.persist})
	defer writer.Abort()
	t.in = &receiver{
		queue: t.facts.Queue.Queue, version: t.facts.Version, method: t.method, tracker: t.tracker,
		writer: writer, meter: t.queue.Events.Meter(event.Read), wake: wait.NewSignal(),
	}
	defer context.AfterFunc(stop, func() { end(t.awaitStop(ctx, stop)) })()
	if err := t.open(ctx, conn); err != nil {
		return short, err
	}

	left := remaining(t.entry)
	var commitErr error
	var committing sync.WaitGroup
	committing.Go(func() {
		if commitErr = t.commitAll(ctx, writer); commitErr != nil {
			end(commitErr)
		}
	})
	short, takeErr := t.takeAll(ctx, stop, left)
	t.batches.close()
	committing.Wait()
	t.in.close()
	if err := cmp.Or(commitErr, t.channel.Err(), takeErr, t.cutOff); err != nil {
		if t.channel.abandon(); t.failedToConvert(err) {
			err = errOtherProtocol
		}
		return short, err
	}
	if err := t.channel.finish(ctx); err != nil || stop.Err() == nil {
		return short, err
	}
	// Nothing is in flight now, which spares the next run any doubt.
	progress := *t.entry.Drain
	progress.InFlight, progress.Attempts = t.tracker.InFlight(0, false), 0
	t.entry.Drain = &progress
	return short, cmp.Or(t.backup.commit(ctx, t.entry), context.Cause(stop))
}

func (t *transfer) open(ctx context.Context, conn *amqp091.Conn) (err error) {
	if t.protocol == undecided {
		if t.channel, err = t.chooseProtocol(ctx, conn); err != nil || t.channel != nil {
			return err
		}
	}
	if t.protocol == manifest.OverAMQP {
		t.channel, err = openChannel(ctx, conn, t.facts, t.method, t.in)
	} else {
		t.channel, err = openLink(ctx, conn, t.facts, t.in)
	}
	return err
}

// awaitStop returns the cause of the stop, once there has been time to store the messages in flight.
func (t *transfer) awaitStop(ctx, stop context.Context) error {
	if wait.For(ctx, stopTimeout) == nil && t.holdsLastDelivery() {
		t.queue.Events.Log().Warn("waiting for storage before stopping. A message is on its last delivery, and ending the job now would drop it")
		<-ctx.Done()
	}
	return context.Cause(stop)
}

func (t *transfer) holdsLastDelivery() bool {
	return t.in.progress().lastDelivery > t.batches.removedThrough()
}

// persist repeats a write to storage while the messages stay with us.
func (t *transfer) persist(ctx context.Context, write func() error) (err error) {
	began := time.Now()
	warn := sync.OnceFunc(func() {
		t.queue.Events.Log().Warn("storage failed. Holding the messages in flight, and trying again", "cause", err)
	})
	_, _ = wait.Backoff(ctx, capture.NoTimeout, firstRetry, longestRetry, func() (bool, error) { // The last write's error says more.
		err = write()
		if err == nil || errors.Is(err, storage.ErrExists) || errors.Is(err, archive.ErrClaimed) || errors.Is(err, archive.ErrFinished) {
			return true, nil
		}
		warn()
		patience := t.outageTimeout
		if t.facts.Queue.Limited && t.channel.Err() == nil {
			patience *= limitedPatience
		}
		return time.Since(began) >= patience && !t.holdsLastDelivery(), nil
	})
	return err
}

// commitAll returns when every batch is in a manifest.
func (t *transfer) commitAll(ctx context.Context, writer *segment.Writer) error {
	for {
		next, segments, ended := t.batches.takeStored()
		switch {
		case ended:
			return nil
		case next.windows > 0:
			if err := t.commit(ctx, next, segments); err != nil {
				return err
			}
			t.batches.release(next)
			continue
		}
		select {
		case <-t.batches.changed:
		case <-writer.Failed():
			_, err := writer.Close()
			return err
		}
	}
}

// commit writes a manifest that has the batch, and only then acknowledges the batch.
func (t *transfer) commit(ctx context.Context, b batch, segments []manifest.Segment) error {
	if t.failedToConvert(cmp.Or(t.channel.Err(), b.cutOff)) && !t.holdsLastDelivery() {
		return errOtherProtocol // The batch is back in the queue, and will be stored whole.
	}
	if t.in.progress().sawAMQP10 {
		t.entry.Protocol = manifest.OverAMQP10
	}
	inFlight := t.tracker.InFlight(b.through, b.last)
	// This counts later deliveries too, because the manifest no longer has the digests that they matched.
	doubtful := t.tracker.Doubtful()
	t.entry.Segments = append(t.entry.Segments, segments...)
	t.entry.MaybeTwice, t.doubtful = t.entry.MaybeTwice+doubtful-t.doubtful, doubtful
	t.cutOff = cmp.Or(t.cutOff, b.cutOff)
	record := func() manifest.Queue {
		inFlight[len(inFlight)-1].Returned = t.isCutOff()
		progress := *t.entry.Drain
		progress.InFlight, progress.Attempts = slices.Concat(t.unconfirmed, inFlight), 0
		progress.Protocol = cmp.Or(t.protocol, manifest.OverAMQP10)
		progress.Returns = max(b.returns, t.in.progress().returns) + 1
		t.entry.Drain = &progress
		return t.entry
	}
	if err := t.persist(ctx, func() error { return t.backup.commit(ctx, record()) }); err != nil {
		return err
	}
	for _, stored := range segments {
		capture.ReportStored(t.queue, stored)
	}
	if t.isCutOff() {
		t.backup.update(record())
	} else {
		t.cutOff = t.channel.remove(ctx, b.through)
	}
	if t.isCutOff() {
		t.unconfirmed = append(t.unconfirmed, inFlight[len(inFlight)-1])
	}
	t.tracker.Forget(b.through)
	return nil
}

func (t *transfer) isCutOff() bool { return t.cutOff != nil || t.channel.Err() != nil }
