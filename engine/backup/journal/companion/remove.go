package companion

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

const countPoll = 250 * time.Millisecond

// Why a journal is not removed, for errors.Is.
var (
	ErrRunning  = errors.New("the journal's job is running")
	ErrUnstored = errors.New("the companion queues hold messages that are not stored")
)

// Removal is all that one job has on the broker.
type Removal struct {
	ID      ID                `json:"id"`
	Objects []definitions.Key `json:"objects"`
	// Unstored has the queues whose companions hold messages.
	Unstored []Unstored `json:"unstored,omitempty"`
	// OtherJournals stay.
	OtherJournals []OtherJournal `json:"other_journals,omitempty"`
	// LedgerVhosts have a delivery ledger, which stays: any backup may rely on its counts, and nothing shows that none will.
	LedgerVhosts []string `json:"ledger_vhosts,omitempty"`
	// Removed is false for a dry run, and after an error.
	Removed bool `json:"removed"`

	vhosts []vhostObjects
	// obstacle is why the objects cannot be removed, whatever the companions hold.
	obstacle error
}

// Unstored counts the messages that arrived in a queue since its job last read them.
type Unstored struct {
	Vhost    string `json:"vhost"`
	Queue    string `json:"queue"`
	Messages int64  `json:"messages"`
}

// vhostObjects has a retiring change for each companion.
type vhostObjects struct {
	writer                 writer
	companions             []change
	hasPolicy, hasExchange bool
	// These are not the job's.
	others    []OtherJournal
	hasLedger bool
}

// PlanRemoval finds a job's objects in every vhost that the user may enter. It changes nothing.
func PlanRemoval(ctx context.Context, b *discover.Broker, id ID) (*Removal, error) {
	r := &Removal{ID: id, Objects: []definitions.Key{}}
	// A job that journals nothing retires all its companions.
	err := NewKeeper(b, Config{ID: id}).eachVhost(ctx, func(v *checkedVhost, cluster clusterFacts) error {
		found, err := findObjects(ctx, v.keeper, cluster)
		if err != nil {
			return err
		}
		if found.hasPolicy && !cluster.setsPolicies {
			r.obstacle = fmt.Errorf("the journal's policy cannot be deleted: %w", cluster.refuseForPolicyTag())
		}
		r.vhosts, r.Objects = append(r.vhosts, found), append(r.Objects, found.keys()...)
		if r.OtherJournals = append(r.OtherJournals, found.others...); found.hasLedger {
			r.LedgerVhosts = append(r.LedgerVhosts, found.writer.vhost)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return r, r.count(ctx)
}

func findObjects(ctx context.Context, k *vhostKeeper, cluster clusterFacts) (vhostObjects, error) {
	d, err := k.plan(ctx, cluster)
	if err != nil {
		return vhostObjects{}, err
	}
	// These two remain when the last companion has expired.
	own, err := readOwnPolicy(ctx, k.reader.client, k.reader.vhost, k.config.ID)
	if err != nil {
		return vhostObjects{}, err
	}
	exchanges, err := listExchanges(ctx, k.reader.client, k.reader.vhost)
	_, hasExchange := exchanges[k.config.ID.Exchange()]
	_, hasLedger := exchanges[broker.LedgerExchange]
	return vhostObjects{
		writer: k.writer, companions: d.changes, hasPolicy: own.Pattern != "", hasExchange: hasExchange,
		others: otherJournals(k.reader.vhost, d.listed, k.config.ID), hasLedger: hasLedger,
	}, err
}

func (v vhostObjects) keys() (keys []definitions.Key) {
	vhost, id := v.writer.vhost, v.writer.id
	for _, ch := range v.companions {
		keys = append(appendBindings(keys, vhost, ch.Companion, ch.unbind...), definitions.QueueKey(vhost, ch.Companion))
	}
	if v.hasExchange {
		keys = append(keys, definitions.ExchangeKey(vhost, id.Exchange()))
	}
	if v.hasPolicy {
		keys = append(keys, policyKey(vhost, id))
	}
	return keys
}

func (r *Removal) count(ctx context.Context) error {
	r.Unstored = nil
	for _, v := range r.vhosts {
		for _, ch := range v.companions {
			var c counts
			// The ready count is 0 for a moment after a consumer has gone, and the total lags. So neither alone shows an empty queue.
			_, err := wait.Until(ctx, settleTime, countPoll, func() (_ bool, err error) {
				c, err = v.writer.count(ctx, ch.Companion)
				return c.Consumers > 0 || c.Ready > 0 || c.total == 0, err
			})
			switch {
			case errors.Is(err, broker.ErrNotFound): // It has just expired.
			case err != nil:
				return fmt.Errorf("count the messages of queue %q in vhost %q: %w", ch.Companion, v.writer.vhost, err)
			case c.Consumers > 0:
				r.obstacle = fmt.Errorf("%w: queue %q in vhost %q has a consumer. Stop the job first", ErrRunning, ch.Companion, v.writer.vhost)
			case c.Ready > 0 || c.total > 0:
				r.Unstored = append(r.Unstored, Unstored{Vhost: v.writer.vhost, Queue: ch.Queue.Name, Messages: cmp.Or(c.Ready, c.total)})
			}
		}
	}
	return nil
}

// Check returns why [Removal.Apply] would refuse.
func (r *Removal) Check(discardUnstored bool) error {
	if r.obstacle != nil || discardUnstored || len(r.Unstored) == 0 {
		return r.obstacle
	}
	var messages int64
	for _, u := range r.Unstored {
		messages += u.Messages
	}
	return fmt.Errorf("%w: %s arrived since the job stopped. To store them, run the job until it has caught up. To end the journal without them, pass --discard-unstored",
		ErrUnstored, terminal.Count(messages, "message"))
}

// Apply removes the objects. It can be planned and applied again after an error.
func (r *Removal) Apply(ctx context.Context, discardUnstored bool) error {
	if err := r.Check(discardUnstored); err != nil {
		return err
	}
	for _, v := range r.vhosts {
		for i := range v.companions {
			if err := v.writer.unbind(ctx, &v.companions[i]); err != nil {
				return err
			}
		}
	}
	// Only now can no more messages arrive.
	if err := r.count(ctx); err != nil {
		return err
	}
	if err := r.Check(discardUnstored); err != nil {
		return fmt.Errorf("the journal's bindings are removed, but %w", err)
	}
	for _, v := range r.vhosts {
		if err := v.delete(ctx); err != nil {
			return fmt.Errorf("could not remove the journal from vhost %q: %w. Run the command again", v.writer.vhost, err)
		}
	}
	r.Removed = true
	return nil
}

// delete leaves the policy for last, so that no companion is ever without it.
func (v vhostObjects) delete(ctx context.Context) error {
	for _, ch := range v.companions {
		if err := v.writer.delete(ctx, ch.Companion); err != nil {
			return err
		}
	}
	if v.hasExchange {
		if err := v.writer.deleteExchange(ctx); err != nil {
			return err
		}
	}
	if !v.hasPolicy {
		return nil
	}
	return v.writer.deletePolicy(ctx)
}
