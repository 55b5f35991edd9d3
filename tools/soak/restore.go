package main

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// duplicateBound is the most that a queue may get twice when a restore is cut off and resumed.
const duplicateBound = 2000

// restore gives the job one more run after a fault, which must resume it.
func (c *cycle) restore(ctx context.Context) error {
	j := job{verb: "restore", flow: proxy.ToServer, settings: testbed.Settings{
		"mode": "restore", "backup_id": c.manifest.ID, "target": c.brokerSettings(), "storage": c.storageSettings(c.vhost),
		"restore": testbed.Settings{"checkpoint_state": "restore.db"},
	}}
	f := c.restoreFault
	code, err := c.execute(ctx, j, f)
	if err == nil && code != 0 && !f.harmless() {
		f = &fault{kind: noFault}
		code, err = c.execute(ctx, j, f)
	}
	if err == nil && code != 0 {
		err = fmt.Errorf("the restore %s exited with %d", f, code)
	}
	return err
}

// checkTarget empties the restored queues, which must hold what the source did and what the
// manifest claims.
func (c *cycle) checkTarget(ctx context.Context) error {
	for _, q := range c.queues() {
		got, err := q.drain(ctx)
		if err != nil {
			return err
		}
		distinct, err := c.expectRestored(q).account(got)
		if claimed := c.manifest.count(q.name); err == nil && distinct != claimed {
			err = fmt.Errorf("it has %d distinct messages, and the manifest claims %d", distinct, claimed)
		}
		if err != nil {
			return fmt.Errorf("target queue %s: %w", q.name, err)
		}
		c.restored += distinct
		c.duplicates += len(got) - distinct
	}
	return nil
}

func (c *cycle) expectRestored(q *queue) expectation {
	want := expectation{required: upTo(q.depth), published: q.depth, ordered: c.keepsOrder(q)}
	if c.restoreFault.abrupt() && q.queueType != testbed.Stream {
		want.duplicates = duplicateBound
	}
	if q == c.live {
		// What was there before the backup and never reached the application was there throughout,
		// unless it was on its way to the application when that lost its connection.
		want.required, want.published = without(want.required, c.application.received), c.application.next
		want.mayLack = applicationPrefetch
	}
	return want
}
