package journal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// definitionsInterval is how often the definitions are read. It keeps an estate
	// whose queues come and go from filling the backup with them.
	definitionsInterval = 10 * time.Second
	// definitionsRest spares a broker whose export is slow: unless a journaled
	// queue has changed, the next one waits this many times as long as the last took.
	definitionsRest = 20
	// longestDefinitionsRest keeps one stalled export from putting off the next for long.
	longestDefinitionsRest = 5 * time.Minute
	// lastDefinitionsTimeout keeps a broker that does not answer from holding up a stop.
	lastDefinitionsTimeout = 5 * time.Second
)

// roster keeps the list of journaled queues, and their companions, in step with the broker.
type roster struct {
	config   Config
	appender *appender
	byKey    map[string]*queue
	// lookedAt is when a job last had every vhost's queues listed, or 0.
	lookedAt int64
	// redefined is sent when the stored definitions lack a queue or a binding.
	redefined wait.Signal
}

func newRoster(c Config, a *appender) (*roster, error) {
	r := &roster{config: c, appender: a, byKey: map[string]*queue{}, redefined: wait.NewSignal()}
	if c.Earlier == nil {
		return r, nil
	}
	for _, entry := range c.Earlier.Queues {
		q, err := resumeQueue(entry)
		if err != nil {
			return nil, err
		}
		r.add(q, c.Observer.Queue(entry.Vhost, entry.Name, entry.QueueType))
		a.clock.advance(q.state.SavedAt)
		r.lookedAt = max(r.lookedAt, entry.Covered.Last)
	}
	return r, nil
}

func (r *roster) add(q *queue, events event.Queue) {
	r.appender.queues = append(r.appender.queues, q)
	q.number, q.events = uint32(len(r.appender.queues)), events
	r.byKey[manifest.QueueKey(q.entry.Vhost, q.entry.Name)] = q
}

// begin refuses a new journal that could not do what it was asked. A journal that has run
// before goes on with what it can, because its companions are filling up.
func (r *roster) begin(ctx context.Context) error {
	isNew := r.config.Earlier == nil
	if isNew {
		if err := r.config.Keeper.Check(ctx); err != nil {
			return err
		}
	}
	asked := r.appender.clock.now()
	found, err := r.config.Keeper.Sync(ctx)
	if err != nil && (isNew || len(found) == 0) {
		return err
	}
	r.apply(found, asked, err == nil)
	for _, q := range r.appender.queues {
		q.state.Opening = q.state.Opening || isNew
	}
	r.watchAMQP10(ctx, found)
	r.redefined = wait.NewSignal() // The run has just stored the definitions.
	return nil
}

// keep reads every queue's companion, and those of the queues that appear, until ctx ends or the job cannot go on.
func (r *roster) keep(ctx context.Context, reading *readers, measures *measurer) error {
	ctx, fail := context.WithCancelCause(ctx)
	var group sync.WaitGroup
	defer group.Wait()
	group.Go(func() { r.saveDefinitions(ctx) })

	started, measured, failing := 0, map[string]bool{}, false
	for {
		for _, q := range r.appender.queues[started:] {
			group.Go(func() { reading.read(ctx, q) })
			if vhost := q.entry.Vhost; !measured[vhost] {
				measured[vhost] = true
				group.Go(func() { measures.run(ctx, vhost) })
			}
			started++
		}
		if err := wait.For(ctx, r.config.Pace.BindEvery); err != nil {
			fail(err)
			return err
		}
		asked := r.appender.clock.now()
		found, err := r.config.Keeper.Sync(ctx)
		if errors.Is(err, management.ErrTokenExpired) {
			fail(err)
			return err
		}
		if err != nil && !failing && ctx.Err() == nil {
			r.config.Observer.Log().Warn("could not compare the companions with their queues; trying again", "cause", err)
		}
		failing = err != nil
		if r.apply(found, asked, !failing); !failing {
			r.watchAMQP10(ctx, found)
		}
	}
}

// watchAMQP10 moves a queue to AMQP 1.0 at the first sign that it is fed that way, and
// records a gap while such a publisher passes the queue's bindings by.
func (r *roster) watchAMQP10(ctx context.Context, found []companion.State) {
	for _, state := range found {
		if !state.Journaled() {
			continue
		}
		q, declared := r.byKey[manifest.QueueKey(state.Queue.Vhost, state.Queue.Name)], discover.Queue{Queue: state.Queue}
		if cause := r.config.Protocols.Bypass(ctx, declared); ctx.Err() == nil {
			r.appender.locked(func() {
				q.followLink(cause, q.state.Counters.Until-discover.BypassLifetime.Milliseconds(), r.appender.clock.now())
			})
		}
		if !q.fedOverAMQP10 && r.config.Protocols.WantsAMQP10(ctx, declared) {
			r.appender.locked(func() { q.fedOverAMQP10, q.state.AMQP10 = true, true })
		}
	}
}

// apply takes the companions' states. If they are whole, a queue that they lack is gone.
func (r *roster) apply(found []companion.State, asked int64, whole bool) {
	a := r.appender
	a.mu.Lock()
	defer a.mu.Unlock()
	now, listed := a.clock.now(), make(map[*queue]bool, len(found))
	for _, state := range found {
		declared := state.Queue
		q := r.byKey[manifest.QueueKey(declared.Vhost, declared.Name)]
		if q == nil || state.Rebound {
			r.redefined.Send()
		}
		if q == nil {
			q = newQueue(state, r.lookedAt, now)
			r.add(q, r.config.Observer.Queue(declared.Vhost, declared.Name, declared.Type))
		}
		q.follow(state, now)
		listed[q] = true
		for _, warning := range state.Warnings {
			r.config.Warnings.Add(warning)
		}
		for _, why := range []string{state.Refusal.Text, state.Bypass.Text} {
			if why != "" {
				r.config.Warnings.Add("queue " + manifest.AboutQueue(declared.Vhost, declared.Name, why))
			}
		}
		if state.Journaled() {
			asked = min(asked, millis(state.CheckedAt)) // A slow vhost is not listed each time.
		}
	}
	if !whole {
		return
	}
	r.lookedAt = asked
	for _, q := range a.queues {
		if !listed[q] {
			q.entry.Deleted, q.companion = true, ""
		}
		q.entry.Remains = q.entry.Deleted && (q.entry.Remains || r.config.Keeper.Listed(q.entry.Vhost, q.entry.Name))
	}
}

// saveDefinitions keeps the stored definitions as new as the messages. The
// broker announces no change of a policy, a user or another queue, so it polls.
func (r *roster) saveDefinitions(ctx context.Context) {
	for rest, failing := definitionsInterval, false; ; {
		var awaited bool
		select {
		case <-ctx.Done():
			return
		case <-r.redefined:
			awaited = true
		case <-time.After(rest):
		}
		began := time.Now()
		err := r.config.SaveDefinitions(ctx)
		if err != nil && awaited {
			r.redefined.Send()
		}
		if err != nil && !failing && ctx.Err() == nil {
			r.config.Observer.Log().Warn("could not bring the stored definitions up to date; trying again", "cause", err)
		}
		failing, rest = err != nil, min(definitionsRest*time.Since(began), longestDefinitionsRest)-definitionsInterval
		if wait.For(ctx, definitionsInterval) != nil {
			return
		}
	}
}

// saveLastDefinitions stores those that were still waiting for their turn when keep ended.
func (r *roster) saveLastDefinitions(ctx context.Context) {
	select {
	case <-r.redefined:
	default:
		return
	}
	ctx, cancel := context.WithTimeout(ctx, lastDefinitionsTimeout)
	defer cancel()
	if err := r.config.SaveDefinitions(ctx); err != nil {
		r.config.Warnings.Add(fmt.Sprintf("the definitions may lack a queue or binding that was declared just before the job stopped: %v. "+
			"The job stores them when it is started again", err))
	}
}
