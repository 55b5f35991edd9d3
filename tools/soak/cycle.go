package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// cycleLimit ends a cycle in which the checker itself waits in vain.
const cycleLimit = 10 * time.Minute

// A cycle is one backup, wipe and restore of a vhost. All but its timing follows from the seed
// and its number.
type cycle struct {
	*rig
	vhost, dir string
	// parked have no clients; live is under the application's traffic.
	parked                    []*queue
	live                      *queue
	tuning                    testbed.Settings
	backupFault, restoreFault *fault

	log                  bytes.Buffer
	application          *application
	manifest             *manifest
	restored, duplicates int
}

func newCycle(r *rig, seed uint64, number int) *cycle {
	random := rand.New(rand.NewPCG(seed, uint64(number)))
	c := &cycle{rig: r, vhost: fmt.Sprint("cycle-", number)}
	c.dir = filepath.Join(r.dir, c.vhost)
	draw := func(name, queueType string, least, most int) *queue {
		return &queue{
			broker: r.broker(), vhost: c.vhost, name: name, queueType: queueType,
			depth: least + random.IntN(most-least), size: 16 + random.IntN(1000), salt: random.Uint64(),
		}
	}
	for _, queueType := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
		c.parked = append(c.parked, draw(queueType, queueType, 0, 3*duplicateBound))
	}
	c.live = draw("live", []string{testbed.Classic, testbed.Quorum}[random.IntN(2)], 500, 1500)
	c.tuning = testbed.Settings{
		"compression":       []string{"zstd", "lz4", "none"}[random.IntN(3)],
		"segment_max_bytes": 256 << 10 << random.IntN(5),
	}
	c.backupFault, c.restoreFault = drawFault(random, backupFaults), drawFault(random, restoreFaults)
	return c
}

func (c *cycle) run(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, cycleLimit)
	defer cancel()
	for _, step := range []func(context.Context) error{c.fill, c.backUp, c.checkSource, c.wipe, c.restore, c.checkTarget, c.wipe} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return os.RemoveAll(c.dir)
}

func (c *cycle) queues() []*queue { return append([]*queue{c.live}, c.parked...) }

// bytesOver returns a little less than a job will move over a link.
func (c *cycle) bytesOver(l link) (total int) {
	for _, q := range c.queues() {
		if l == storageLink || (l == streamLink) == (q.queueType == testbed.Stream) {
			total += q.depth * q.size
		}
	}
	return total
}

func (c *cycle) fill(ctx context.Context) error {
	if err := errors.Join(os.Mkdir(c.dir, 0o700), c.broker().CreateVHost(ctx, c.vhost)); err != nil {
		return err
	}
	var group errgroup.Group
	for _, q := range c.queues() {
		group.Go(func() error { return q.create(ctx) })
	}
	return group.Wait()
}

func (c *cycle) wipe(ctx context.Context) error {
	return c.broker().Call(ctx, http.MethodDelete, testbed.Path("vhosts", c.vhost), nil, nil)
}
