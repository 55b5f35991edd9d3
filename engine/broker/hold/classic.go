package hold

import (
	"cmp"
	"context"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

const defaultGetsInFlight = 256

// classicReader takes a classic queue's messages.
type classicReader struct {
	held         *consumers
	in           *receiver
	watch        *watcher
	getsInFlight int
}

func (r classicReader) read(ctx context.Context) error {
	if !r.held.method.Get {
		if err := r.consume(ctx); !errors.Is(err, broker.ErrExclusive) {
			return err
		}
		// The application has an exclusive consumer, so the broker has closed our channel.
		r.held.channels, r.held.all = nil, nil
		r.held.method.Get, r.held.method.Return = true, safety.ByClosing
	}
	return r.get(ctx)
}

// consume needs no prefetch limit, because a classic queue sends no faster than we read.
func (r classicReader) consume(ctx context.Context) error {
	if err := r.held.add(ctx, 0); err != nil {
		return err
	}
	return r.watch.readToEnd(ctx, r.watch.await)
}

// get is for a queue that a consumer would harm, or would get nothing from.
func (r classicReader) get(ctx context.Context) error {
	if err := r.held.openChannel(ctx); err != nil {
		return err
	}
	inFlight := int64(cmp.Or(r.getsInFlight, defaultGetsInFlight))
	for asked, now := int64(0), r.in.progress(); now.emptyGets == 0; now = r.in.progress() {
		batch := min(inFlight, now.limit()-asked)
		if batch == 0 {
			return now.errAtLimit()
		}
		if err := r.held.channel().Get(ctx, r.held.queue.Name, int(batch)); err != nil {
			return err
		}
		asked += batch
		if reached, err := r.watch.await(ctx, asked); !reached {
			return err
		}
	}
	return nil
}
