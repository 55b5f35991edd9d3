package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

// journalExchange routes to each queue by its name. The default exchange would pass a journal by.
const journalExchange = "amq.direct"

var (
	brokerCPU = unit{
		of:     func(s sample) float64 { return float64(s.BrokerCPU.Microseconds()) / float64(s.Items) },
		worst:  slices.Max[[]float64],
		format: func(v float64) string { return fmt.Sprintf("%.0f µs each", v) },
	}
	objects = unit{
		of:     func(s sample) float64 { return float64(s.Items) },
		worst:  slices.Max[[]float64],
		format: func(v float64) string { return fmt.Sprintf("%.0f objects", v) },
	}
)

func journalScenarios() []scenario {
	return []scenario{journalRateScenario(testbed.Classic), journalRateScenario(testbed.Quorum), journalManyScenario()}
}

// journalRateScenario passes messages through one queue as fast as the broker confirms them, without a journal and with one.
func journalRateScenario(queueType string) scenario {
	s := scenario{name: "journal/" + queueType, run: func(t *trial) {
		m, queues := t.generate(workload{size: kib, content: jsonContent, count: 400_000}), []string{deep}
		flood := func(step string) {
			t.time(step, m.count, func() error {
				return t.passThrough(m, func(int) string { return deep }, func(ctx context.Context) error {
					return frames.Session(ctx, t.broker.AMQPURL(t.vhost), func(c *frames.Conn) error { return c.Discard(deep, m.count) })
				})
			})
		}
		for range t.repeats {
			t.withBoundQueues(queueType, queues, func() { t.chargeBroker("bare/all", m.count, func() { flood("bare/traffic") }) })
			t.withBoundQueues(queueType, queues, func() {
				t.journal("job", queues, m.count, func(awaitStored func()) {
					t.chargeBroker("journaled/all", m.count, func() {
						flood("journaled/traffic")
						awaitStored()
					})
				})
			})
		}
	}}
	const against = "no journal"
	s.compare("keeps-up", "journaled/all", duration, atMostLonger(5), "publishing and consuming them", "journaled/traffic")
	s.compare("broker-cpu", "journaled/all", brokerCPU, atMost(1.8), against, "bare/all")
	s.compare("rate", "journaled/traffic", speed, target{}, against, "bare/traffic")
	s.limitMemory(workload{size: kib}, "job")
	s.limitExposure("exposure")
	return s
}

// journalManyScenario sends each of many queues ten messages a second, and then one queue as many over the same time.
func journalManyScenario() scenario {
	const queueCount, rounds, roundEvery = 500, 200, 100 * time.Millisecond
	s := scenario{name: "journal/many", run: func(t *trial) {
		many := queueNames(0, t.scaled(queueCount))
		m := t.generate(workload{size: kib, content: jsonContent, count: queueCount * rounds})
		for range t.repeats {
			var took time.Duration
			t.within("all", func() { took = t.journalSteadily(many, m, rounds*roundEvery) })
			t.within("one", func() { t.journalSteadily([]string{deep}, m, took) })
		}
	}}
	s.limitMemory(workload{size: kib}, "all/job")
	s.limitExposure("all/exposure")
	s.compare("objects", "all/objects", objects, atMost(1.5), "one queue with all the traffic", "one/objects")
	return s
}

// limitExposure adds a row for the most that could have been lost with the broker and the job, at any moment.
func (s *scenario) limitExposure(step string) {
	s.rows = append(s.rows, row{name: s.name + "/exposure", product: s.steps(step), unit: duration, target: under(10, duration)})
}

// journalSteadily spreads the messages over the queues and over a span of time. It returns how long the broker took.
func (t *trial) journalSteadily(queues []string, m messages, span time.Duration) (took time.Duration) {
	t.withBoundQueues(testbed.Classic, queues, func() {
		t.journal("job", queues, m.count, func(awaitStored func()) {
			before, start := t.countFiles(), time.Now()
			t.time("traffic", m.count, func() error {
				return t.passThrough(m, func(i int) string {
					time.Sleep(time.Until(start.Add(span * time.Duration(i) / time.Duration(m.count))))
					return queues[i%len(queues)]
				}, func(ctx context.Context) error { return t.consumeAll(ctx, queues, m.count) })
			})
			took = time.Since(start)
			awaitStored()
			t.record("objects", t.countFiles()-before, func() (sample, error) { return sample{Elapsed: time.Since(start)}, nil })
		})
	})
	return took
}

// withBoundQueues runs steps in a new vhost, so that no companion of an earlier round gets the messages.
func (t *trial) withBoundQueues(queueType string, queues []string, steps func()) {
	t.declare(queueType, queues...)
	t.onQueues(queues, func(ch *amqp.Channel, name string) error {
		return ch.QueueBind(name, name, journalExchange, false, nil)
	})
	steps()
	t.do(func() error {
		return t.broker.Call(t.ctx, http.MethodDelete, testbed.Path("vhosts", t.vhost), nil, nil)
	})
	t.do(func() error { return t.broker.CreateVHost(t.ctx, t.vhost) })
	t.clearDisk()
}

// journal measures a job that journals the queues. It calls traffic once the job has
// captured them, with a function that waits until the journal has count messages and no gap.
func (t *trial) journal(step string, queues []string, count int, traffic func(awaitStored func())) {
	t.follow(step, count, testbed.Settings{"journal": testbed.Settings{"queues": []string{"*"}}}, func(job jobMetrics) {
		t.do(func() error { return t.awaitCaptured(len(queues)) })
		exposure := t.watchExposure()
		defer func() {
			worst, err := exposure()
			t.record("exposure", count, func() (sample, error) { return sample{Elapsed: worst}, err })
		}()
		traffic(func() {
			t.do(func() error {
				var gaps int
				err := testbed.Poll(t.ctx, func(ctx context.Context) error {
					_, stored, err := job.sum(ctx, "journal_messages_total")
					if err == nil {
						gaps, _, err = job.sum(ctx, "journal_gaps_total")
					}
					if err == nil && gaps == 0 && stored != float64(count) {
						err = fmt.Errorf("the journal has %.0f of %d messages", stored, count)
					}
					return err
				})
				if gaps > 0 {
					return errors.New("the journal has a gap")
				}
				return err
			})
		})
	})
}

// runningManifest is what the benchmark needs of a continuous job's manifest.
type runningManifest struct {
	Queues  []struct{}
	Journal struct {
		Queues []struct{ Covered struct{ First, Last int64 } }
	}
}

func (t *trial) readRunningManifest() (m runningManifest, _ error) {
	text, err := os.ReadFile(filepath.Join(t.diskPath(), "live", "manifest.json"))
	if err == nil {
		err = json.Unmarshal(text, &m)
	}
	return m, err
}

// awaitCaptured waits until the running manifest has a snapshot of each queue, and the journal's coverage has begun.
func (t *trial) awaitCaptured(queues int) error {
	return testbed.Poll(t.ctx, func(context.Context) error {
		m, err := t.readRunningManifest()
		if err == nil && len(m.Queues) != queues {
			err = fmt.Errorf("the job has captured %d of %d queues", len(m.Queues), queues)
		}
		for _, q := range m.Journal.Queues {
			if q.Covered.Last == q.Covered.First {
				return errors.New("the journal covers nothing yet")
			}
		}
		return err
	})
}

// watchExposure follows how long ago the stored journal says that it was whole. Its result ends that, and returns the longest time.
func (t *trial) watchExposure() (stop func() (time.Duration, error)) {
	ctx, cancel := context.WithCancel(t.ctx)
	var worst time.Duration
	var group errgroup.Group
	group.Go(func() error {
		for tick := time.Tick(250 * time.Millisecond); ctx.Err() == nil; <-tick {
			now := time.Now()
			m, err := t.readRunningManifest()
			if err != nil {
				return err
			}
			for _, q := range m.Journal.Queues {
				worst = max(worst, now.Sub(time.UnixMilli(q.Covered.Last)))
			}
		}
		return nil
	})
	return func() (time.Duration, error) {
		cancel()
		err := group.Wait()
		return worst, err
	}
}

// passThrough publishes the messages with confirms while consume takes them.
func (t *trial) passThrough(m messages, queueOf func(int) string, consume func(context.Context) error) error {
	group, ctx := errgroup.WithContext(t.ctx)
	group.Go(func() error { return consume(ctx) })
	group.Go(func() error {
		return frames.Session(ctx, t.broker.AMQPURL(t.vhost), func(c *frames.Conn) error {
			return c.FloodExchange(journalExchange, m.count, queueOf, m.prepared)
		})
	})
	return group.Wait()
}

// consumeAll takes count messages that were sent to each of the queues in turn.
func (t *trial) consumeAll(ctx context.Context, queues []string, count int) error {
	conn, err := t.broker.Dial(t.vhost)
	if err != nil {
		return err
	}
	defer conn.Close()
	group, ctx := errgroup.WithContext(ctx)
	for i, queue := range queues {
		group.Go(func() error {
			ch, err := conn.Channel()
			if err != nil {
				return err
			}
			return testbed.Consume(ctx, ch, queue, (count-i+len(queues)-1)/len(queues), nil, func(amqp.Delivery) {})
		})
	}
	return group.Wait()
}

// chargeBroker records how long steps take, and how much processor time the broker uses meanwhile.
func (t *trial) chargeBroker(step string, items int, steps func()) {
	t.record(step, items, func() (sample, error) {
		start := time.Now()
		before, err := t.broker.CPUTime()
		if err != nil {
			return sample{}, err
		}
		steps()
		after, err := t.broker.CPUTime()
		return sample{Elapsed: time.Since(start), BrokerCPU: after - before}, errors.Join(t.err, err)
	})
}

func (t *trial) countFiles() (count int) {
	t.do(func() error {
		return filepath.WalkDir(t.diskPath(), func(_ string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() {
				count++
			}
			return err
		})
	})
	return count
}
