package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/http"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// A cycle is one backup, wipe and restore of a vhost. All but its timing follows from the seed
// and its number.
type cycle struct {
	rig      *rig
	executor *executor
	vhost    string
	queues   []*queue
	// first meets the faults. last is restored, and is first unless that needed a second run.
	first, last  *backup
	restoreFault *fault
	// race is nil in most cycles.
	race *race

	applications   map[*queue]*application
	restoreOutcome outcome
	restored       int
}

func newCycle(x *executor, random *rand.Rand, number int) *cycle {
	c := &cycle{rig: x.rig, executor: x, vhost: fmt.Sprint("cycle-", number), applications: map[*queue]*application{}}
	c.drawQueues(random)
	c.first = &backup{
		vhost: c.vhost, folder: c.vhost, id: "first", queues: c.queues, tuning: drawTuning(random),
		readOnly: drawReadOnly(random), fault: drawFault(random, backupFaults), management: drawManagementFault(random),
	}
	c.restoreFault = drawFault(random, restoreFaults)
	if number%raceEvery == 0 {
		c.restoreFault, c.race = &fault{kind: noFault}, drawRace(random)
	}
	return c
}

func (c *cycle) drawQueues(random *rand.Rand) {
	add := func(name, queueType string, with clients, least, most int) *queue {
		q := &queue{
			broker: c.rig.broker(), vhost: c.vhost, name: name, queueType: queueType, clients: with,
			depth: least + random.IntN(most-least), size: 16 + random.IntN(1000), salt: random.Uint64(),
		}
		c.queues = append(c.queues, q)
		return q
	}
	// A backup waits five seconds for the totals of quorum queues that have consumers. With one
	// type for both queues that have any, only a third of the cycles do.
	consumed := pick(random, testbed.Classic, testbed.Classic, testbed.Quorum)
	add("live", consumed, publisherAndConsumer, 500, 1500)
	for _, queueType := range []string{testbed.Classic, testbed.Quorum, testbed.Stream} {
		add(queueType, queueType, noClients, 0, 3*checkpointWindow)
	}
	if random.IntN(2) == 0 {
		q := add("held", consumed, holdingConsumer, 1, 400)
		q.held = min(q.depth, 1+random.IntN(200))
	}
	if random.IntN(2) == 0 {
		for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
			add("priority-"+queueType, queueType, pick(random, noClients, urgentPublisher, urgentPublisher), 200, 2000).prioritised = true
		}
	}
}

func drawTuning(random *rand.Rand) testbed.Settings {
	return testbed.Settings{"compression": pick(random, "zstd", "lz4", "none"), "segment_max_bytes": 256 << 10 << random.IntN(5)}
}

func drawReadOnly(random *rand.Rand) bool { return random.IntN(7) == 0 }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (c *cycle) run(ctx context.Context) error {
	for _, step := range []func(context.Context) error{c.fill, c.backUp, c.checkSource, c.wipe, c.restore, c.checkTarget, c.wipe} {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

func (c *cycle) fill(ctx context.Context) error {
	if err := c.rig.createVHost(ctx, c.vhost); err != nil {
		return err
	}
	var group errgroup.Group
	for _, q := range c.queues {
		group.Go(func() error { return q.create(ctx) })
	}
	return group.Wait()
}

func (c *cycle) wipe(ctx context.Context) error {
	return c.rig.broker().Call(ctx, http.MethodDelete, testbed.Path("vhosts", c.vhost), nil, nil)
}

func (c *cycle) addTo(s *summary) {
	s.backups.add(c.first.manifest.outcome(), c.first.manifest.messages(), c.first.conditions())
	if c.last != c.first {
		s.secondRuns.add(c.last.manifest.outcome(), c.last.manifest.messages(), nil)
	}
	conditions := c.restoreFault.conditions()
	if c.race != nil {
		conditions = append(conditions, c.race.String())
	}
	s.restores.add(c.restoreOutcome, c.restored, conditions)
}

func (c *cycle) String() string {
	var restore fmt.Stringer = c.restoreFault
	if c.race != nil {
		restore = c.race
	}
	return fmt.Sprintf("backup %s; restore %s; %d messages", c.first, restore, c.restored)
}
