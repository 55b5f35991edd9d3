// Package publish sends the messages of planned queues to the target, and keeps
// the checkpoint close behind the broker's confirms.
//
// Each worker takes one queue after another. A sender moves a queue's messages
// into a sink, which is the only part that knows a protocol.
package publish

import (
	"cmp"
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/message"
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
	// close ends the feed.
	close func()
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

	journals := &companions{client: job.Client.Management, bySuffix: map[string]map[string][]string{}}

	group, stop := errgroup.WithContext(ctx)
	pacer := newPacer(job)
	workers := min(pacer.width, len(pending))
	tasks := make(chan task, max(0, workers-1))
	for range workers {
		w := &worker{job: job, pacer: pacer, alarms: alarms, limit: limit, queueSinks: queueSinks{job: job, vhosts: vhosts, companions: journals}}
		group.Go(func() error { return w.run(stop, tasks) })
	}
	for _, q := range pending {
		leave, err := pacer.fetching.Enter(stop, q.Bytes)
		if err != nil {
			break
		}
		feed := job.Source.NewFeed(stop, q.Queue, q.Start.Confirmed)
		next := task{queue: q, feed: feed, close: func() { feed.Close(); leave() }}
		select {
		case tasks <- next:
			continue
		case <-stop.Done():
			next.close()
		}
		break
	}
	close(tasks)
	err := group.Wait()
	for unstarted := range tasks {
		unstarted.close()
	}
	return results, cmp.Or(err, context.Cause(ctx))
}

// sink takes one queue's messages to the target, in order, over one protocol. It
// is opened at the message after the last one confirmed, and counts from there.
// It records in the queue's [Result] what it sent and changed.
//
// Confirmed and Blocked may be called from any goroutine. A call whose context
// ends returns at once, even if the broker has stopped reading.
type sink interface {
	// Publish may buffer the message, but not keep its slices.
	Publish(ctx context.Context, m *message.Message) error
	Flush(ctx context.Context) error
	// Confirmed is how many messages, from the first on, the target has stored.
	Confirmed() int64
	// Wait returns when n messages are confirmed, or never will be.
	Wait(ctx context.Context, n int64) error
	// Blocked reports whether the broker has said that an alarm blocks publishers.
	Blocked() bool
	// Limits returns the most messages that may be sent beyond the checkpoint,
	// and how many times produce_batch_size suits the protocol.
	Limits() (window, batchFactor int64)
	// Close removes what the sink made, also when ctx has ended. An error keeps
	// the queue from counting as done.
	Close(ctx context.Context) error
}

// shortestRenewal keeps a queue that expires at once from costing the broker much.
const shortestRenewal = 100 * time.Millisecond

// RenewLeases keeps queues that have "expires" from being deleted, until stop is
// called. Publishing does not count as use, so they would expire during a long restore.
func RenewLeases(ctx context.Context, client *amqp091.Client, queues []*plan.Queue) (stop func()) {
	leased, interval := map[string][]string{}, time.Minute
	for _, q := range queues {
		if millis, set := q.Rules.Bound("expires"); set && q.Messages > 0 && !q.VerifiedEarlier {
			leased[q.Target.Vhost] = append(leased[q.Target.Vhost], q.Target.Name)
			interval = min(interval, max(shortestRenewal, time.Duration(millis/3)*time.Millisecond))
		}
	}
	ctx, cancel := context.WithCancel(ctx)
	var renewing sync.WaitGroup
	for vhost, names := range leased {
		renewing.Go(func() { renew(ctx, client.NewPool(), vhost, names, interval) })
	}
	return func() { cancel(); renewing.Wait() }
}

func renew(ctx context.Context, pool *amqp091.Pool, vhost string, queues []string, interval time.Duration) {
	defer pool.Close()
	for next := time.Now(); wait.For(ctx, time.Until(next)) == nil; {
		next = time.Now().Add(interval)
		for _, queue := range queues {
			// If a queue expires all the same, publishing to it fails.
			_ = pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
				_, err := conn.Inspect(ctx, queue)
				return err
			})
		}
	}
}
