package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const (
	journaledSize = 1 << 10
	// companionBytes holds some minutes of the steady traffic, so only a burst overflows it.
	companionBytes = 12 << 20
	// stallLength outlasts both the job's patience with storage and its claim on the backup.
	stallLength = 40 * time.Second
	// changeLength is how long a node stays down, or a new binding lasts.
	changeLength = 10 * time.Second

	// The job connects to the cluster's first node.
	jobNode, otherNode = 0, 1
)

// A journalFault does its damage and mends it.
type journalFault struct {
	name   string
	strike func(*journalRound, context.Context) error
	// codes are the gaps that the fault explains.
	codes []string
	// loses means that the journal cannot have every message that is confirmed meanwhile.
	loses bool
}

// A struckFault has the span from the fault's start until the job had recovered.
type struckFault struct {
	journalFault
	span
}

var journalFaults = []journalFault{
	{name: "killed job", strike: (*journalRound).killJob},
	{name: "stalled storage", strike: (*journalRound).stallStorage},
	{name: "lost own node", strike: loseNode(jobNode), codes: []string{"uncounted"}},
	{name: "lost other node", strike: loseNode(otherNode), codes: []string{"uncounted"}},
	{name: "overflow", strike: (*journalRound).overflow, codes: []string{"overflow"}, loses: true},
	{name: "changed bindings", strike: (*journalRound).changeBindings, codes: []string{"unbound"}, loses: true},
	{name: "default exchange", strike: (*journalRound).useDefaultExchange, codes: []string{"default_exchange"}, loses: true},
}

// drawJournalFaults returns the faults whose names match, in a random order.
func drawJournalFaults(random *rand.Rand, pattern *regexp.Regexp) ([]journalFault, error) {
	faults := slices.DeleteFunc(slices.Clone(journalFaults), func(f journalFault) bool { return !pattern.MatchString(f.name) })
	if len(faults) == 0 {
		return nil, fmt.Errorf("no fault of the journal matches %s. tools/README.md has their names", pattern)
	}
	random.Shuffle(len(faults), func(i, j int) { faults[i], faults[j] = faults[j], faults[i] })
	return faults, nil
}

func (r *journalRound) killJob(ctx context.Context) error {
	r.job.kill()
	return r.job.start(ctx)
}

func (r *journalRound) stallStorage(ctx context.Context) error {
	r.rig.links[storageLink].Stall()
	defer r.rig.healLinks()
	return pause(ctx, stallLength)
}

func loseNode(index int) func(*journalRound, context.Context) error {
	return func(r *journalRound, ctx context.Context) error {
		r.rig.cluster.Nodes[index].Kill()
		if err := pause(ctx, changeLength); err != nil {
			return err
		}
		return r.rig.cluster.Start(ctx)
	}
}

func (r *journalRound) overflow(ctx context.Context) error {
	if err := r.job.stop(); err != nil {
		return err
	}
	const burst = companionBytes / journaledSize * 11 / 10
	if err := r.eachFeed(func(f *feed) error { return f.burst(ctx, feedExchange, f.queue.name, burst) }); err != nil {
		return err
	}
	return r.job.start(ctx)
}

// changeBindings publishes through a new binding from its first moment until the job must have seen it.
func (r *journalRound) changeBindings(ctx context.Context) error {
	return r.eachFeed(func(f *feed) error {
		q, key := f.queue, f.queue.name+".new"
		return q.broker.WithChannel(q.vhost, func(ch *amqp.Channel) error {
			err := ch.QueueBind(q.name, key, feedExchange, false, nil)
			for began, publisher := time.Now(), f.newPublisher(); err == nil && time.Since(began) < changeLength; time.Sleep(feedPause) {
				err = f.publish(ctx, ch, publisher, feedExchange, key, 1)
			}
			if err != nil {
				return err
			}
			return ch.QueueUnbind(q.name, key, feedExchange, nil)
		})
	})
}

// useDefaultExchange sends few messages, which are the hardest to notice among the others.
func (r *journalRound) useDefaultExchange(ctx context.Context) error {
	count := 1 + r.random.IntN(3)
	return r.eachFeed(func(f *feed) error { return f.burst(ctx, "", f.queue.name, count) })
}
