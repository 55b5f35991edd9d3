package stream_test

import (
	"cmp"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestAnOutlineHasAChunksPlaceAndNumberWhateverItsSize(t *testing.T) {
	t.Parallel()
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		const largest = 900 << 10
		ctx, s := t.Context(), streamtest.New(t, b.VHost(t), "events", nil)
		client := streamtest.Client(t, streamtest.Settings(s.VHost))
		publisher, err := client.NewPublisher(ctx, s.Name, "ours", largest)
		if err != nil {
			t.Fatal(err)
		}
		defer publisher.Close()
		for i, size := range []int{10, largest, 200 << 10} {
			offset, number := int64(i), int64(i+1)
			var got [4]int64
			err := cmp.Or(publisher.Publish(ctx, number, make([]byte, size)), publisher.Flush(ctx), publisher.Wait(ctx, number),
				client.Outline(ctx, s.Name, offset, func(chunk *stream.Chunk) error {
					recorded, _ := chunk.Sequence("ours")
					got = [...]int64{chunk.First, chunk.Next, chunk.Messages(), recorded}
					return nil
				}))
			if want := [...]int64{offset, offset + 1, 1, number}; err != nil || got != want {
				t.Errorf("a chunk of %d bytes has first, next, count and number %v, want %v: %v", size, got, want, err)
			}
		}
	})
}
