package main

import (
	"context"
	"fmt"
	"math"
	"slices"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// backUp gives the job one more run after a fault, as an operator would: under the same id to
// resume it, or under a new one if it finished as partial.
func (c *cycle) backUp(ctx context.Context) error {
	defer func() {
		for _, a := range c.applications {
			a.stop()
		}
	}()
	// A consumer on the node that is killed would not hold its messages throughout.
	survivor := c.rig.cluster.Nodes[(c.first.fault.node+1)%len(c.rig.cluster.Nodes)].Broker
	for _, q := range c.queues {
		a, err := startApplication(ctx, q, survivor)
		if c.applications[q] = a; err != nil {
			return err
		}
	}
	c.last = c.first
	if err := c.first.run(ctx, c.executor); err != nil || c.first.manifest.outcome() == complete || !c.first.disturbed() {
		return err
	}
	second := *c.first
	second.fault, second.management, second.manifest = &fault{kind: noFault}, managementFault{}, nil
	if c.first.manifest != nil {
		second.id = "second"
	}
	c.last = &second
	return second.run(ctx, c.executor)
}

// order returns the sequences within which the backup had to leave q in order. A quorum queue
// rotates when a read of it is cut short, and live traffic has no one order.
func (c *cycle) order(q *queue) func(n int) int {
	if q.clients == publisherAndConsumer || q.queueType == testbed.Quorum && c.first.fault.abrupt() {
		return nil
	}
	return q.sequence
}

// checkSource empties the source, which must have kept all that the applications did not take.
func (c *cycle) checkSource(ctx context.Context) error {
	for _, q := range c.queues {
		got, err := q.drain(ctx)
		if err != nil {
			return err
		}
		a := c.applications[q]
		want := expectation{required: a.confirmed, published: a.next, sequence: c.order(q)}
		if q.clients == publisherAndConsumer {
			want.duplicates = c.redeliveries()
		}
		if _, err := want.account(slices.Concat(a.received, got)); err != nil {
			return fmt.Errorf("source queue %s: %w", q.name, err)
		}
	}
	return nil
}

// redeliveries is how many messages the application may see twice: those whose acknowledgement
// its own disconnection lost, or any number if a node died with acknowledgements unwritten.
func (c *cycle) redeliveries() int {
	if c.first.fault.struck && c.first.fault.kind == killNode {
		return math.MaxInt
	}
	return applicationPrefetch
}
