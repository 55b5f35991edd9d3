package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// PrivateExchangeRemedy is what a user needs for private exchanges.
const PrivateExchangeRemedy = `grant configure, write and read on "^rabbitmq-backup\." and write on the queue`

// checkRights refuses what the target would not let the restoring user publish over AMQP.
func (b *builder) checkRights(queues []*Queue) {
	if len(queues) == 0 {
		return
	}
	if b.target.Alarm {
		b.warn("the target has a memory or disk alarm; the restore waits until it clears")
		b.skip("any permission to publish that the management API does not show, while the target has an alarm")
	}
	b.checkSizes(queues)
	b.checkUserIDs(queues)
	if b.settings.PublishMode == config.PublishReplay {
		b.warn("publish_mode: replay sends each message wherever the target routes it: other queues may get copies, and no depth is verified")
	}
	for _, q := range queues {
		if q.Replayed {
			b.checkReplay(q)
		} else if exchange := b.target.Queues[q.Target].NoRoute; exchange != nil {
			b.refuseRoute(q, *exchange)
		}
	}
}

func (b *builder) checkSizes(queues []*Queue) {
	const remedy = "raise max_message_size in the target's rabbitmq.conf, or leave the queue out with restore.queues.exclude"
	if b.target.SizeAssumed {
		b.skip("the target's max_message_size, as nothing can be published there yet; its default is assumed")
	}
	for _, q := range queues {
		if size, most := q.LargestMessage(), b.target.MaxMessageSize; most > 0 && size > most {
			b.refuse("", fmt.Sprintf("queue %s has a message of %d bytes, but the target takes at most %d", q.Source, size, most), remedy)
		}
	}
}

func (b *builder) checkUserIDs(queues []*Queue) {
	if b.target.Impersonates == Yes || b.settings.UserID == config.UserIDDrop {
		return
	}
	var foreign []QueueName
	var example string
	for _, q := range queues {
		if id, found := q.ForeignUserID(b.target.User); found {
			foreign, example = append(foreign, q.Source), id
		}
	}
	switch {
	case len(foreign) == 0:
	case b.target.Impersonates == Unknown:
		b.skip("whether the restoring user has the impersonator tag, which messages with another's user_id need")
	default:
		b.refuse("restore.user_id",
			fmt.Sprintf("messages have the user_id of another user, such as %q, which %q may not publish: %s", example, b.target.User, Enumerate(foreign)),
			"give that login the impersonator tag, or set user_id: drop")
	}
}

func (b *builder) refuseRoute(q *Queue, exchange string) {
	alternative := ", or set publish_mode: direct-to-queue"
	if exchange == "" {
		exchange, alternative = "amq.default", `, or, if no message has a CC header, write on "amq.default"`
	}
	b.refuse("target.amqp_url",
		fmt.Sprintf("user %q lacks the permission to deliver to queue %s alone: exchange %q cannot be used for that, nor a private one",
			b.target.User, q.Target, exchange),
		PrivateExchangeRemedy+alternative)
}

func (b *builder) checkReplay(q *Queue) {
	for _, name := range q.Exchanges(b.work.Mapping) {
		cause := fmt.Sprintf("messages of queue %s are to be replayed to exchange %q, ", q.Source, name)
		switch exchange := b.target.Vhosts[q.Target.Vhost].Exchanges[name]; {
		case exchange.Missing:
			b.refuse("restore.exchange_mapping", cause+"which is missing on the target", "create it, or name another with exchange_mapping")
		case exchange.Internal:
			b.refuse("restore.publish_mode", cause+"which is internal", "name another with exchange_mapping, or set publish_mode: exchange")
		case exchange.Forbidden:
			b.refuse("target.amqp_url", cause+fmt.Sprintf("which user %q has no permission to write to", b.target.User), "grant it")
		}
	}
}
