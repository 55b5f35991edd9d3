package main

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"strings"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// continuousScenario gives a job a long history in little time: each of its segments has one message.
func continuousScenario() scenario {
	const streams, tenths, roundsPerTenth = 20, 10, 1000
	s := scenario{name: "continuous"}
	s.run = func(t *trial) {
		names := make([]string, streams)
		for i := range names {
			names[i] = fmt.Sprint("stream-", i)
		}
		t.declare(testbed.Stream, names...)
		t.onQueues(names, func(ch *amqp.Channel, name string) error { return ch.QueueBind(name, "", "amq.fanout", false, nil) })
		rounds := t.scaled(roundsPerTenth)
		t.follow("job", tenths*rounds*streams, testbed.Settings{"segment_max_interval_ms": 1}, func(job jobMetrics) {
			t.do(func() error {
				return job.await(t.ctx, "stream_lag_messages", func(series int, _ float64) bool { return series == streams })
			})
			for tenth := range tenths {
				t.time(fmt.Sprint("tenth-", tenth+1), rounds*streams, func() error { return t.storeRounds(job, rounds, streams) })
			}
		})
	}
	s.compare("segment-cost", "tenth-10", duration, atMost(flatness), "the first tenth", "tenth-1")
	s.rows = append(s.rows, row{name: "continuous/memory", product: s.steps("job"), unit: memory, target: under(128, memory)})
	return s
}

// storeRounds sends a message to every stream, and the next once all have stored a segment.
func (t *trial) storeRounds(job jobMetrics, rounds, streams int) error {
	const stored = "segments_written_total"
	return t.broker.WithChannel(t.vhost, func(ch *amqp.Channel) error {
		_, want, err := job.sum(t.ctx, stored)
		for round := 0; round < rounds && err == nil; round++ {
			want += float64(streams)
			if err = ch.PublishWithContext(t.ctx, "amq.fanout", "", false, false, amqp.Publishing{Body: testbed.Body(round, 100)}); err == nil {
				err = job.await(t.ctx, stored, func(_ int, sum float64) bool { return sum >= want })
			}
		}
		return err
	})
}

// follow measures a continuous backup of the trial's vhost, which it stops once meanwhile returns.
func (t *trial) follow(step string, items int, settings testbed.Settings, meanwhile func(jobMetrics)) {
	t.do(func() error {
		listener, err := new(net.ListenConfig).Listen(t.ctx, "tcp", testbed.Addr(0))
		if err != nil {
			return err
		}
		port := testbed.PortOf(listener)
		_ = listener.Close() // It only found a free port.
		source := t.broker.Settings()
		source["queues"], settings["stop_at_current_depth"] = testbed.Settings{"vhosts": []string{t.vhost}}, false
		cmd, err := testbed.ExecutorCommand(t.ctx, t.dir, testbed.Settings{
			"mode": "backup", "backup_id": "live", "source": source, "storage": t.disk(), "backup": settings,
			"metrics": testbed.Settings{"port": port, "bind_address": testbed.Host},
		}, "backup")
		if err != nil {
			return err
		}
		t.commandDuring(step, items, cmd, func() { meanwhile(jobMetrics("http://" + testbed.Addr(port) + "/metrics")) })
		return t.err
	})
}

// jobMetrics is the URL of a running executor's metrics.
type jobMetrics string

// sum counts and adds the series of the metric whose name ends in suffix.
func (url jobMetrics) sum(ctx context.Context, suffix string) (series int, sum float64, _ error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, string(url), nil)
	if err != nil {
		return 0, 0, err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return 0, 0, err
	}
	defer response.Body.Close()
	lines := bufio.NewScanner(response.Body)
	for lines.Scan() {
		if line := lines.Text(); strings.Contains(line, suffix+"{") {
			value, err := strconv.ParseFloat(line[strings.LastIndexByte(line, ' ')+1:], 64)
			if err != nil {
				return 0, 0, err
			}
			series, sum = series+1, sum+value
		}
	}
	return series, sum, lines.Err()
}

func (url jobMetrics) await(ctx context.Context, suffix string, done func(series int, sum float64) bool) error {
	return testbed.Poll(ctx, func(ctx context.Context) error {
		series, sum, err := url.sum(ctx, suffix)
		if err == nil && !done(series, sum) {
			err = fmt.Errorf("%s is %g over %d series", suffix, sum, series)
		}
		return err
	})
}
