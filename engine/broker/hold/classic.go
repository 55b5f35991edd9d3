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
	held         holder
	method       safety.Method
	in           *receiver
	watch        *watcher
	getsInFlight int
}

func (r classicReader) read(ctx context.Context) error {
	held, canGet := r.held.(*consumers)
	if !r.method.Get {
		if err := r.consume(ctx); !errors.Is(err, broker.ErrExclusive) || !canGet {
			return err
		}
		// The application has an exclusive consumer, so the broker has closed our channel.
		held.channels, held.all, held.method.Return = nil, nil, safety.ByClosing
	}
	r.watch.usesGet = true
	return r.get(ctx, held)
}

// consume needs no prefetch limit, because a classic queue sends no faster than we read.
func (r classicReader) consume(ctx context.Context) error {
	if err := r.held.add(ctx, 0); err != nil {
		return err
	}
	return r.watch.readToEnd(ctx, r.watch.await)
}

// get is for a queue that a consumer would harm, or would get nothing from.
func (r classicReader) get(ctx context.Context, held *consumers) error {
	if err := held.openChannel(ctx); err != nil {
		return err
	}
	inFlight := int64(cmp.Or(r.getsInFlight, defaultGetsInFlight))
	for asked, now := int64(0), r.in.progress(); now.emptyGets == 0; now = r.in.progress() {
		batch := min(inFlight, now.limit()-asked)
		if batch == 0 {
			return now.errAtLimit()
		}
		if err := held.channel().Get(ctx, held.queue.Name, int(batch)); err != nil {
			return err
		}
		asked += batch
		if reached, err := r.watch.await(ctx, asked); !reached {
			return err
		}
	}
	return nil
}
