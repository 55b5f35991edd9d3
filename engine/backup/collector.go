package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// uploadsPerReader is how many small queues may be uploading for each queue that is being read.
const uploadsPerReader = 8

// collector has queues captured, several at a time, and keeps their entries.
type collector struct {
	sources  *sources
	draft    *archive.Draft
	progress progress

	// mu guards the rest during captureAll.
	mu      sync.Mutex
	entries []manifest.Queue
	// accounts has an account, or nil, by the key of each queue that awaits reconciliation.
	accounts map[string]*capture.Account
	// tooSmall has the keys of the queues that min_messages leaves out.
	tooSmall map[string]bool
	// dropped describes each queue that has lost messages to a read.
	dropped []string
}

func (c *collector) captureAll(ctx context.Context, queues []discover.Queue) error {
	c.sources.locks.Expect(queues)
	pacer := c.sources.newPacer(ctx, queues)
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(max(pacer.width, c.sources.settings.QueuesAtOnce()*uploadsPerReader))
	for _, q := range queues {
		leave, err := pacer.enter(groupCtx, q)
		if err != nil {
			break
		}
		group.Go(func() error {
			task := capture.Task{
				Queue: q, Draft: c.draft,
				OnProgress: func(ctx context.Context, entry manifest.Queue) error { return c.progress.saveStream(ctx, q, entry) },
				FreeSlot:   leave,
				FreeVhost:  sync.OnceFunc(func() { c.sources.locks.Done(q) }),
			}
			defer task.FreeSlot()
			defer task.FreeVhost()
			if err := c.reuseOrCapture(groupCtx, task); err != nil {
				return fmt.Errorf("back up queue %q in vhost %q: %w", q.Name, q.Vhost, err)
			}
			return nil
		})
	}
	err := group.Wait()
	return cmp.Or(context.Cause(ctx), err)
}

func (c *collector) reuseOrCapture(ctx context.Context, task capture.Task) error {
	q := task.Queue
	record, reusable, err := c.progress.finishedQueue(ctx, c.draft, q)
	switch {
	case err != nil:
	case c.sources.settings.RequireQuiet: // Nothing shows that the queue has been quiet since an earlier run.
	case reusable && c.sources.bases.Renew(ctx, record.Queue, q.Events.Log()):
		q.Events.Log().Info("reusing the queue from the checkpoint", "messages", record.MessageCount)
		if record.QueueType == config.Quorum {
			record.Account = capture.ResumeAccount(q, c.sources.broker.Version, record.Account)
		}
		c.add(q, record)
		return nil
	case q.IsStream():
		task.Earlier, err = c.progress.resumeStream(ctx, c.draft, c.sources.bases, q, c.sources.settings.Backup)
	}
	if err != nil {
		return err
	}

	began := time.Now()
	record, err = c.sources.sourceOf(q).Capture(ctx, task)
	if record.ReadAt = nil; c.sources.settings.Journal.Enabled() {
		record.ReadAt = &manifest.Range{First: began.UnixMilli(), Last: time.Now().UnixMilli()}
	}
	tooSmall := errors.Is(err, capture.ErrTooFewMessages)
	c.mu.Lock()
	c.tooSmall[q.Key()] = tooSmall
	if i := slices.IndexFunc(record.Effects, func(effect reason.Reason) bool { return effect.Code == reason.MessagesDropped }); i >= 0 {
		c.dropped = append(c.dropped, manifest.AboutQueue(q.Vhost, q.Name, record.Effects[i].Text))
	}
	c.mu.Unlock()
	if tooSmall {
		return nil
	} else if err != nil {
		return err
	}
	c.add(q, record)
	return c.progress.saveQueue(ctx, q, record)
}

func (c *collector) add(q discover.Queue, record capture.Record) {
	capture.ReportFinished(q, record.Queue)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.entries, c.accounts[q.Key()] = append(c.entries, record.Queue), record.Account
}
