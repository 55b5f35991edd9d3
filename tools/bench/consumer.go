package main

import (
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"sync/atomic"

	amqp10 "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"
)

// consumeFlag makes this program the official client, reading a stream. It needs a process of
// its own, as the product has: it allocates for each message, and the benchmark's large heap
// would spare it most collections.
const consumeFlag = "-consume-stream"

// consumeStream times that process, with env added to its environment.
func (t *trial) consumeStream(step string, count int, env ...string) {
	if !t.wants(step) {
		return
	}
	t.do(func() error {
		self, err := os.Executable()
		if err != nil {
			return err
		}
		cmd := exec.CommandContext(t.ctx, self, consumeFlag, strconv.Itoa(t.broker.StreamPort), strconv.Itoa(count), t.vhost)
		cmd.Env = append(os.Environ(), env...)
		t.command(step, count, cmd)
		return t.err
	})
}

// consume returns once it has seen as many messages as consumeStream asked for.
func consume(args []string) error {
	var port, count int
	if _, err := fmt.Sscan(args[0]+" "+args[1], &port, &count); err != nil {
		return err
	}
	env, err := openStreamClient(port, args[2])
	if err != nil {
		return err
	}
	var seen atomic.Int64
	done := make(chan struct{})
	_, err = env.NewConsumer(deep, func(stream.ConsumerContext, *amqp10.Message) {
		if seen.Add(1) == int64(count) {
			close(done)
		}
	}, stream.NewConsumerOptions().SetOffset(stream.OffsetSpecification{}.First()))
	if err == nil {
		<-done
	}
	return err
}
