package inspect

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/restore/internal/ownname"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/restore/trial"
)

// streamPortTimeout is how long a failed call to the stream port is repeated.
const streamPortTimeout = 6 * time.Second

// streamPort is the target's. It is probed once, and only for a job that has a stream to fill.
type streamPort struct {
	target    Target
	openVhost *string
	// persistent is for a job that cannot go on without the port.
	persistent bool

	probe    sync.Once
	probeErr error
}

// anyClient is for questions that any vhost can answer.
func (p *streamPort) anyClient() *stream.Client {
	if p.openVhost == nil {
		return p.target.StreamClient(p.target.Endpoint.Vhost)
	}
	return p.target.StreamClient(*p.openVhost)
}

// fault says why the port cannot be used, if it cannot.
func (p *streamPort) fault(ctx context.Context) error {
	p.probe.Do(func() {
		probe := func() (struct{}, error) { return struct{}{}, p.anyClient().Probe(ctx) }
		_, err := probe()
		if p.persistent && stream.IsTransient(err) {
			_, err = retry(ctx, probe)
		}
		// With no vhost open to us yet, a refusal is the most that the port can answer.
		if p.openVhost != nil || !amqp091.IsClosedVhost(err) {
			p.probeErr = err
		}
	})
	return p.probeErr
}

// retry repeats a call to the stream port whose failure may pass.
func retry[T any](ctx context.Context, call func() (T, error)) (T, error) {
	for deadline := time.Now().Add(streamPortTimeout); ; {
		answer, err := call()
		if !stream.IsTransient(err) || time.Now().After(deadline) {
			return answer, err
		}
		if err := wait.For(ctx, RecountInterval); err != nil {
			return answer, err
		}
	}
}

// readSequences asks each stream that an earlier run may have begun how many entries it has from this job.
func (r *reading) readSequences(ctx context.Context, work *plan.Work) error {
	port := r.counter.port
	for _, q := range work.Queues {
		if depth := r.facts.Queues[q.Target].Depth; !q.MayBeNumbered || depth.Presence != plan.Present || depth.NotStream || port.fault(ctx) != nil {
			continue
		}
		stored, err := retry(ctx, func() (int64, error) {
			return port.target.StreamClient(q.Target.Vhost).Sequence(ctx, q.Target.Name, ownname.Publisher(work.Job.Attempt, q.Key()))
		})
		switch {
		case err == nil:
			r.learn(q, func(facts *plan.QueueFacts) { facts.Sequence = &stored })
		case !errors.Is(err, broker.ErrDenied): // The check of rights says so, if they are still needed.
			return fmt.Errorf("look at stream %s: %w", q.Target, err)
		}
	}
	return nil
}

// tryStreams asks whether the stream port takes the entries that are to be sent as they are.
func (r *reading) tryStreams(ctx context.Context, work *plan.Work) error {
	var largestTaken int64
	for _, q := range work.Queues {
		if !q.Pending() || !q.Start.ViaStreamProtocol {
			continue
		}
		if r.facts.StreamPortFault = r.counter.port.fault(ctx); r.facts.StreamPortFault != nil {
			return context.Cause(ctx)
		}
		facts, size := r.facts.Queues[q.Target], q.LargestMessage()
		var err error
		if size > largestTaken {
			if facts.EntriesFit, err = r.tryEntrySize(ctx, size); facts.EntriesFit == plan.Yes {
				largestTaken = size
			}
		}
		if err == nil && q.Before.Presence == plan.Present && !route.ShowsPermission(work.Vhosts[q.Target.Vhost].Topology, r.facts.User, q.Target.Vhost) {
			facts.MayPublishToStream, err = r.tryStreamPublisher(ctx, q)
		}
		if err != nil {
			return err
		}
		r.facts.Queues[q.Target] = facts
	}
	return nil
}

func (r *reading) tryEntrySize(ctx context.Context, size int64) (plan.Answer, error) {
	takes, err := retry(ctx, func() (bool, error) { return r.counter.port.anyClient().Takes(ctx, size) })
	if amqp091.IsClosedVhost(err) {
		return plan.Unknown, nil
	}
	return answer(takes), err
}

// tryStreamPublisher opens a publisher that sends nothing, which leaves no trace.
func (r *reading) tryStreamPublisher(ctx context.Context, q *plan.Queue) (plan.Answer, error) {
	publisher, err := retry(ctx, func() (*stream.Publisher, error) {
		return r.counter.port.target.StreamClient(q.Target.Vhost).NewPublisher(ctx, q.Target.Name, ownname.Trial, 0)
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
