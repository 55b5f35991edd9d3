package verify

import (
	"cmp"
	"context"
	"reflect"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/verify/offsets"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

// mixedStream has a publisher's entries in chunks of 1 to 4, among another's, stored
// offsets and, as its files are small, the broker's own records.
func mixedStream(t *testing.T, publisherName string) (target streamtest.Stream, total int64) {
	t.Helper()
	ctx := t.Context()
	target = streamtest.New(t, testbed.Target(t).VHost(t), "events", map[string]any{"x-stream-max-segment-size-bytes": 3000})
	publisher, err := streamtest.Client(t, streamtest.Settings(target.VHost)).NewPublisher(ctx, target.Name, publisherName, 0)
	if err != nil {
		t.Fatal(err)
	}
	defer publisher.Close()
	for chunk := range 200 {
		switch chunk {
		case 0, 60, 61, 140:
			target.Append(t, []byte("theirs"))
		case 100:
			target.StoreOffset(t, "app", 1)
		}
		for range max(1, chunk%7-2) {
			total++
			err = cmp.Or(err, publisher.Publish(ctx, total, []byte("ours")))
		}
		if err := cmp.Or(err, publisher.Flush(ctx), publisher.Wait(ctx, total)); err != nil {
			t.Fatal(err)
		}
	}
	target.Append(t, []byte("theirs"))
	return target, total
}

// trimmedReader starts late, as retention would make it, and counts chunks.
type trimmedReader struct {
	*stream.Client
	first  int64
	chunks int
}

func (r *trimmedReader) Read(ctx context.Context, name string, from, through int64, visit func(*stream.Chunk) error) error {
	return r.Client.Read(ctx, name, max(from, r.first), through, func(chunk *stream.Chunk) error {
		r.chunks++
		return visit(chunk)
	})
}

func (r *trimmedReader) Outline(ctx context.Context, name string, offset int64, visit func(*stream.Chunk) error) error {
	r.chunks++
	return r.Client.Outline(ctx, name, max(offset, r.first), visit)
}

func TestSkippingPlacesEntriesWhereTheyAre(t *testing.T) {
	t.Parallel()
	const publisher = "restore"
	events := new(plan.Queue).Tally()
	target, total := mixedStream(t, publisher)
	events.Target.Name, events.Messages = target.Name, total
	client, end := streamtest.Client(t, streamtest.Settings(target.VHost)), target.Status(t).LastChunk
	locate := func(trimmed, shortest, perFile int64) (place *placement, chunks int) {
		place, reader := newPlacement(events, publisher), &trimmedReader{Client: client, first: trimmed}
		place.perFile = perFile
		if err := place.locate(t.Context(), reader, end, shortest); err != nil {
			t.Fatal(err)
		}
		return place, reader.chunks
	}

	var want offsets.Runs
	ours := slices.DeleteFunc(target.Read(t), func(e streamtest.Entry) bool { return string(e.Bytes) != "ours" })
	for i, entry := range ours {
		want = want.With(offsets.Run{Number: int64(i) + 1, Offset: entry.Offset, Count: 1})
	}
	_, all := locate(0, total, 0)
	for _, perFile := range []int64{20, 60, total} {
		if place, chunks := locate(0, 0, perFile); !slices.Equal(place.runs, want) || place.found != total || chunks >= all {
			t.Errorf("read %d of %d chunks, and found %d entries in %v; want %d in %v", chunks, all, place.found, place.runs, total, want)
		}
	}
	for _, run := range want[1:] {
		read, _ := locate(run.Offset-1, total, run.Count)
		skipped, _ := locate(run.Offset-1, run.Number%2*20, run.Count)
		if !reflect.DeepEqual(skipped, read) {
			t.Errorf("from offset %d on, skipping gives %+v, and reading %+v", run.Offset-1, skipped, read)
		}
	}
}
