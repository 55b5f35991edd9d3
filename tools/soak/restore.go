package main

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// checkpointWindow is the most that a restore sends to a queue beyond its checkpoint.
const checkpointWindow = 2000

// restore gives the job one more run after a fault, which must resume it.
func (c *cycle) restore(ctx context.Context) error {
	m := c.last.manifest
	j := job{verb: "restore", flow: proxy.ToServer, queues: c.queues, settings: testbed.Settings{
		"mode": "restore", "backup_id": m.ID, "target": c.rig.brokerSettings(administrator, "/"), "storage": c.rig.storageSettings(c.last.folder),
		"restore": testbed.Settings{"checkpoint_state": "restore.db", "allow_partial": m.Status == partial},
	}}
	f := c.restoreFault
	c.restoreOutcome = complete
	if c.race != nil {
		return c.race.run(ctx, c.executor, j, c.last)
	}
	code, err := c.executor.execute(ctx, j, f)
	if err == nil && code != 0 && !f.harmless() {
		f, c.restoreOutcome = &fault{kind: noFault}, failed
		code, err = c.executor.execute(ctx, j, f)
	}
	if err == nil && code != 0 {
		err = fmt.Errorf("the restore %s exited with %d", f, code)
	}
	return err
}

// checkTarget empties the restored queues, which must hold what the source did and what the
// manifest claims.
func (c *cycle) checkTarget(ctx context.Context) error {
	for _, q := range c.queues {
		got, err := q.drain(ctx)
		if err != nil {
			return err
		}
		distinct, err := c.expectRestored(q).account(got)
		if claimed := c.last.manifest.entry(q.name).Count; err == nil && distinct != claimed {
			err = fmt.Errorf("it has %d distinct messages, and the manifest claims %d", distinct, claimed)
		}
		if err == nil {
			err = q.broker.WithChannel(q.vhost, q.declare) // The broker refuses if the type or an argument differs.
		}
		if err != nil {
			return fmt.Errorf("target queue %s: %w", q.name, err)
		}
		c.restored += distinct
	}
	return nil
}

// expectRestored allows no duplicate after any fault: the target's queues began empty,
// have no consumers, and get messages that all differ.
func (c *cycle) expectRestored(q *queue) expectation {
	a, e := c.applications[q], c.last.manifest.entry(q.name)
	want := expectation{published: a.next, sequence: c.order(q)}
	if e.Status == complete {
		// What was there before the backup and never reached the application was there throughout.
		want.required = without(upTo(q.depth)[q.held:], a.received)
	}
	if q.clients == publisherAndConsumer {
		// Some may have been on their way to the application when that lost its connection.
		want.mayLack = applicationPrefetch
	}
	return want
}
