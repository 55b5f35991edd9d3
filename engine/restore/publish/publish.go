// Package publish sends the messages of planned queues to the target, and keeps
// the checkpoint close behind the broker's confirms.
//
// Each worker takes one queue after another. A sender moves a queue's messages
// into a sink, which is the only part that knows a protocol.
package publish

import (
	"cmp"
	"context"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

// Job is what [Run] needs beside the queues.
type Job struct {
	Client       *amqp091.Client
	StreamClient func(vhost string) *stream.Client
	Source       records.Source
	Settings     plan.Settings
	Work         *plan.Work
	Checkpoint   *progress.Checkpoint
	// CheckClaim fails if another restore may have taken over the vhost's queues.
	CheckClaim   func(vhost string) error
	Observer     event.Observer
	StallTimeout time.Duration
}

// Result is what publishing did to one queue. Its Found is left for verification.
type Result struct {
	plan.Tally

	Report *report.Queue
	// SourceOffsets is set for a stream that this run sent from its first entry.
	SourceOffsets *offsets.Source
}

// task is a queue whose first segment is already being fetched.
type task struct {
	queue *Result
	feed  *records.Feed
}

// Run sends every message that is not yet confirmed, and records that in lines, which has
// the order of queues. A failure stops the other queues as cleanly as an interrupt does.
func Run(ctx context.Context, job Job, queues []*plan.Queue, lines []report.Queue) ([]*Result, error) {
	results := make([]*Result, len(queues))
	for i, q := range queues {
		results[i] = &Result{Tally: plan.Tally{Queue: q, Progress: q.Start}, Report: &lines[i]}
	}
	pending := plan.Filter(results, func(q *Result) bool { return q.Messages > 0 && !q.Start.Done })
	vhosts := map[string]*route.Vhost{}
	for name, planned := range job.Work.Vhosts {
		vhosts[name] = route.NewVhost(name, job.Client.Username, planned)
	}
	alarms, limit := &alarmPoller{client: job.Client}, newRateLimit(job.Settings.Restore)
	defer alarms.requests.Wait()

	group, stop := errgroup.WithContext(ctx)
	workers := min(job.Settings.MaxConcurrentQueues, job.Work.Connections, len(pending))
	tasks := make(chan task, max(0, workers-1))
	for range workers {
		w := &worker{job: job, alarms: alarms, limit: limit, queueSinks: queueSinks{job: job, vhosts: vhosts}}
		group.Go(func() error { return w.run(stop, tasks) })
	}
	for _, q := range pending {
		next := task{q, job.Source.NewFeed(stop, q.Queue, q.Start.Confirmed)}
		select {
		case tasks <- next:
			continue
		case <-stop.Done():
			next.feed.Close()
		}
		break
	}
	close(tasks)
	err := group.Wait()
	for unstarted := range tasks {
		unstarted.feed.Close()
	}
	return results, cmp.Or(err, context.Cause(ctx))
}
