package publish

import (
	"context"
	"strings"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// companions finds the queues from which journals record the target's queues. It is safe for concurrent use.
type companions struct {
	// client is nil without management access.
	client *management.Client

	mu sync.Mutex
	// bySuffix has, for each vhost that was listed, the companions by their [broker.CompanionSuffix].
	bySuffix map[string]map[string][]string
}

// of returns the companions that take the queue's messages now. A journal unbinds
// from its own exchange a companion that could refuse or delay a publish.
func (c *companions) of(ctx context.Context, queue plan.QueueName) ([]string, error) {
	if c.client == nil {
		return nil, nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.bySuffix[queue.Vhost] == nil {
		bindings, err := c.client.BindingsIn(ctx, queue.Vhost)
		if err != nil && !management.IsDenied(err) && !management.IsNotFound(err) {
			return nil, err
		}
		found := map[string][]string{}
		for _, b := range bindings {
			if suffix, isOwn := strings.CutPrefix(b.Destination, b.Source); isOwn && strings.HasPrefix(b.Source, broker.JournalPrefix) {
				found[suffix] = append(found[suffix], b.Destination)
			}
		}
		c.bySuffix[queue.Vhost] = found
	}
	return c.bySuffix[queue.Vhost][broker.CompanionSuffix(queue.Name)], nil
}
