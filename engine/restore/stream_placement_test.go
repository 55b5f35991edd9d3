package restore

import (
	"cmp"
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/broker/stream/streamtest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
)

func TestEntriesAreLocatedFromWhereverTheTrailEnded(t *testing.T) {
	t.Parallel()
	const total = 3
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	ctx, target := t.Context(), streamtest.New(t, testbed.Target(t).VHost(t), "events", nil)
	client := streamtest.Client(t, streamtest.Settings(target.VHost))
	r, events := &restore{journal: new(journal)}, &transfer{Transfer: Transfer{Target: QueueName{Name: target.Name}, Messages: total}}

	publisher, err := client.NewPublisher(ctx, target.Name, r.publisherName(events), 0)
	check(err)
	defer publisher.Close()
	for number := int64(1); number <= total; number++ {
		check(cmp.Or(publisher.Publish(ctx, number, []byte("ours")), publisher.Flush(ctx), publisher.Wait(ctx, number)))
		target.Append(t, []byte("another publisher's"))
	}

	want := runs{{1, 0, 1}, {2, 2, 1}, {3, 4, 1}}
	for through := range int64(4) {
		events.trailed = r.newPlacement(events)
		check(client.Read(ctx, target.Name, 0, through, events.trailed.add))
		place, err := r.locateEntries(ctx, client, events, nil)
		check(err)
		if place != events.trailed || place.found != total || place.firstForeign != 1 || !slices.Equal(place.runs, want) {
			t.Errorf("after a trail through offset %d: %+v", through, place)
		}
	}
	if place := r.placementSoFar(ctx, client, events, 1); place.found != 0 {
		t.Errorf("%d entries still count, with the first one trimmed", place.found)
	}
}
