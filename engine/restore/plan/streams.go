package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
)

// streamCheck decides which queues go over the stream protocol, and says what the others lose.
type streamCheck targetCheck

func (c streamCheck) run(queues []*Queue) {
	converted := map[string][]QueueName{}
	var reasons []string
	var unreachable, fromQueues, keepingUserIDs []QueueName
	for _, q := range queues {
		if q.Recorded.Protocol != manifest.OverStream {
			if q.TargetType() == config.Stream && q.Type != config.Stream && !q.OverAMQP10() {
				fromQueues = append(fromQueues, q.Target)
			}
			continue
		}
		switch reason := c.whyConverted(q); {
		case reason == "" && c.target.StreamPortErr == nil:
			q.Start.ViaStreamProtocol = true
			if c.settings.UserID == config.UserIDDrop && slices.ContainsFunc(q.Parts, func(p Part) bool { return len(p.Selected.UserIDs) > 0 }) {
				keepingUserIDs = append(keepingUserIDs, q.Target)
			}
			c.checkStream(q)
		case q.Start.ViaStreamProtocol:
			reason = cmp.Or(reason, fmt.Sprintf("the stream port is out of reach (%v)", c.target.StreamPortErr))
			c.refuse("target.stream_port", fmt.Sprintf("the restore of stream %s began over the stream protocol, but now %s", q.Target, reason),
				"undo that change and run the job again, or delete the stream to restore it from the start")
		case reason == "":
			// A port can fail between a dry run and the real one, so its failure alone never causes a conversion.
			unreachable = append(unreachable, q.Target)
		default:
			if converted[reason] == nil {
				reasons = append(reasons, reason)
			}
			converted[reason] = append(converted[reason], q.Target)
		}
	}
	if len(unreachable) > 0 {
		c.refuse("target.stream_port", fmt.Sprintf("stream %s needs the stream protocol, which is out of reach (%v)", unreachable[0], c.target.StreamPortErr),
			"enable the rabbitmq_stream plugin and check target.stream_port, or set stream_enabled: false to convert every stream's entries to AMQP 0-9-1, with loss")
	}
	for _, reason := range reasons {
		c.warnOf(converted[reason], "converted to AMQP 0-9-1, as "+reason+". That loses consumers' offsets and, where entries have them: "+
			strings.Join(amqp10.AnyLoss.Descriptions(), "; ")+". The streams concerned")
	}
	c.warnOf(fromQueues, "a stream drops headers that are tables or arrays unless named x-..., turns byte arrays into strings, "+
		"and refuses decimal headers. These streams get a queue's messages")
	c.warnOf(keepingUserIDs, "user_id: drop has no effect on streams, whose entries are restored byte for byte")
}

// whyConverted says why a stream's entries cannot be restored as they are, if they cannot.
func (c streamCheck) whyConverted(q *Queue) string {
	switch {
	case q.TargetType() != config.Stream:
		return "the target is not a stream"
	case q.Replayed:
		return "publish_mode is replay"
	case q.Started && !q.Start.ViaStreamProtocol:
		return "an earlier run began to convert the entries"
	case c.settings.StreamEnabled != nil && !*c.settings.StreamEnabled:
		return "stream_enabled is false"
	case c.target.Queues[q.Target].EntriesFit == No:
		return fmt.Sprintf("an entry of %d bytes does not fit the target's stream.frame_max (raise that in rabbitmq.conf)", q.LargestMessage)
	}
	return ""
}

func (c streamCheck) checkStream(q *Queue) {
	facts := c.target.Queues[q.Target]
	if facts.EntriesFit == Unknown {
		c.skip(fmt.Sprintf("whether the target's stream.frame_max fits the entries of %s, as no vhost can be opened yet", q.Source))
	}
	allowed := facts.MayPublishToStream != No
	if vhost := c.work.Vhosts[q.Target.Vhost]; vhost.Permission != nil {
		allowed = vhost.Topology.Permits(vhost.Permission.Write, q.Target.Name) && vhost.Topology.Permits(vhost.Permission.Read, q.Target.Name)
	}
	if !allowed {
		c.refuse("target.amqp_url", fmt.Sprintf("user %q lacks read or write permission on stream %s", c.target.User, q.Target), "grant the user both permissions on the stream")
	} else if facts.MayPublishToStream == Unknown {
		c.skip(fmt.Sprintf("the permission to publish to stream %s, while the target has a disk alarm", q.Target))
	}
}
