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
	"terraform-provider-rabbitmqbackup/engine/restore/routing"
)

const impersonatorTag = "impersonator"

// checkRights refuses what the target would not let the restoring user publish.
func (r *restore) checkRights(ctx context.Context, transfers []*transfer) error {
	transfers = filter(transfers, func(t *transfer) bool { return !t.progress.Numbered })
	if len(transfers) == 0 {
		return nil
	}
	err := r.target.withTrials(ctx, r.target.door, func(ctx context.Context, conn *broker.Conn) error {
		if err := r.checkSizes(ctx, conn, transfers); err != nil {
			return err
		}
		return r.checkUserIDs(ctx, conn, transfers)
	})
	if err == nil {
		err = r.checkWays(ctx, transfers)
	}
	if errors.Is(err, errBlocked) {
		r.warn("the target has a memory or disk alarm; the restore waits until it clears")
		r.skip("message sizes and the right to publish, while the target has an alarm")
		return nil
	}
	return err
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
		r.skip("the target's max_message_size, as no vhost can be opened yet; its default is assumed")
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
	if after := r.target.topology.After(); after != nil {
		if user, known := after.User(r.target.endpoint.Username); known {
			return slices.Contains(user.Tags, impersonatorTag), nil
		}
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
			err = r.target.withTrials(ctx, v, checkAll)
		}
		if err != nil {
			return err
		}
	}
	var atRisk []QueueName
	for _, t := range filter(transfers, func(t *transfer) bool { return t.lacksPrivate }) {
		atRisk = append(atRisk, t.Target)
	}
	r.warnOf(atRisk, "a message that its exchange or CC header would also take elsewhere stops the restore, unless you "+privateRemedy)
	return nil
}

// checkOwnWay refuses a queue that needs a private exchange and cannot have one.
func (r *restore) checkOwnWay(ctx context.Context, conn *broker.Conn, v *vhost, t *transfer) error {
	if allowed, err := v.mayUsePrivate(ctx, conn, t.Target.Name); allowed || err != nil {
		return err
	}
	exchanges, alternative := r.exchangesOf(t), ", or set publish_mode: direct-to-queue"
	if r.settings.PublishMode == config.PublishDirect {
		exchanges = []string{""}
	}
	for _, name := range exchanges {
		allowed, err := v.mayWrite(ctx, conn, name)
		if err != nil {
			return err
		}
		exchange, known := v.routes().Exchange(name)
		if allowed && (name == "" || known && !exchange.Internal && routing.Predictable(exchange.Type)) {
			continue
		}
		if name == "" {
			name, alternative = "amq.default", `, or write on "amq.default"`
		}
		r.refuse("target.amqp_url",
			fmt.Sprintf("user %q lacks the permission to deliver to queue %s: exchange %q cannot be used, nor a private one", v.user, t.Target, name),
			privateRemedy+alternative)
		return nil
	}
	t.lacksPrivate = true
	return nil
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
