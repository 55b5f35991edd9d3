package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// scenarioTimeout turns a hang into an error. It applies to each repetition at full scale.
const scenarioTimeout = 10 * time.Minute

// A bench is what all scenarios share.
type bench struct {
	options
	broker   *testbed.Node
	root     string
	rows     []row
	samples  results
	progress io.Writer
}

// needs reports whether a selected row uses a step whose name begins with prefix.
func (b *bench) needs(prefix string) bool {
	return slices.ContainsFunc(b.rows, func(r row) bool {
		return slices.ContainsFunc(slices.Concat(r.product, r.baseline), func(step string) bool {
			return strings.HasPrefix(step, prefix)
		})
	})
}

// A trial is one run of a scenario, in a vhost and a folder of its own. After its first error
// every step does nothing, so that a scenario reads as a plain list of steps.
type trial struct {
	*bench
	ctx    context.Context
	prefix string
	vhost  string
	dir    string
	err    error
	// route, if set, has the ports through which the product reaches the broker.
	route *testbed.Broker
}

func (b *bench) try(ctx context.Context, s scenario) error {
	limited, cancel := context.WithTimeout(ctx, time.Duration(float64(b.repeats)*max(1, b.scale))*scenarioTimeout)
	defer cancel()
	t := &trial{bench: b, ctx: limited, prefix: s.name + "/", vhost: testbed.UniqueName("bench")}
	t.dir, t.err = os.MkdirTemp(b.root, "")
	t.do(func() error { return b.broker.CreateVHost(ctx, t.vhost) })
	s.run(t)
	err := errors.Join(t.err, os.RemoveAll(t.dir),
		b.broker.Call(ctx, http.MethodDelete, testbed.Path("vhosts", t.vhost), nil, nil))
	if err != nil {
		return fmt.Errorf("%s: %w", s.name, err)
	}
	return nil
}

func (t *trial) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

// within calls steps with their names put under part, if a selected row needs any of them.
func (t *trial) within(part string, steps func()) {
	outer := t.prefix
	t.prefix += part + "/"
	if t.needs(t.prefix) {
		steps()
	}
	t.prefix = outer
}

// wants reports whether a selected row uses the step.
func (t *trial) wants(step string) bool { return t.err == nil && t.needs(t.prefix+step) }

// scaled applies -scale to a count.
func (t *trial) scaled(count int) int { return max(1, int(float64(count)*t.scale)) }

// record keeps the sample that measure returns, unless the step has no name.
func (t *trial) record(step string, items int, measure func() (sample, error)) {
	t.do(func() error {
		flushDisks()
		s, err := measure()
		if err != nil || step == "" {
			return err
		}
		s.Items = items
		t.samples[t.prefix+step] = append(t.samples[t.prefix+step], s)
		fmt.Fprintf(t.progress, "%-52s %9d in %7.2f s\n", t.prefix+step, items, s.Elapsed.Seconds())
		return nil
	})
}

// time records how long work takes in this process.
func (t *trial) time(step string, items int, work func() error) {
	t.record(step, items, func() (sample, error) {
		start := time.Now()
		err := work()
		return sample{Elapsed: time.Since(start)}, err
	})
}

// onQueues calls act for each queue, on one channel.
func (t *trial) onQueues(queues []string, act func(*amqp.Channel, string) error) {
	t.do(func() error {
		return t.broker.WithChannel(t.vhost, func(ch *amqp.Channel) error {
			for _, queue := range queues {
				if err := errors.Join(act(ch, queue), t.ctx.Err()); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func (t *trial) declare(queueType string, queues ...string) {
	t.onQueues(queues, func(ch *amqp.Channel, queue string) error { return testbed.DeclareQueue(ch, queue, queueType, nil) })
}

func (t *trial) delete(queues ...string) {
	t.onQueues(queues, func(ch *amqp.Channel, queue string) error {
		_, err := ch.QueueDelete(queue, false, false, false)
		return err
	})
}

func (t *trial) purge(queues ...string) {
	t.onQueues(queues, func(ch *amqp.Channel, queue string) error {
		_, err := ch.QueuePurge(queue, false)
		return err
	})
}

// expectDepth shows that a restore did all the work that it is credited with.
func (t *trial) expectDepth(depth int) { t.expectDepthOf(deep, depth) }

func (t *trial) expectDepthOf(queue string, depth int) {
	t.do(func() error {
		ctx, cancel := context.WithTimeout(t.ctx, time.Minute)
		defer cancel()
		return t.broker.AwaitDepth(ctx, t.vhost, queue, depth)
	})
}
