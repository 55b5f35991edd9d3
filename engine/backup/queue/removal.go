package queue

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
)

// Inspection is what is known about a queue just before its messages are removed.
type Inspection struct {
	safety.Facts

	// Listed is the queue as the latest listing has it.
	Listed discover.Queue
	Stats  management.QueueStats
	// Unacknowledged is how many messages other clients hold, or nil if that is unknown.
	Unacknowledged *int64
}

// InspectForRemoval gathers the facts as a read does, but leaves min_messages to the caller. Unless it
// is for a dry run, it first takes the vhost's lock, and waits until no other backup holds the messages.
func (s *Source) InspectForRemoval(ctx context.Context, conn *amqp091.Conn, q discover.Queue, dryRun bool) (Inspection, error) {
	if err := checkReadable(q); err != nil {
		return Inspection{}, err
	}
	inspector := *s.inspector
	inspector.settings.MinMessages = 0
	a := &admission{queue: q, inspector: &inspector}
	var access vhostAccess
	var facts *queueFacts
	var err error
	if dryRun {
		if access, err = s.locks.preview(ctx, conn, q.Vhost); err == nil {
			facts, err = inspector.inspect(ctx, conn, q, access)
		}
	} else if access, err = s.locks.acquire(ctx, q.Vhost); err == nil {
		facts, err = a.inspectAlone(ctx, conn, access)
	}
	if err != nil {
		return Inspection{}, err
	}
	if facts.stats.Messages == nil && facts.State.Ready > 0 && !dryRun { // A drain checks the queue's bytes, at any depth.
		facts.addStats(inspector.catalog.Stats(ctx, q.Vhost, q.Name))
	}
	facts.AMQP10 = s.protocols.WantsAMQP10(ctx, q)
	return Inspection{Facts: facts.Facts, Listed: a.queue, Stats: facts.stats, Unacknowledged: facts.unacknowledged()}, nil
}

// FreeMemory returns how much of the broker's memory reads may use now. It is below zero during an alarm.
func (s *Source) FreeMemory(ctx context.Context) (int64, error) {
	room, err := s.memory.gauge.readShared(ctx)
	return room.Free, err
}
