package frames_test

import (
	"bytes"
	"errors"
	"testing"

	"github.com/google/go-cmp/cmp"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/frames"
)

func TestMain(m *testing.M) { testbed.Main(m) }

func TestPropertiesSurviveTheBroker(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		v := b.VHost(t)
		v.Declare(t, "q", testbed.Classic, nil)
		samples := frames.Samples(testbed.Username)
		for i, want := range samples {
			body := bytes.Repeat([]byte{0xce}, i*200_000)
			frames.Publish(t, v.URL(), frames.Message{RoutingKey: "q", Properties: want.Encode(), Body: body})
			got := frames.Read(t, v.URL(), "q", 1)[0]
			if diff := cmp.Diff(want, got.Parsed(t)); diff != "" {
				t.Errorf("sample %d (-want +got):\n%s", i, diff)
			}
			if got.RoutingKey != "q" || !bytes.Equal(got.Body, body) {
				t.Errorf("sample %d came back with key %q and %d bytes", i, got.RoutingKey, len(got.Body))
			}
		}
		v.WaitDepth(t, "q", 0)
	})
}

func TestAnotherClientReadsTheSameValues(t *testing.T) {
	t.Parallel()
	v := testbed.Source(t).VHost(t)
	v.Declare(t, "q", testbed.Classic, nil)
	properties := frames.Properties{AppID: new("shop"), Headers: frames.Table{
		{Name: "n", Value: frames.Int16(-2)},
		{Name: "price", Value: frames.Decimal(2, 995)},
		{Name: "list", Value: frames.Array(frames.Float64(0.5), frames.Void())},
	}}
	frames.Publish(t, v.URL(), frames.Message{RoutingKey: "q", Properties: properties.Encode()})

	got := v.Drain(t, "q", 1)[0]
	want := amqp.Table{"n": int16(-2), "price": amqp.Decimal{Scale: 2, Value: 995}, "list": []any{0.5, nil}}
	if diff := cmp.Diff(want, got.Headers); diff != "" || got.AppId != "shop" {
		t.Errorf("app id %q, headers (-want +got):\n%s", got.AppId, diff)
	}
}

func TestParseRefusesEveryTruncation(t *testing.T) {
	t.Parallel()
	raw := frames.Properties{Headers: frames.EveryType(), AppID: new("shop")}.Encode()
	for size := range raw {
		if _, err := frames.Parse(raw[:size]); err == nil {
			t.Errorf("accepted the first %d of %d bytes", size, len(raw))
		}
	}
}

func TestHoldReturnsAllThatFloodPublished(t *testing.T) {
	t.Parallel()
	const count = 4500
	v := testbed.Source(t).VHost(t)
	queues := []string{testbed.Classic, testbed.Quorum}
	for _, queue := range queues {
		v.Declare(t, queue, queue, nil)
	}
	contents := []frames.Content{frames.Prepare(frames.Properties{}.Encode(), []byte("x"))}
	err := frames.Session(t.Context(), v.URL(), func(c *frames.Conn) error {
		return errors.Join(c.Flood(queues, count, contents), c.Hold(queues[0], count), c.Hold(queues[1], count))
	})
	if err != nil {
		t.Fatal(err)
	}
	for _, queue := range queues {
		if last := v.Drain(t, queue, count)[count-1]; !last.Redelivered {
			t.Errorf("the last message of %s was never held", queue)
		}
	}
}
