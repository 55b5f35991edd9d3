package restore

import (
	"context"
	"errors"
	"math"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// trailGrace lets a reader that is just behind the publisher reach the end, and leave in good order.
const trailGrace = 250 * time.Millisecond

var errAllFound = errors.New("every restored entry has been found")

// placement is where a transfer's entries are in the target. Nothing but the
// stream itself can tell: confirms carry no offset, and the broker takes up some
// for its own records.
type placement struct {
	publisher string
	total     int64

	// next is the first offset that has not been looked at.
	next int64
	runs runs
	// recorded is the highest number that the broker has noted, and last the highest placed.
	recorded, last int64
	found          int64
	shared         bool
	// firstForeign is the offset of the first message that is not ours.
	firstForeign int64
	// check, if set, sees each entry of the chunks that have ours.
	check func(offset int64, entry []byte) error
}

func (r *restore) newPlacement(t *transfer) *placement {
	return &placement{publisher: r.publisherName(t), total: t.Messages, next: t.progress.StreamStart, firstForeign: math.MaxInt64}
}

func (p *placement) add(chunk *stream.Chunk) error {
	p.next, p.recorded = chunk.Next, max(p.recorded, chunk.Sequence(p.publisher))
	last := p.recorded
	ours := min(last-p.last, chunk.Messages())
	if ours < chunk.Messages() {
		p.firstForeign, p.shared = min(p.firstForeign, chunk.First), p.shared || ours > 0
	}
	if ours == 0 {
		return nil
	}
	p.runs, p.last, p.found = p.runs.with(run{last - ours + 1, chunk.First, ours}), last, p.found+ours
	if p.check != nil {
		if err := chunk.Each(p.check); err != nil {
			return err
		}
	}
	if last == p.total {
		return errAllFound
	}
	return nil
}

// trail places a transfer's entries as they are published, while the broker
// has them in memory. Verification reads whatever it leaves, so it may fail.
func (r *restore) trail(ctx context.Context, client *stream.Client, t *transfer) (stop func()) {
	if r.settings.Verify == config.VerifyContent || !r.target.hasNoLimits() {
		return func() {}
	}
	place := r.newPlacement(t)
	ctx, cancel := context.WithCancel(ctx)
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		_ = client.Read(ctx, t.Target.Name, place.next, stream.Forever, place.add)
	}()
	return func() {
		defer cancel()
		defer time.AfterFunc(trailGrace, cancel).Stop()
		<-ended
		t.trailed = place
	}
}

// placementSoFar returns what trail found, if the stream is still that one and
// has trimmed none of it. Otherwise the search starts again.
func (r *restore) placementSoFar(ctx context.Context, client *stream.Client, t *transfer, first int64) *placement {
	if p := t.trailed; p != nil && p.found > 0 && first <= p.runs[0].offset {
		if stored, err := client.Sequence(ctx, t.Target.Name, p.publisher); err == nil && stored == p.total {
			return p
		}
	}
	return r.newPlacement(t)
}

// locateEntries reads as much of the stream as trail has not, and shows it to compared, if that is set.
func (r *restore) locateEntries(ctx context.Context, client *stream.Client, t *transfer, compared *comparison) (*placement, error) {
	status, err := client.Status(ctx, t.Target.Name, nil)
	if err != nil || status.Empty {
		return r.newPlacement(t), err
	}
	place := r.placementSoFar(ctx, client, t, status.First)
	if compared != nil {
		place.check = compared.check
	}
	if place.last < place.total {
		err = client.Read(ctx, t.Target.Name, place.next, status.LastChunk, place.add)
	}
	if errors.Is(err, errAllFound) {
		err = nil
	}
	return place, err
}
