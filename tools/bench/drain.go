package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

// drainScenario has a broker of its own, whose memory could not hold the queue's messages for an ordinary backup.
func drainScenario(w workload) scenario {
	s := scenario{name: "drain/" + w.String(), run: func(t *trial) {
		m := t.generate(w)
		t.onSmallBroker(func() {
			for range t.repeats {
				t.drainRound(w.queueType, m)
			}
		})
	}}
	s.compare("speed", "drain", speed, atLeast(0.85), "acknowledge and discard", "discard")
	s.limitMemory(w, "drain")
	return s
}

func drainScenarios() (all []scenario) {
	for _, queueType := range []string{testbed.Classic, testbed.Quorum} {
		all = append(all, drainScenario(workload{queueType: queueType, size: kib, content: jsonContent, count: 2_000_000}),
			drainScenario(workload{queueType: queueType, size: mib, content: randomContent, count: 1024}))
	}
	return all
}

func (t *trial) onSmallBroker(steps func()) {
	t.do(func() error {
		// The default write-ahead log of 512 MB is kept in memory too, and can leave the filling blocked for good.
		config := []string{"vm_memory_high_watermark.absolute = 600MB", "raft.wal_max_size_bytes = 128000000"}
		node, err := testbed.StartBroker(t.ctx, testbed.Options{Config: config})
		if err != nil {
			return err
		}
		usual, small := t.bench, *t.bench
		t.bench, small.broker = &small, node
		t.err = errors.Join(awaitMetrics(t.ctx, node.Broker), node.CreateVHost(t.ctx, t.vhost))
		steps()
		t.bench = usual
		return errors.Join(t.err, node.Close())
	})
}

func (t *trial) drainRound(queueType string, m messages) {
	t.declare(queueType, deep)
	t.publish("", m, deep)
	t.spread("discard", m.count, []string{deep}, func(c *frames.Conn, _ []string) error { return c.Discard(deep, m.count) })
	t.expectDepth(0)
	t.delete(deep)

	t.declare(queueType, deep)
	t.publish("", m, deep)
	var b backup
	t.withoutAlarm(func() {
		b = t.backUp("drain", m.count, testbed.Settings{"backup": testbed.Settings{"drain": []string{deep}}})
	})
	t.expectDepth(0)
	t.restore(b)
	t.expectInOrder(m)
	t.delete(deep)
	t.clearDisk()
}

// withoutAlarm waits for any alarm that filling the queue has raised to clear, and fails if one begins during the step.
func (t *trial) withoutAlarm(step func()) {
	check := func(ctx context.Context) error {
		return t.broker.Call(ctx, http.MethodGet, testbed.Path("health", "checks", "alarms"), nil, nil)
	}
	// The broker samples its memory, so the alarm of a filling can begin after its end.
	const sampleInterval = 3 * time.Second
	clearSince := time.Now()
	t.do(func() error {
		return testbed.Poll(t.ctx, func(ctx context.Context) error {
			err := check(ctx)
			if err != nil {
				clearSince = time.Now()
			} else if time.Since(clearSince) < sampleInterval {
				err = errors.New("an alarm may still begin")
			}
			return err
		})
	})
	ended, alarm := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for poll := time.Tick(250 * time.Millisecond); err == nil; err = check(t.ctx) {
			select {
			case <-poll:
			case <-ended:
				alarm <- nil
				return
			}
		}
		alarm <- fmt.Errorf("an alarm began during the drain: %w", err)
	}()
	step()
	close(ended)
	t.err = errors.Join(t.err, <-alarm)
}

func (t *trial) expectInOrder(m messages) {
	t.expectDepth(m.count)
	t.onQueues([]string{deep}, func(ch *amqp.Channel, queue string) (wrong error) {
		position := 0
		err := testbed.Consume(t.ctx, ch, queue, m.count, nil, func(d amqp.Delivery) {
			if wrong == nil && !bytes.Equal(d.Body, m.body(position)) {
				wrong = fmt.Errorf("the restored queue has another message at position %d", position)
			}
			position++
		})
		return errors.Join(err, wrong)
	})
}
