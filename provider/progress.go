package provider

import (
	"context"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/hashicorp/terraform-plugin-log/tflog"

	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

const progressInterval = 2 * time.Second

// watch says how a job is followed.
type watch struct {
	// stall is how long the job may make no progress.
	stall duration
	// show receives each line of progress, where Terraform has a place for it.
	show func(line string)
}

// runJob is [call] for a backup or a restore: it reports progress, and stops a
// job that makes none.
func runJob[Request, Result any](
	ctx context.Context, c *client, op remote.Call[Request, Result], req Request, w watch,
) (Result, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	watchdog := time.AfterFunc(time.Duration(w.stall), func() {
		cancel(fmt.Errorf("no progress for %v (timeouts.no_progress); look for a broker alarm or stalled storage", w.stall))
	})
	defer watchdog.Stop()

	var (
		done      progress
		reporting sync.WaitGroup
	)
	reporting.Go(func() { done.report(ctx, w.show) })
	defer reporting.Wait()
	defer cancel(nil)
	defer context.AfterFunc(ctx, func() {
		tflog.Info(ctx, "stopping the job; held messages are returned, and progress is recorded")
	})()

	return observe(ctx, c, op, req, event.Observer{
		Logger: slog.New(&logBridge{ctx: ctx}),
		OnEvent: func(e event.Event) {
			watchdog.Reset(time.Duration(w.stall))
			done.add(e)
		},
	})
}

// progress sums a job's events.
type progress struct {
	mu                          sync.Mutex
	messages, started, finished int64
}

func (p *progress) add(e event.Event) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch e.Kind {
	case event.QueueStarted:
		p.started++
	case event.QueueFinished:
		p.finished++
	case event.Read, event.Confirmed:
		p.messages += e.Messages
	default:
	}
}

func (p *progress) line() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return fmt.Sprintf("messages: %s; queues finished: %d, under way: %d",
		humanize.Comma(p.messages), p.finished, max(p.started-p.finished, 0))
}

// report gives a line at each interval, and a last one when ctx ends.
func (p *progress) report(ctx context.Context, show func(string)) {
	ticker := time.NewTicker(progressInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		select {
		case <-ticker.C:
		case <-ctx.Done():
		}
		line := p.line()
		tflog.Info(ctx, "progress: "+line)
		if show != nil {
			show(line)
		}
	}
}
