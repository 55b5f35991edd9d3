package hold_test

import (
	"errors"
	"fmt"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/hold"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func dial(t *testing.T, v *testbed.VHost) *amqp091.Conn {
	t.Helper()
	endpoint, err := amqp091.NewClient(config.Broker{AMQPURL: config.Secret(v.URL())})
	if err != nil {
		t.Fatal(err)
	}
	conn, err := endpoint.Dial(t.Context(), v.Name)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	return conn
}

// wantRead reads the queue as if it had the given depth, and wants messages 0 to count-1.
func wantRead(t *testing.T, conn *amqp091.Conn, q broker.Queue, depth int64, options hold.Options, count int) {
	t.Helper()
	seen := 0
	_, err := hold.Read(t.Context(), conn, q, broker.QueueState{Ready: depth}, options, func(d hold.Delivery) error {
		if number := testbed.Number(d.Body); number != seen || d.Kind != message.FromQueue {
			return fmt.Errorf("message %d, of kind %d, came at position %d", number, d.Kind, seen)
		}
		seen++
		return nil
	})
	if err != nil || seen != count {
		t.Fatalf("read %d of %d messages: %v", seen, count, err)
	}
}

func TestAQuorumQueueReadInManyWindowsKeepsItsOrder(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		for _, single := range []bool{false, true} {
			v := b.VHost(t)
			v.Declare(t, "q", testbed.Quorum, amqp.Table{"x-single-active-consumer": single})
			v.Fill(t, "q", 700)
			conn, q := dial(t, v), broker.Queue{Name: "q", Type: config.Quorum, SingleActiveConsumer: single}
			for range 2 {
				wantRead(t, conn, q, 700, hold.Options{WindowBytes: 5200}, 700)
			}
			v.DrainInOrder(t, "q", 700)
		}
	})
}

func TestAQuorumQueueThatWasCountedShortIsReadWhole(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "q", testbed.Quorum, nil)
		v.Fill(t, "q", 100)
		conn, q := dial(t, v), broker.Queue{Name: "q", Type: config.Quorum}
		wantRead(t, conn, q, 0, hold.Options{}, 100)
		wantRead(t, conn, q, 40, hold.Options{}, 100)
		v.DrainInOrder(t, "q", 100)
	})
}

func TestAQuorumQueueOfLargeBodiesIsAskedForFewAtATime(t *testing.T) {
	t.Parallel()
	const depth, size = 20, 600 << 10
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "q", testbed.Quorum, nil)
		v.Publish(t, "", "q", depth, testbed.Numbered(0, size))
		observer := dial(t, v)
		var seen, mostAhead int64
		// The mean is of other messages, as lagging metrics may give.
		_, err := hold.Read(t.Context(), dial(t, v), broker.Queue{Name: "q", Type: config.Quorum}, broker.QueueState{Ready: depth},
			hold.Options{MeanSize: 10}, func(hold.Delivery) error {
				state, err := observer.Depth(t.Context(), "q")
				mostAhead = max(mostAhead, depth-state.Ready-seen)
				seen++
				return err
			})
		if err != nil || seen != depth || mostAhead != 1 {
			t.Errorf("read %d messages, with up to %d on their way at once: %v", seen, mostAhead, err)
		}
	})
}

func TestWindowsFollowLargeBodiesOnlyIfTheirMemoryIsReserved(t *testing.T) {
	t.Parallel()
	const depth, size = 9, 600 << 10
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Quorum, nil)
	v.Publish(t, "", "q", depth, testbed.Numbered(0, size))
	logEntries := map[bool]int64{}
	for _, granted := range []bool{false, true} {
		var asked int64
		result, err := hold.Read(t.Context(), dial(t, v), broker.Queue{Name: "q", Type: config.Quorum}, broker.QueueState{Ready: depth},
			hold.Options{Reserve: func(cost int64) bool { asked = cost; return granted }}, func(hold.Delivery) error { return nil })
		if logEntries[granted] = result.LogEntries; err != nil || asked < depth*size {
			t.Fatalf("asked for %d bytes: %v", asked, err)
		}
	}
	// Each window is one entry.
	if logEntries[false] <= depth || logEntries[true] >= logEntries[false] {
		t.Errorf("log entries, by whether memory was granted: %v", logEntries)
	}
	v.DrainInOrder(t, "q", depth)
}

// A 4.3 node nacks whatever the state machine, so the steps must keep the order on 4.2's too.
func TestNacksReturnEachMessageOnceAndInOrder(t *testing.T) {
	t.Parallel()
	for _, single := range []bool{false, true} {
		v := testbed.Source(t).VHost(t)
		v.Declare(t, "q", testbed.Quorum, map[string]any{"x-single-active-consumer": single})
		v.Fill(t, "q", 700)

		q := broker.Queue{Name: "q", Type: config.Quorum, Limited: true, DeliveryLimit: 20, SingleActiveConsumer: single}
		wantRead(t, dial(t, v), q, 700, hold.Options{Method: safety.Method{Return: safety.ByNack}, WindowBytes: 5200}, 700)

		counter := "x-delivery-count"
		if v.Broker.AtLeast(4, 3) {
			counter = "x-acquired-count"
		}
		for i, d := range v.Drain(t, "q", 700) {
			if testbed.Number(d.Body) != i || d.Headers[counter] != int64(1) || len(d.Headers) > 1 {
				t.Fatalf("single active consumer %v: position %d has message %s with headers %v", single, i, d.Body, d.Headers)
			}
		}
	}
}

func TestAQuorumQueueThatWasReportedEmptyIsReadOnlyIfAdmitted(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "q", testbed.Quorum, nil)
		v.Fill(t, "q", 100)
		refusal := errors.New("too deep")
		var found broker.QueueState
		seen := 0
		_, err := hold.Read(t.Context(), dial(t, v), broker.Queue{Name: "q", Type: config.Quorum}, broker.QueueState{},
			hold.Options{Admit: func(state broker.QueueState) error { found = state; return refusal }},
			func(hold.Delivery) error { seen++; return nil })
		if !errors.Is(err, refusal) || seen != 1 || found != (broker.QueueState{Ready: 100}) {
			t.Errorf("read %d messages of a queue found to be %+v: %v", seen, found, err)
		}
		v.DrainInOrder(t, "q", 100)
	})
}

func TestAnAbandonedReadEndsAndReturnsItsMessages(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Quorum, nil)
	v.Fill(t, "q", 2000)
	abandon := make(chan struct{})
	close(abandon)
	_, err := hold.Read(t.Context(), dial(t, v), broker.Queue{Name: "q", Type: config.Quorum}, broker.QueueState{Ready: 2000},
		hold.Options{Abandon: abandon, WindowBytes: 5200}, func(hold.Delivery) error { return nil })
	if !errors.Is(err, hold.ErrAbandoned) {
		t.Errorf("got %v", err)
	}
	v.DrainInOrder(t, "q", 2000)
}
