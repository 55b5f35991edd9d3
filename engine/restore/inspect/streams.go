package inspect

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

// streamPortTimeout is how long a failed call to the stream port is repeated.
const streamPortTimeout = 6 * time.Second

// streamPort is the target's stream port. It is probed once, and only for a job that has a stream to fill.
type streamPort struct {
	target    Target
	openVhost *string
	// required is for a job that cannot go on without the port.
	required bool

	probe    sync.Once
	probeErr error
}

// anyClient is for questions that any vhost can answer.
func (p *streamPort) anyClient() *stream.Client {
	return p.target.StreamClient(*cmp.Or(p.openVhost, &p.target.Client.Vhost))
}

// check says why the port cannot be used, if it cannot.
func (p *streamPort) check(ctx context.Context) error {
	p.probe.Do(func() {
		probe := func() (struct{}, error) { return struct{}{}, p.anyClient().Probe(ctx) }
		_, err := probe()
		if p.required && stream.IsTransient(err) {
			_, err = retry(ctx, probe)
		}
		// With no vhost open to the user yet, a refusal is the most that the port can answer.
		if p.openVhost != nil || !amqp091.IsClosedVhost(err) {
			p.probeErr = err
		}
	})
	return p.probeErr
}

// retry repeats a call to the stream port after a transient failure.
func retry[T any](ctx context.Context, call func() (T, error)) (answer T, err error) {
	err = wait.Retry(ctx, streamPortTimeout, RecountInterval, stream.IsTransient, func() (err error) {
		answer, err = call()
		return err
	})
	return answer, err
}

// streamTrials adds to the facts what only the stream port can tell.
type streamTrials struct {
	port  *streamPort
	facts *plan.Target
}

// readSequences asks each stream that an earlier run may have begun how many entries it has from this job.
func (r streamTrials) readSequences(ctx context.Context, work *plan.Work) error {
	for _, q := range work.Queues {
		if depth := r.facts.Queues[q.Target].Depth; !q.MayHaveSequence || depth.Presence != plan.Present || depth.NotStream || r.port.check(ctx) != nil {
			continue
		}
		stored, err := retry(ctx, func() (int64, error) {
			return r.port.target.StreamClient(q.Target.Vhost).Sequence(ctx, q.Target.Name, q.PublisherName(work.Job.Attempt))
		})
		switch {
		case err == nil:
			update(r.facts, q, func(facts *plan.QueueFacts) { facts.Sequence = &stored })
		case !errors.Is(err, broker.ErrDenied): // tryPublishing reports a missing permission, if entries are left to send.
			return fmt.Errorf("query stream %s: %w", q.Target, err)
		}
	}
	return nil
}

// tryPublishing asks whether the stream port takes the entries that are to be sent as they are.
func (r streamTrials) tryPublishing(ctx context.Context, work *plan.Work) error {
	var largestTaken int64
	for _, q := range work.Queues {
		if !q.Pending() || !q.Start.ViaStreamProtocol {
			continue
		}
		if r.facts.StreamPortErr = r.port.check(ctx); r.facts.StreamPortErr != nil {
			return context.Cause(ctx)
		}
		facts, size := r.facts.Queues[q.Target], q.LargestMessage
		var err error
		if size > largestTaken {
			if facts.EntriesFit, err = r.tryEntrySize(ctx, size); facts.EntriesFit == plan.Yes {
				largestTaken = size
			}
		}
		if err == nil && q.Before.Presence == plan.Present && work.Vhosts[q.Target.Vhost].Permission == nil {
			facts.MayPublishToStream, err = r.tryStreamPublisher(ctx, q)
		}
		if err != nil {
			return err
		}
		r.facts.Queues[q.Target] = facts
	}
	return nil
}

func (r streamTrials) tryEntrySize(ctx context.Context, size int64) (plan.Answer, error) {
	takes, err := retry(ctx, func() (bool, error) { return r.port.anyClient().Takes(ctx, size) })
	if amqp091.IsClosedVhost(err) {
		return plan.Unknown, nil
	}
	return answer(takes), err
}

// tryStreamPublisher opens a publisher that sends nothing, which leaves no trace.
func (r streamTrials) tryStreamPublisher(ctx context.Context, q *plan.Queue) (plan.Answer, error) {
	publisher, err := retry(ctx, func() (*stream.Publisher, error) {
		return r.port.target.StreamClient(q.Target.Vhost).NewPublisher(ctx, q.Target.Name, plan.TrialName, 0)
	})
	if errors.Is(err, stream.ErrBlocked) {
		return plan.Unknown, nil
	}
	if err == nil {
		publisher.Close()
	}
	allowed, err := trial.Permitted(err)
	return answer(allowed), err
}

func answer(yes bool) plan.Answer {
	if yes {
		return plan.Yes
	}
	return plan.No
}
