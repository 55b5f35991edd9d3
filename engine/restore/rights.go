package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
)

const impersonatorTag = "impersonator"

// checkRights refuses what the target would not let the restoring user publish.
func (r *restore) checkRights(ctx context.Context, transfers []*transfer) error {
	transfers = filter(transfers, func(t *transfer) bool { return !t.progress.Numbered })
	if len(transfers) == 0 {
		return nil
	}
	err := r.withTrials(ctx, r.target.door, func(ctx context.Context, conn *broker.Conn) error {
		if err := r.checkSizes(ctx, conn, transfers); err != nil {
			return err
		}
		return r.checkUserIDs(ctx, conn, transfers)
	})
	if err != nil {
		return err
	}
	return r.checkWays(ctx, transfers)
}

func (r *restore) checkSizes(ctx context.Context, conn *broker.Conn, transfers []*transfer) error {
	const remedy = "raise max_message_size in the target's rabbitmq.conf, or leave the queue out with restore.queues.exclude"
	var largest int64
	for _, t := range transfers {
		largest = max(largest, t.largestMessage())
	}
	most := r.target.version.DefaultMaxMessageSize()
	if conn != nil {
		var err error
		if most, err = maxMessageSize(ctx, conn, largest); err != nil {
			return err
		}
	} else {
		r.skip("the target's max_message_size, as nothing can be published there yet; its default is assumed")
	}
	for _, t := range transfers {
		if size := t.largestMessage(); size > most {
			r.refuse("", fmt.Sprintf("queue %s has a message of %d bytes, but the target takes at most %d", t.Source, size, most), remedy)
		}
	}
	return nil
}

func (r *restore) checkUserIDs(ctx context.Context, conn *broker.Conn, transfers []*transfer) error {
	user := r.target.endpoint.Username
	var foreign []QueueName
	var example string
	for _, t := range transfers {
		ids := t.distinct(func(p *part) []string { return p.UserIDs })
		if i := slices.IndexFunc(ids, func(id string) bool { return id != user }); i >= 0 {
			foreign, example = append(foreign, t.Source), ids[i]
		}
	}
	if len(foreign) == 0 || r.settings.UserID == config.UserIDDrop {
		return nil
	}
	allowed, err := r.mayImpersonate(ctx, conn, example)
	if err == nil && !allowed {
		r.refuse("restore.user_id",
			fmt.Sprintf("messages have the user_id of another user, such as %q, which %q may not publish: %s", example, user, enumerate(foreign)),
			"give that login the impersonator tag, or set user_id: drop")
	}
	return err
}

func (r *restore) mayImpersonate(ctx context.Context, conn *broker.Conn, other string) (bool, error) {
	if tags, known := r.target.topology.Tags(r.target.endpoint.Username); known {
		return slices.Contains(tags, impersonatorTag), nil
	}
	if conn != nil {
		err := tryPublish(ctx, conn, "", trialName, amqp.Publishing{UserId: other})
		if says(err, "user_id") {
			return false, nil
		}
		if !errors.Is(err, broker.ErrDenied) {
			return true, err
		}
	}
	r.skip("whether the restoring user has the impersonator tag, which messages with another's user_id need")
	return true, nil
}

// checkWays checks that each queue's messages have a way to it.
func (r *restore) checkWays(ctx context.Context, transfers []*transfer) error {
	byVhost := map[string][]*transfer{}
	for _, t := range transfers {
		byVhost[t.Target.Vhost] = append(byVhost[t.Target.Vhost], t)
	}
	check := r.checkOwnWay
	if r.settings.PublishMode == config.PublishReplay {
		r.warn("publish_mode: replay sends each message wherever the target routes it: other queues may get copies, and no depth is verified")
		check = r.checkReplay
	}
	for _, name := range slices.Sorted(maps.Keys(byVhost)) {
		v := r.target.vhosts[name]
		checkAll := func(ctx context.Context, conn *broker.Conn) error {
			for _, t := range byVhost[name] {
				if err := check(ctx, conn, v, t); err != nil {
					return err
				}
			}
			return nil
		}
		var err error
		if v.permission != nil {
			err = checkAll(ctx, nil)
		} else {
			err = r.withTrials(ctx, v, checkAll)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// checkOwnWay refuses a queue that needs a private exchange and cannot have one.
// Only the messages' keys and headers tell whether it does, so they are read.
func (r *restore) checkOwnWay(ctx context.Context, conn *broker.Conn, v *vhost, t *transfer) error {
	if allowed, err := v.mayUsePrivate(ctx, conn, t.Target.Name); allowed || err != nil || !r.readable {
		return err
	}
	records := r.newFeed(ctx, t, t.progress.Confirmed)
	defer records.close()
	editor, router := r.newEditor(t, new(Delivery)), r.newRouter(t, conn)
	for range t.remaining() {
		record, err := records.next(neverIdle)
		if err != nil {
			return err
		}
		if err := editor.load(record); err != nil {
			return err
		}
		if suits, err := router.retarget(ctx, &editor.message, editor.properties.Headers()); err != nil {
			return err
		} else if !suits {
			r.refuseWay(v, t, string(editor.message.Exchange))
			break
		}
	}
	return nil
}

func (r *restore) refuseWay(v *vhost, t *transfer, exchange string) {
	alternative := ", or set publish_mode: direct-to-queue"
	if exchange == "" {
		exchange, alternative = "amq.default", `, or, if no message has a CC header, write on "amq.default"`
	}
	r.refuse("target.amqp_url",
		fmt.Sprintf("user %q lacks the permission to deliver to queue %s alone: exchange %q cannot be used for that, nor a private one", v.user, t.Target, exchange),
		privateRemedy+alternative)
}

func (r *restore) checkReplay(ctx context.Context, conn *broker.Conn, v *vhost, t *transfer) error {
	for _, name := range r.exchangesOf(t) {
		exists, err := v.hasExchange(ctx, conn, name)
		if err != nil {
			return err
		}
		allowed, err := v.mayWrite(ctx, conn, name)
		if err != nil {
			return err
		}
		cause := fmt.Sprintf("messages of queue %s are to be replayed to exchange %q, ", t.Source, name)
		switch exchange, _ := v.routes().Exchange(name); {
		case !exists:
			r.refuse("restore.exchange_mapping", cause+"which is missing on the target", "create it, or name another with exchange_mapping")
		case exchange.Internal:
			r.refuse("restore.publish_mode", cause+"which is internal", "name another with exchange_mapping, or set publish_mode: exchange")
		case !allowed:
			r.refuse("target.amqp_url", cause+fmt.Sprintf("which user %q has no permission to write to", v.user), "grant it")
		}
	}
	return nil
}

// exchangesOf returns the target's names of the exchanges that a queue's messages came by.
func (r *restore) exchangesOf(t *transfer) []string {
	names := t.distinct(func(p *part) []string { return p.Exchanges })
	for i, name := range names {
		names[i] = r.prepared.Mapping.Exchange(name)
	}
	return names
}
