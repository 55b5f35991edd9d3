package backup

import (
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// unlistedStreams returns the streams that an earlier run began and the listing
// lacks. A listing does not show that a stream was deleted, so each is read like
// any other: the read goes on, or the broker itself says that the stream is gone.
func (s *source) unlistedStreams(begun []manifest.Queue, listed []queue) (unlisted []queue) {
	known := streamKeys(listed)
	for _, entry := range begun {
		if _, isListed := known[manifest.QueueKey(entry.Vhost, entry.Name)]; isListed || entry.QueueType != config.Stream || isGone(entry) {
			continue
		}
		unlisted = append(unlisted, queue{
			Queue: management.Queue{Vhost: entry.Vhost, Name: entry.Name, Type: config.Stream, Durable: entry.Durable, Arguments: entry.Arguments},
			rules: definitions.Rules{
				Queue: definitions.Queue{Vhost: entry.Vhost, Name: entry.Name, Type: config.Stream, Arguments: definitions.TableOf(entry.Arguments)},
			},
			events: s.observer.Queue(entry.Vhost, entry.Name, config.Stream),
		})
	}
	return unlisted
}
