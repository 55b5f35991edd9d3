package companion

import (
	"context"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const (
	concurrentRequests = 4
	// fewQueues are asked one by one. With Khepri the broker searches all bindings for
	// each, and some 25 such searches take as long as listing the whole vhost.
	fewQueues = 16
)

// reader reads one vhost's facts.
type reader struct {
	client *management.Client
	vhost  string
}

func (r reader) read(ctx context.Context, c Config, cluster clusterFacts) (facts, error) {
	f := facts{clusterFacts: cluster, vhost: r.vhost, readAt: time.Now()}
	var err error
	if f.queues, err = listQueues(ctx, r.client, r.vhost); err != nil {
		return f, err
	}
	wanted, companions := c.concerned(f.queues)
	if len(wanted)+len(companions) == 0 {
		return f, nil
	}
	if f.bindings, err = r.bindingsTo(ctx, slices.Concat(wanted, companions)); err != nil {
		return f, fmt.Errorf("list the bindings: %w", err)
	}
	if f.exchanges, err = listExchanges(ctx, r.client, r.vhost); err != nil {
		return f, err
	}
	if f.maxQueues, f.limited, err = r.client.MaxQueues(ctx, r.vhost); err != nil {
		return f, fmt.Errorf("read the limits: %w", err)
	}
	if err := r.readPolicies(ctx, c.ID, &f); err != nil {
		return f, fmt.Errorf("read the policies: %w", err)
	}
	return f, nil
}

func listQueues(ctx context.Context, client *management.Client, vhost string) (map[string]management.Queue, error) {
	listed, err := client.Queues(ctx, vhost)
	if err != nil {
		return nil, fmt.Errorf("list the queues: %w", err)
	}
	queues := make(map[string]management.Queue, len(listed))
	for _, q := range listed {
		queues[q.Name] = q
	}
	return queues, nil
}

func listExchanges(ctx context.Context, client *management.Client, vhost string) (map[string]management.Exchange, error) {
	listed, err := client.Exchanges(ctx, vhost)
	if err != nil {
		return nil, fmt.Errorf("list the exchanges: %w", err)
	}
	exchanges := make(map[string]management.Exchange, len(listed))
	for _, x := range listed {
		exchanges[x.Name] = x
	}
	return exchanges, nil
}

func (r reader) readPolicies(ctx context.Context, id ID, f *facts) error {
	text, err := r.client.Policies(ctx, r.vhost)
	if err != nil {
		return err
	}
	document, err := definitions.Parse(text)
	if err != nil {
		return err
	}
	f.setPolicies(document)
	f.ownPolicy, err = readOwnPolicy(ctx, r.client, r.vhost, id)
	return err
}

// readOwnPolicy returns the zero policy if there is none. It uses the listing, because a single policy is shown only to a policymaker.
func readOwnPolicy(ctx context.Context, client *management.Client, vhost string, id ID) (policy, error) {
	var listed []struct {
		policy

		Name string `json:"name"`
	}
	err := client.Get(ctx, management.Path("policies", vhost), &listed)
	for _, p := range listed {
		if p.Name == id.Policy() {
			return p.policy, nil
		}
	}
	return policy{}, err
}

// bindingsTo asks for each queue's bindings or for the whole vhost's, whichever costs the broker less.
func (r reader) bindingsTo(ctx context.Context, queues []string) (map[string][]management.ListedBinding, error) {
	lists := make([][]management.ListedBinding, len(queues))
	unaddressable := slices.Contains(queues, ".") || slices.Contains(queues, "..") // No URL can name these.
	if !unaddressable && len(queues) <= fewQueues {
		group, ctx := errgroup.WithContext(ctx)
		group.SetLimit(concurrentRequests)
		for i, queue := range queues {
			group.Go(func() (err error) {
				lists[i], err = r.client.BindingsTo(ctx, r.vhost, queue)
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return nil, err
		}
	} else {
		all, err := r.client.Bindings(ctx, r.vhost)
		if err != nil {
			return nil, err
		}
		lists[0] = all
	}
	bindings := make(map[string][]management.ListedBinding, len(queues))
	for _, queue := range queues {
		bindings[queue] = nil
	}
	for _, list := range lists {
		for _, b := range list {
			if found, concerned := bindings[b.Destination]; concerned && b.DestinationType == "queue" {
				bindings[b.Destination] = append(found, b)
			}
		}
	}
	return bindings, nil
}
