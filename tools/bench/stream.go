package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/zstd"
	amqp "github.com/rabbitmq/amqp091-go"
	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// streamScenario has a speed target only for its headline workload, the one that it was set for.
func streamScenario(w workload) scenario {
	s := scenario{name: w.String(), run: func(t *trial) {
		m := t.generate(w)
		for range t.repeats {
			t.streamRound(m)
			t.within("tenth", func() { t.streamRound(m.first(m.count / 10)) })
		}
	}}
	var compressed target
	if w.headline {
		compressed = atLeast(0.8)
	}
	s.compare("backup-uncompressed", "uncompressed", speed, target{}, "official client, consuming", "consume")
	s.compare("backup", "backup", speed, compressed, "compress and hash", "compress")
	s.compare("restore", "restore", speed, target{}, "publish over AMQP 0-9-1", "publish")
	s.limitMemory(w, "uncompressed", "backup", "restore")
	if w.headline {
		s.compare("backup-uncompressed-vs-tuned", "uncompressed", speed, target{}, "official client with GOGC=2000", "tuned-consume")
		s.compare("backup-vs-fastest", "backup", speed, target{}, "compress at zstd's fastest level, and hash", "fastest-compress")
		s.keepMemoryFlat()
		s.compareReadBack()
	}
	return s
}

func (t *trial) streamRound(m messages) {
	t.declare(testbed.Stream, deep)
	t.fillStream(m)
	t.consumeStream("consume", m.count)
	t.consumeStream("tuned-consume", m.count, "GOGC=2000")
	if t.wants("uncompressed") {
		t.backUp("uncompressed", m.count, testbed.Settings{"backup": testbed.Settings{"compression": "none"}})
		t.clearDisk()
	}
	t.compress("compress", m, zstd.SpeedDefault)
	t.compress("fastest-compress", m, zstd.SpeedFastest)
	b := t.backUp("backup", m.count, nil)
	t.delete(deep)
	t.restore(b)
	t.expectStreamLength(m.count)
	t.delete(deep)
	if t.wants("publish") {
		t.declare(testbed.Stream, deep)
		t.publish("publish", m, deep)
		t.delete(deep)
	}
	t.readBack(b)
	t.clearDisk()
}

// expectStreamLength allows for the offsets that the broker uses to note publishing ids, one per file of the stream.
func (t *trial) expectStreamLength(count int) {
	const bookkeeping = 10
	t.do(func() error {
		ctx, cancel := context.WithTimeout(t.ctx, time.Minute)
		defer cancel()
		return testbed.Poll(ctx, func(context.Context) error {
			return t.broker.WithChannel(t.vhost, func(ch *amqp.Channel) error {
				length, err := testbed.QueueDepth(ch, deep)
				if err == nil && (length < count || length > count+bookkeeping) {
					err = fmt.Errorf("the stream has %d offsets, want %d", length, count)
				}
				return err
			})
		})
	})
}

func openStreamClient(port int, vhost string) (*stream.Environment, error) {
	// With its default buffers the client stalls on loopback.
	return stream.NewEnvironment(stream.NewEnvironmentOptions().
		SetHost(testbed.Host).SetPort(port).SetVHost(vhost).
		SetUser(testbed.Username).SetPassword(testbed.Password).
		SetReadBuffer(4 * mib).SetWriteBuffer(4 * mib))
}

func (t *trial) withStreamClient(use func(*stream.Environment)) {
	t.do(func() error {
		env, err := openStreamClient(t.broker.StreamPort, t.vhost)
		if err != nil {
			return err
		}
		use(env)
		return errors.Join(t.err, env.Close())
	})
}

// fillStream publishes in batches, as a stream's applications do. A body that no frame of the
// stream protocol holds goes over AMQP.
func (t *trial) fillStream(m messages) {
	const batchBytes = 512 * kib
	batchSize := min(500, batchBytes/len(m.body(0)))
	if batchSize == 0 {
		t.publish("", m, deep)
		return
	}
	t.withStreamClient(func(env *stream.Environment) {
		t.do(func() error { return t.sendBatches(env, m, batchSize) })
	})
}

func (t *trial) sendBatches(env *stream.Environment, m messages, batchSize int) error {
	producer, err := env.NewProducer(deep, nil)
	if err != nil {
		return err
	}
	confirmations := producer.NotifyPublishConfirmation()
	for sent := 0; sent < m.count; {
		var batch []message.StreamMessage
		for ; sent < m.count && len(batch) < batchSize; sent++ {
			batch = append(batch, amqp10.NewMessage(m.body(sent)))
		}
		if err := producer.BatchSend(batch); err != nil {
			return err
		}
		if err := t.awaitBatch(confirmations, len(batch)); err != nil {
			return err
		}
	}
	return producer.Close()
}

func (t *trial) awaitBatch(confirmations stream.ChannelPublishConfirm, pending int) error {
	for pending > 0 {
		select {
		case statuses, open := <-confirmations:
			if !open {
				return errors.New("fill the stream: the producer was closed")
			}
			for _, status := range statuses {
				if !status.IsConfirmed() {
					return fmt.Errorf("fill the stream: %w", status.GetError())
				}
			}
			pending -= len(statuses)
		case <-t.ctx.Done():
			return t.ctx.Err()
		}
	}
	return nil
}
