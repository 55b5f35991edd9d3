package companion

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Action is what a job does about one queue.
type Action string

// The actions.
const (
	Journal Action = "journal"
	Refuse  Action = "refuse"
	// Retire is for the companion of a queue that is gone or no longer named. It is emptied, and then deleted.
	Retire Action = "retire"
)

// Plan is what [Keeper.Sync] would do now.
type Plan struct {
	// ID is [Unassigned] until the job has run, in the names of the objects too.
	ID     ID             `json:"id"`
	Queues []PlannedQueue `json:"queues"`
	// Create has all that would be written to the broker, and Remove the bindings that would be removed.
	Create []definitions.Key `json:"create"`
	Remove []definitions.Key `json:"remove,omitempty"`
	// Continues means that the journal has run before. Its job then starts without the refused queues, because the other companions are filling up.
	Continues bool     `json:"continues,omitempty"`
	Warnings  []string `json:"-"`

	patterns []string
}

// PlannedQueue is one queue of a [Plan].
type PlannedQueue struct {
	Vhost     string `json:"vhost"`
	Name      string `json:"name"`
	Action    Action `json:"action"`
	Companion string `json:"companion,omitempty"`
	// MaxBytes and MaxLength limit what waits in the companion.
	MaxBytes   int64       `json:"max_bytes,omitempty"`
	MaxLength  int64       `json:"max_length,omitempty"`
	Reason     string      `json:"reason,omitempty"`
	ReasonCode reason.Code `json:"reason_code,omitempty"`
}

// Refused returns the queues that cannot be journaled. A nil plan has none.
func (p *Plan) Refused() []PlannedQueue {
	if p == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(p.Queues), func(q PlannedQueue) bool { return q.Action != Refuse })
}

// checkRefusals returns an error that names the refused queues, if there are any.
func (p *Plan) checkRefusals() error {
	const shown = 20
	var problems []string
	for _, q := range p.Refused() {
		problems = append(problems, fmt.Sprintf("queue %q in vhost %q cannot be journaled: %s", q.Name, q.Vhost, q.Reason))
	}
	if len(problems) == 0 {
		return nil
	}
	return errors.New(strings.Join(config.Capped(problems, shown), "\n"))
}

// CheckPatterns returns an error for each pattern that matches no queue. Otherwise a typing mistake would look like a journal.
func (p *Plan) CheckPatterns() error {
	var errs []error
	for _, pattern := range p.patterns {
		if pattern != "*" && !slices.ContainsFunc(p.Queues, func(q PlannedQueue) bool { return q.Action != Retire && config.MatchAny([]string{pattern}, q.Name) }) {
			problem := fmt.Sprintf("%q matches no classic or quorum queue that source.queues selects. Correct the pattern, or select the queue", pattern)
			errs = append(errs, &config.FieldError{Path: "backup.journal.queues", Problem: problem})
		}
	}
	return errors.Join(errs...)
}

// Check is for a job's first start. It fails before anything is created, so that a job which is refused leaves nothing on the broker.
func (k *Keeper) Check(ctx context.Context) error {
	p, err := k.Plan(ctx)
	if err != nil {
		return err
	}
	return errors.Join(p.CheckPatterns(), p.checkRefusals())
}

// Plan decides as Sync would, and changes nothing.
func (k *Keeper) Plan(ctx context.Context) (*Plan, error) {
	p := &Plan{ID: k.config.ID, Queues: []PlannedQueue{}, Create: []definitions.Key{}}
	p.patterns = slices.DeleteFunc(slices.Clone(k.config.Journal.Queues), func(pattern string) bool { return slices.Contains(k.config.InOtherShards, pattern) })
	err := k.eachVhost(ctx, func(v *checkedVhost, cluster clusterFacts) error {
		d, err := v.keeper.plan(ctx, cluster)
		if err == nil {
			p.add(v.keeper.writer.vhost, d)
		}
		return err
	})
	return p, err
}

func (p *Plan) add(vhost string, d decision) {
	if d.policy != nil {
		key := policyKey(vhost, p.ID)
		key.Qualifier = fmt.Sprintf("with priority %d", d.policy.Priority)
		p.Create = append(p.Create, key)
	}
	if d.declareExchange {
		p.Create = append(p.Create, definitions.ExchangeKey(vhost, p.ID.Exchange()))
	}
	for _, ch := range d.changes {
		q := plannedQueue(ch.State)
		if ch.create {
			q.Companion = p.ID.Companion(q.Name)
			p.Create = append(p.Create, definitions.QueueKey(vhost, q.Companion))
		}
		p.Create = appendBindings(p.Create, vhost, q.Companion, ch.bind...)
		if ch.renewsNote {
			p.Create = appendBindings(p.Create, vhost, q.Companion, route{exchange: p.ID.Exchange(), key: notePrefix + "<time>"})
		}
		p.Remove = appendBindings(p.Remove, vhost, q.Companion, ch.unbind...)
		p.Queues, p.Warnings = append(p.Queues, q), append(p.Warnings, ch.Warnings...)
	}
}

func plannedQueue(s State) PlannedQueue {
	q := PlannedQueue{Vhost: s.Queue.Vhost, Name: s.Queue.Name, Action: Refuse, Companion: s.Companion, Reason: s.Refusal.Text, ReasonCode: s.Refusal.Code}
	if s.Journaled() {
		q.Action, q.MaxBytes, q.MaxLength = Journal, s.MaxBytes, s.MaxLength
	} else if s.Retired {
		q.Action = Retire
	}
	return q
}

func policyKey(vhost string, id ID) definitions.Key {
	return definitions.Key{Kind: definitions.KindPolicy, Vhost: vhost, Name: id.Policy()}
}

func appendBindings(keys []definitions.Key, vhost, companion string, routes ...route) []definitions.Key {
	for _, r := range routes {
		keys = append(keys, definitions.Key{
			Kind: definitions.KindBinding, Vhost: vhost, Name: r.exchange, Qualifier: fmt.Sprintf("to queue %q %s", companion, r.condition()),
		})
	}
	return keys
}
