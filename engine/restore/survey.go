package restore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/content"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

const (
	// Inspections cost a round trip each, and the broker next to nothing.
	inspectors     = 8
	inspectionsRun = 64
	// A stream's count is refreshed every five seconds.
	streamCountPatience = 15 * time.Second
	recountInterval     = 250 * time.Millisecond
)

// survey finds out which target queues exist, how deep they are and what
// governs them.
func (r *restore) survey(ctx context.Context, transfers []*transfer) error {
	before := r.target.topology.Before()
	var visible []*transfer
	for _, t := range transfers {
		v := r.target.vhosts[t.Target.Vhost]
		t.rules = v.rulesOf(t)
		switch {
		case v.refused:
			t.presence = unusable
		case v.after != nil && !before.Has(definitions.QueueKey(v.name, t.Target.Name)):
			t.presence = absent
		case v.open:
			visible = append(visible, t)
		}
	}
	if err := r.inspect(ctx, visible); err != nil {
		return err
	}
	for _, t := range filter(visible, func(t *transfer) bool { return t.presence == unusable }) {
		r.refuseUnusable(t)
	}
	return nil
}

func (r *restore) refuseUnusable(t *transfer) {
	if errors.Is(t.obstacle, broker.ErrDenied) {
		// From 4.2.6 even a passive declare needs a permission.
		r.refuse("target.amqp_url",
			fmt.Sprintf("user %q lacks the permission to count the messages in queue %s: %v", r.target.vhosts[t.Target.Vhost].user, t.Target, t.obstacle),
			"grant that user read on the queue; RabbitMQ 4.2.6 and 4.3.0 need configure instead")
		return
	}
	r.refuse("restore.queue_mapping", fmt.Sprintf("queue %s cannot be used: %v", t.Target, t.obstacle),
		"clear that on the target, or restore into another queue with queue_mapping")
}

// inspect sets each transfer's presence and state.
func (r *restore) inspect(ctx context.Context, transfers []*transfer) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(min(inspectors, r.target.connections))
	for len(transfers) > 0 {
		vhost, n := transfers[0].Target.Vhost, 1
		for n < min(len(transfers), inspectionsRun) && transfers[n].Target.Vhost == vhost {
			n++
		}
		run := transfers[:n]
		transfers = transfers[n:]
		group.Go(func() error {
			return r.target.pool.Use(ctx, vhost, func(conn *broker.Conn) error { return r.inspectRun(ctx, conn, run) })
		})
	}
	return group.Wait()
}

func (r *restore) inspectRun(ctx context.Context, conn *broker.Conn, transfers []*transfer) (err error) {
	for _, t := range transfers {
		switch t.state, err = r.depth(ctx, conn, t); {
		case err == nil:
			t.presence = present
		case errors.Is(err, broker.ErrNotFound):
			t.presence = absent
		case errors.Is(err, broker.ErrExclusive), errors.Is(err, broker.ErrDenied), errors.Is(err, broker.ErrUnavailable):
			t.presence, t.obstacle = unusable, err
		default:
			return fmt.Errorf("look at queue %s: %w", t.Target, err)
		}
	}
	return nil
}

// depth is the one source of a target queue's depth, for plans and verification.
func (r *restore) depth(ctx context.Context, conn *broker.Conn, t *transfer) (broker.QueueState, error) {
	if t.targetType() == config.Stream {
		return r.streamDepth(ctx, conn, t)
	}
	return conn.Depth(ctx, t.Target.Name)
}

// shortfalls returns the inspected transfers whose queues hold fewer messages
// than were confirmed, with nothing to explain it.
func (r *restore) shortfalls(ctx context.Context, transfers []*transfer) ([]*transfer, error) {
	isShort := func(t *transfer) bool { return t.presence == present && t.missing() > 0 && r.explainLoss(t) == "" }
	for _, t := range filter(transfers, isShort) {
		if err := r.countExpired(ctx, t); err != nil {
			return nil, err
		}
	}
	for deadline := time.Now().Add(streamCountPatience); ; {
		transfers = filter(transfers, isShort)
		lagging := filter(transfers, func(t *transfer) bool { return t.targetType() == config.Stream })
		if len(lagging) == 0 || time.Now().After(deadline) {
			return transfers, nil
		}
		if err := wait.For(ctx, recountInterval); err != nil {
			return nil, err
		}
		if err := r.inspect(ctx, lagging); err != nil {
			return nil, err
		}
	}
}

// countExpired reads the messages' own TTLs, which the manifest does not have.
func (r *restore) countExpired(ctx context.Context, t *transfer) error {
	if t.expired = 0; t.targetType() == config.Stream || !t.expires() || !r.readable {
		return nil
	}
	records := r.newFeed(ctx, t, 0)
	defer records.close()
	editor := r.newEditor(t, new(Delivery))
	for range t.progress.Confirmed {
		record, err := records.next(neverIdle)
		if err == nil {
			err = editor.load(record)
		}
		if err != nil {
			return err
		}
		text, _ := editor.properties.Text(content.Expiration)
		if ttl, err := strconv.ParseInt(string(text), 10, 64); err == nil && t.hasOutlived(ttl) {
			t.expired++
		}
	}
	return nil
}

// explainLoss says why a queue may hold fewer messages than it was given, if
// anything does.
func (r *restore) explainLoss(t *transfer) string {
	age, ages := t.rules.Bound("max-age")
	_, bounded := t.rules.Bound("max-length-bytes")
	switch {
	case r.settings.PublishMode == config.PublishReplay:
		return "replayed messages go wherever the target routes them"
	case t.targetType() == config.Stream:
		if ages && (bounded || t.hasOutlived(age)) || t.rules.Trims() && t.progress.Existing > 0 {
			return "its retention removes old messages"
		}
	case t.state.Consumers > 0 || t.progress.Consumed:
		return "consumers have been attached"
	case t.missing() <= t.mayHaveExpired():
		return "its messages have a TTL"
	}
	return ""
}
