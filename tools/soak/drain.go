package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

// drainEvery is how many cycles there are to each one with a drain. After a kill, a drain waits half a minute for its claim.
const drainEvery = 5

// A drain moves a vhost's queues into a backup under one fault, resumes, and restores them.
type drain struct {
	backup            *backup
	outcome           outcome
	moved, duplicates int
}

func drawDrain(r *rig, random *rand.Rand, number int) *drain {
	vhost := fmt.Sprint("drain-", number)
	b := &backup{vhost: vhost, folder: vhost, id: "moved", tuning: drawTuning(random), fault: drawFault(random, backupFaults)}
	b.tuning["drain"], b.tuning["prefetch_count"] = []string{"*"}, 50+random.IntN(500)
	if b.fault.link == streamLink {
		b.fault.link = amqpLink
	}
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		b.queues = append(b.queues, &queue{
			broker: r.broker(), vhost: vhost, name: queueType, queueType: queueType,
			depth: 1000 + random.IntN(3000), size: 16 + random.IntN(1000), salt: random.Uint64(),
		})
	}
	return &drain{backup: b}
}

func (d *drain) run(ctx context.Context, x *executor) error {
	b := d.backup
	if err := x.rig.createVHost(ctx, b.vhost); err != nil {
		return err
	}
	for _, q := range b.queues {
		if err := q.create(ctx); err != nil {
			return err
		}
	}
	for _, step := range []func(context.Context, *executor) error{d.move, d.restore} {
		if err := step(ctx, x); err != nil {
			return fmt.Errorf("the drain %s: %w", b.fault, err)
		}
	}
	return x.rig.broker().Call(ctx, http.MethodDelete, testbed.Path("vhosts", b.vhost), nil, nil)
}

// move gives the job one more run after a fault. In between, no message may be missing from both the queue and the backup.
func (d *drain) move(ctx context.Context, x *executor) error {
	b := d.backup
	j := job{verb: "backup", flow: proxy.ToClient, queues: b.queues, settings: b.settings(x.rig)}
	d.outcome = complete
	code, err := x.execute(ctx, j, b.fault)
	if err == nil && code != 0 && !b.fault.harmless() {
		if d.outcome, err = failed, d.checkNothingLost(ctx, x); err == nil {
			code, err = x.execute(ctx, j, &fault{kind: noFault})
		}
	}
	if err == nil && code != 0 {
		err = fmt.Errorf("it exited with %d", code)
	}
	if err != nil {
		return err
	}
	return d.checkNothingLost(ctx, x)
}

func (d *drain) checkNothingLost(ctx context.Context, x *executor) error {
	b := d.backup
	if err := b.readManifest(ctx, x.rig); err != nil {
		return err
	}
	for _, q := range b.queues {
		lacking := q.depth
		if b.manifest != nil {
			lacking -= b.manifest.entry(q.name).Count
		}
		if err := q.settle(ctx, lacking, 0); err != nil {
			return err
		}
	}
	if b.manifest == nil {
		return nil
	}
	_, err := x.output(ctx, b.settings(x.rig), "validate", "--deep")
	return err
}

// restore puts the messages back into their queues, which a restore does only if those are empty.
func (d *drain) restore(ctx context.Context, x *executor) error {
	b := d.backup
	// A node that is killed forgets the last acknowledgements of its classic queues.
	lostNode := b.fault.struck && b.fault.kind == killNode
	settings := testbed.Settings{
		"mode": "restore", "backup_id": b.id, "target": x.rig.brokerSettings(administrator, "/"), "storage": x.rig.storageSettings(b.folder),
		"restore": testbed.Settings{"checkpoint_state": "drained.db"},
	}
	if lostNode {
		settings["restore"] = testbed.Settings{"checkpoint_state": "drained.db", "on_nonempty_queue": "append"}
	}
	if _, err := x.output(ctx, settings, "restore"); err != nil {
		return fmt.Errorf("restore it: %w", err)
	}
	for _, q := range b.queues {
		want := expectation{required: upTo(q.depth), published: q.depth, sequence: q.sequence}
		if lostNode {
			want.duplicates, want.sequence = q.depth, nil
		}
		got, err := q.drain(ctx)
		if err != nil {
			return err
		}
		distinct, err := want.account(got)
		if err != nil {
			return fmt.Errorf("the restored %s queue: %w", q.name, err)
		}
		d.moved, d.duplicates = d.moved+distinct, d.duplicates+len(got)-distinct
	}
	return nil
}

func (d *drain) String() string {
	return fmt.Sprintf("%s %s; %d messages, %d duplicates", d.outcome, d.backup.fault, d.moved, d.duplicates)
}
