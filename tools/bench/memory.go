package main

import (
	"fmt"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

const (
	// hugeSize needs a higher max_message_size than the broker's default.
	hugeSize         = 100 * mib
	hugeLimitMiB     = 512
	bindingsPerQueue = 100
)

func memoryScenarios() []scenario {
	return []scenario{
		memoryScenario("huge-messages", hugeLimitMiB, func(t *trial) ([]string, int) {
			queues, m := queueNames(0, 4), t.generate(workload{size: hugeSize, content: randomContent, count: 4})
			t.declare(testbed.Classic, queues...)
			t.publish("", m, queues...)
			return queues, m.count
		}),
		memoryScenario("many-queues", memoryLimitMiB, func(t *trial) ([]string, int) {
			return t.withOneMessage(queueNames(0, t.scaled(20_000))), 1
		}),
		memoryScenario("many-bindings", memoryLimitMiB, func(t *trial) ([]string, int) {
			queues := t.withOneMessage(queueNames(0, t.scaled(100_000/bindingsPerQueue)))
			t.onQueues(queues, func(ch *amqp.Channel, queue string) (err error) {
				for i := 0; i < bindingsPerQueue && err == nil; i++ {
					err = ch.QueueBind(queue, fmt.Sprint(queue, ".", i), "amq.direct", i < bindingsPerQueue-1, nil)
				}
				return err
			})
			return queues, 1
		}),
	}
}

func (t *trial) withOneMessage(queues []string) []string {
	t.declare(testbed.Classic, queues...)
	t.publish("", t.generate(workload{size: kib, content: jsonContent, count: 1}).first(1), queues...)
	return queues
}

// memoryScenario backs up what fill makes, and restores it in place of the deleted queues.
func memoryScenario(name string, limitMiB float64, fill func(*trial) (queues []string, depth int)) scenario {
	s := scenario{name: "memory/" + name, run: func(t *trial) {
		queues, depth := fill(t)
		for range t.repeats {
			b := t.backUp("backup", depth*len(queues), nil)
			t.delete(queues...)
			t.restore(b)
			t.expectDepthOf(queues[len(queues)-1], depth)
			t.clearDisk()
		}
		t.delete(queues...) // Deleting the vhost with them would outlast the request.
	}}
	for _, step := range []string{"backup", "restore"} {
		s.rows = append(s.rows, row{name: s.name + "/" + step, product: s.steps(step), unit: memory, target: under(limitMiB, memory)})
	}
	return s
}
