// Package publish sends the messages of planned queues to the target, and keeps
// the checkpoint close behind the broker's confirms.
//
// Each worker takes one queue after another. A sender moves a queue's messages
// into a sink, which is the only part that knows a protocol.
package publish

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/report"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
)

const defaultStallTimeout = 5 * time.Minute

// Checkpoint stores the progress of queues. It is safe for concurrent use.
type Checkpoint interface {
	SaveQueue(ctx context.Context, key string, progress plan.QueueProgress) error
}

// Job is what [Run] needs beside the queues.
type Job struct {
	Client       *amqp091.Client
	StreamClient func(vhost string) *stream.Client
	Source       records.Source
	Settings     plan.Settings
	Work         *plan.Work
	// Attempt is as in [plan.JobProgress].
	Attempt    string
	Checkpoint Checkpoint
	// CheckClaim fails if another restore may have taken over the vhost's queues.
	CheckClaim   func(vhost string) error
	Observer     event.Observer
	StallTimeout time.Duration
}

// Result is what publishing did to one queue.
type Result struct {
	Progress plan.QueueProgress
	Delivery report.Delivery
	// SourceOffsets is set for a stream that this run sent from its first entry.
	SourceOffsets *offsets.Source
	Notes         []string
	Error         string
}

func (r *Result) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// task is a queue whose first segment is already being fetched.
type task struct {
	queue  *plan.Queue
	feed   *records.Feed
	result *Result
}

// Run sends every message that is not yet confirmed. It returns a result for each
// queue, also beside an error. A failure stops the other queues as cleanly as an interrupt does.
func Run(ctx context.Context, job Job, queues []*plan.Queue) ([]Result, error) {
	results := make([]Result, len(queues))
	var pending []task
	for i, q := range queues {
		if results[i].Progress = q.Start; q.Messages > 0 && !q.Start.Done {
			pending = append(pending, task{queue: q, result: &results[i]})
		}
	}
	alarms := &alarmPoller{client: job.Client}
	defer alarms.requests.Wait()
	workers := newWorkers(job, alarms, min(job.Settings.MaxConcurrentQueues, job.Work.Connections, len(pending)))

	group, stop := errgroup.WithContext(ctx)
	tasks := make(chan task, max(0, len(workers)-1))
	for _, w := range workers {
		group.Go(func() error { return w.run(stop, tasks) })
	}
	for _, next := range pending {
		next.feed = job.Source.NewFeed(stop, next.queue, next.queue.Start.Confirmed)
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

func newWorkers(job Job, alarms *alarmPoller, count int) []*worker {
	log, limit := job.Observer.Log(), newRateLimit(job.Settings.Restore)
	vhosts := map[string]*route.Vhost{}
	for name, vhost := range job.Work.Vhosts {
		vhosts[name] = route.NewVhost(name, job.Client.Username, vhost.Topology)
	}
	workers := make([]*worker, count)
	for i := range workers {
		workers[i] = &worker{
			queueSinks:  queueSinks{client: job.Client, source: job.Source, vhosts: vhosts, mode: job.Settings.PublishMode, mapping: job.Work.Mapping, log: log},
			streamSinks: streamSinks{client: job.StreamClient, attempt: job.Attempt, restartWith: job.Settings.RestartWith, log: log},
			watchdog:    watchdog{alarms: alarms, stallTimeout: cmp.Or(job.StallTimeout, defaultStallTimeout)},
			limit:       limit, checkpoint: job.Checkpoint, checkClaim: job.CheckClaim, observer: job.Observer, mayOverlap: job.Work.ChannelsToSpare,
		}
	}
	return workers
}
