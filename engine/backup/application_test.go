package backup_test

import (
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// application is a consumer that holds one message, and takes no more until it is drained.
type application struct {
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

func (f *fixture) attach(t *testing.T, queue string, exclusive bool) application {
	t.Helper()
	ch := f.Channel(t)
	must(t, ch.Qos(1, 0, false))
	deliveries, err := ch.Consume(queue, "", false, exclusive, false, false, nil)
	must(t, err)
	return application{channel: ch, deliveries: deliveries}
}

// receive acknowledges count messages, and returns their numbers.
func (a application) receive(t *testing.T, count int) []int {
	t.Helper()
	numbers := make([]int, count)
	for i := range numbers {
		d := next(t, a.deliveries)
		numbers[i] = testbed.Number(d.Body)
		must(t, d.Ack(false))
	}
	return numbers
}

// useDeliveries uses up deliveries of the messages that pick accepts. Those before the
// last of them are held meanwhile, and so use one.
func (f *fixture) useDeliveries(t *testing.T, queue string, depth, times int, pick func(number int) bool) {
	t.Helper()
	ch := f.Channel(t)
	must(t, ch.Qos(depth, 0, false))
	deliveries, err := ch.Consume(queue, "", false, false, false, false, nil)
	must(t, err)
	returns := map[int]int{}
	for outstanding := depth; outstanding > 0; outstanding-- {
		d := next(t, deliveries)
		if number := testbed.Number(d.Body); pick(number) && returns[number] < times-1 {
			returns[number]++
			outstanding++
			must(t, d.Reject(true)) // From 4.3 a nack does not count.
		}
	}
	must(t, ch.Close())
	f.WaitDepth(t, queue, depth)
}
