package discover

import (
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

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
	if listed.EffectivePolicy != nil {
		return s.named(q, listed)
	}
	candidates := s.topology.Candidates(q)
	rules = definitions.RulesOf(q, candidates)
	return rules, s.doubtAbout(rules, candidates)
}

// named uses the policies that the broker names for the queue.
func (s policySet) named(q definitions.Queue, listed management.Queue) (rules definitions.Rules, doubt string) {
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
