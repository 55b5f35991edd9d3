package discover

import (
	"cmp"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// Queue is a queue or stream on the broker.
type Queue struct {
	management.Queue

	Rules definitions.Rules
	// RulesDoubt says why Rules may differ from the broker's, or is empty.
	RulesDoubt string
	Events     event.Queue
}

// NewEntry returns the queue's entry in the manifest, with nothing captured yet.
func (q Queue) NewEntry(status manifest.QueueStatus, why reason.Reason) manifest.Queue {
	return manifest.Queue{
		Name: q.Name, Vhost: q.Vhost, QueueType: q.Type,
		Durable: q.Durable, AutoDelete: q.AutoDelete, Arguments: q.Arguments,
		Status: status, Reason: why.Text, ReasonCode: why.Code,
	}
}

// NodeIsDown has to come from the listing: over AMQP the broker takes a minute to say so.
func (q Queue) NodeIsDown() bool { return q.Type == config.Classic && q.State == "down" }

// IsStream reports whether reading leaves the messages in place.
func (q Queue) IsStream() bool { return q.Type == config.Stream }

// IsReplicated is also true where the broker names no members, which is the safe answer.
func (q Queue) IsReplicated() bool { return len(q.Members) != 1 }

// Key names the queue in a checkpoint.
func (q Queue) Key() string { return manifest.QueueKey(q.Vhost, q.Name) }

// KeyOf returns the Key of an entry's queue.
func KeyOf(entry manifest.Queue) string { return manifest.QueueKey(entry.Vhost, entry.Name) }

// DefinitionOf returns an entry's queue as it was declared when it was read.
func DefinitionOf(entry manifest.Queue) definitions.Queue {
	return definitions.Queue{
		Vhost: entry.Vhost, Name: entry.Name, Type: entry.QueueType,
		Durable: entry.Durable, AutoDelete: entry.AutoDelete, Arguments: definitions.TableOf(entry.Arguments),
	}
}

func compareQueues(a, b Queue) int {
	return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
}

// policySet is a vhost's policies and operator policies.
type policySet struct {
	all      []definitions.Policy
	byName   map[policyName]definitions.Policy
	topology *definitions.Topology
}

type policyName struct {
	name     string
	operator bool
}

func newPolicySet(document *definitions.Document) policySet {
	set := policySet{byName: map[policyName]definitions.Policy{}, topology: document.Topology()}
	for _, object := range document.Objects {
		p := object.Policy()
		set.all = append(set.all, p)
		set.byName[policyName{name: p.Name, operator: p.Operator}] = p
	}
	return set
}

// rulesOf finds the policies in force on a queue. doubt says why they may not
// give the queue's true delivery limit, or is empty.
func (s policySet) rulesOf(listed management.Queue) (rules definitions.Rules, doubt string) {
	q := definitions.Queue{
		Vhost: listed.Vhost, Name: listed.Name, Type: listed.Type,
		AutoDelete: listed.AutoDelete, Arguments: definitions.TableOf(listed.Arguments),
	}
	if listed.EffectivePolicy == nil {
		candidates := s.topology.Candidates(q)
		rules = definitions.RulesOf(q, candidates)
		return rules, s.doubtAbout(rules, candidates)
	}
	// The broker names the queue's policies.
	rules = definitions.Rules{
		Queue:    q,
		Policy:   s.byName[policyName{name: listed.Policy}],
		Operator: s.byName[policyName{name: listed.OperatorPolicy, operator: true}],
	}
	if rules.Policy.Name != listed.Policy || rules.Operator.Name != listed.OperatorPolicy {
		doubt = "the queue's policy was being changed"
	}
	return rules, doubt
}

// doubtAbout finds where our reading of the patterns may differ from the broker's.
func (s policySet) doubtAbout(rules definitions.Rules, candidates []definitions.Policy) string {
	for _, p := range s.all {
		if p.Definition.Has(definitions.DeliveryLimitKey) && !s.topology.CanEvaluate(p.Pattern) {
			return fmt.Sprintf("the pattern of policy %q cannot be evaluated by this tool", p.Name)
		}
	}
	for _, p := range candidates {
		winner := rules.Policy
		if p.Operator {
			winner = rules.Operator
		}
		if p.Priority == winner.Priority && p.Definition.Only(definitions.DeliveryLimitKey).JSON() != winner.Definition.Only(definitions.DeliveryLimitKey).JSON() {
			return fmt.Sprintf("policies %q and %q both match the queue with the same priority", winner.Name, p.Name)
		}
	}
	return ""
}
