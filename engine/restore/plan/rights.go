package plan

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// PrivateExchangeRights is what a user needs for private exchanges.
const PrivateExchangeRights = `configure, write and read permission on "^rabbitmq-backup\.", and write permission on the queue`

// rightsCheck refuses what the target would not let the restoring user publish over AMQP.
type rightsCheck targetCheck

func (c rightsCheck) run(queues []*Queue) {
	if len(queues) == 0 {
		return
	}
	if c.target.Alarm {
		c.warn("the target has a memory or disk alarm. The restore waits until the alarm clears")
		c.skip("any permission to publish that the management API does not show, while the target has an alarm")
	}
	if c.target.ExchangesUntried {
		c.skip("write permission on exchanges, which the management API does not show and which is not tried on an untested RabbitMQ release")
	}
	c.checkSizes(queues)
	c.checkUserIDs(queues)
	if c.settings.PublishMode == config.PublishReplay {
		c.warn("publish_mode: replay sends each message wherever the target routes it: other queues may get copies, and no depth is verified")
	}
	for _, q := range queues {
		if q.Replayed {
			c.checkReplay(q)
		} else if exchange := c.target.Queues[q.Target].NoRoute; exchange != nil {
			c.refuseRoute(q, *exchange)
		}
	}
}

func (c rightsCheck) checkSizes(queues []*Queue) {
	const remedy = "raise max_message_size in the target's rabbitmq.conf, or leave the queue out with restore.queues.exclude"
	if c.target.SizeAssumed {
		c.skip("the target's max_message_size, as nothing can be published there yet. The default is assumed")
	}
	for _, q := range queues {
		if size, most := q.LargestMessage, c.target.MaxMessageSize; most > 0 && size > most {
			c.refuse("", fmt.Sprintf("queue %s has a message of %d bytes, but the target takes at most %d", q.Source, size, most), remedy)
		}
	}
}

func (c rightsCheck) checkUserIDs(queues []*Queue) {
	if c.target.Impersonates == Yes || c.settings.UserID == config.UserIDDrop {
		return
	}
	var foreign []QueueName
	var example string
	for _, q := range queues {
		if id, found := q.ForeignUserID(c.target.User); found {
			foreign, example = append(foreign, q.Source), id
		}
	}
	switch {
	case len(foreign) == 0:
	case c.target.Impersonates == Unknown:
		c.skip("whether the restoring user has the impersonator tag, which messages with another user's user_id need")
	default:
		c.refuse("restore.user_id",
			fmt.Sprintf("messages have the user_id of another user, such as %q, which %q may not publish: %s", example, c.target.User, Enumerate(foreign)),
			"give the restoring user the impersonator tag, or set user_id: drop")
	}
}

func (c rightsCheck) refuseRoute(q *Queue, exchange string) {
	alternative := ". Otherwise set publish_mode: direct-to-queue"
	if exchange == "" {
		exchange, alternative = "amq.default", `. If no message has a CC header, write permission on "amq.default" is enough`
	}
	c.refuse("target.amqp_url",
		fmt.Sprintf("user %q lacks the permission to publish to queue %s without reaching other queues, both through exchange %q and through a private exchange",
			c.target.User, q.Target, exchange),
		"grant the user "+PrivateExchangeRights+alternative)
}

func (c rightsCheck) checkReplay(q *Queue) {
	for _, name := range q.Exchanges(c.work.Mapping) {
		cause := fmt.Sprintf("messages of queue %s are to be replayed to exchange %q, ", q.Source, name)
		switch exchange := c.target.Vhosts[q.Target.Vhost].Exchanges[name]; {
		case exchange.Missing:
			c.refuse("restore.exchange_mapping", cause+"which is missing on the target", "create the exchange, or name another with exchange_mapping")
		case exchange.Internal:
			c.refuse("restore.publish_mode", cause+"which is internal", "name another exchange with exchange_mapping, or set publish_mode: exchange")
		case exchange.Forbidden:
			c.refuse("target.amqp_url", cause+fmt.Sprintf("which user %q has no permission to write to", c.target.User), "grant the user write permission on the exchange")
		}
	}
}
