package hold_test

import (
	"bytes"
	"errors"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func publishAll(t *testing.T, conn *amqp091.Conn, messages ...message.Message) (confirmed int64, err error) {
	t.Helper()
	publisher, err := conn.NewPublisher(t.Context(), nil)
	if err != nil {
		t.Fatal(err)
	}
	for _, m := range messages {
		m.Properties = []byte{0, 0}
		err = errors.Join(err, publisher.Publish(t.Context(), &m))
	}
	if err := errors.Join(err, publisher.Flush(t.Context())); err != nil {
		t.Fatal(err)
	}
	err = publisher.Wait(t.Context(), publisher.Sent())
	return publisher.Confirmed(), err
}

func TestBodiesAroundTheFrameSizeSurviveBothWays(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Classic, nil)
	const payload = 128<<10 - 8
	var messages []message.Message
	for i, size := range []int{0, 1, payload - 1, payload, payload + 1, 2 * payload, 1 << 20, 3} {
		messages = append(messages, message.Message{RoutingKey: []byte("q"), Body: bytes.Repeat([]byte{byte(i)}, size)})
	}
	conn := dial(t, v)
	if _, err := publishAll(t, conn, messages...); err != nil {
		t.Fatal(err)
	}

	seen := 0
	_, err := hold.Read(t.Context(), conn, broker.Queue{Name: "q", Type: config.Classic}, broker.QueueState{Ready: int64(len(messages))},
		hold.Options{}, func(d hold.Delivery) error {
			if !bytes.Equal(d.Body, messages[seen].Body) {
				t.Errorf("message %d came back with %d bytes, want %d", seen, len(d.Body), len(messages[seen].Body))
			}
			seen++
			return nil
		})
	if err != nil || seen != len(messages) {
		t.Errorf("read %d messages: %v", seen, err)
	}
}

func TestTheConfirmedCountNeverPassesAReturnedMessage(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Quorum, nil)
	messages := make([]message.Message, 1000)
	for i := range messages {
		messages[i].RoutingKey = []byte("q")
	}
	messages[600].RoutingKey = []byte("nowhere")
	if confirmed, err := publishAll(t, dial(t, v), messages...); !errors.Is(err, broker.ErrUnroutable) || confirmed > 600 {
		t.Errorf("%d confirmed, with %v", confirmed, err)
	}
}
