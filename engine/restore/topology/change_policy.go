package topology

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// maxPatternBytes keeps a list of names well within what PCRE compiles.
const maxPatternBytes = 4000

// changePlanner gives each changed queue the rules that it would have had on the target unchanged.
// It never edits a policy, because other queues and exchanges may have that policy too: it adds an adapted copy.
type changePlanner struct {
	objectPlanner

	prepared *Prepared
	target   Target
	guard    policyGuard
}

// policyCopy is an adapted policy, with the queues that need it.
type policyCopy struct {
	original   definitions.Policy
	definition definitions.Table
	queueType  config.QueueType
	queues     []string
	// outrank is the highest priority among the policies that these queues would have otherwise.
	outrank int64
	// overridden means that queue_arguments asked for the copy, so it is not for other queues of the type.
	overridden bool
}

// plan follows the restored policies. It returns the policies that each changed queue's rules come from.
func (p changePlanner) plan() map[definitions.Key]policyNames {
	origins := map[definitions.Key]policyNames{}
	if len(p.prepared.changes) == 0 {
		return origins
	}
	current := p.target.Current.With(p.writes...)
	base := current.Topology()
	fromBefore4 := p.prepared.intended != nil && p.prepared.intended.Before4()
	copies := map[string]*policyCopy{}
	var warnings groupedLines
	for _, key := range slices.SortedFunc(maps.Keys(p.prepared.changes), definitions.Key.Compare) {
		c := p.prepared.changes[key]
		if p.unmetChange(key) != "" {
			continue // It is a conflict, or the target's queue is kept.
		}
		was, now := base.Rules(c.from), base.Rules(c.to)
		was.Policy, was.Operator = p.origin(was.Policy, now.Policy, c.to.Type), p.origin(was.Operator, now.Operator, c.to.Type)
		origins[key] = policyNames{was.Policy.Name, was.Operator.Name}
		adapted := definitions.Rules{Queue: c.to, Policy: c.follow(was.Policy, now.Policy, copies), Operator: c.follow(was.Operator, now.Operator, copies)}
		for _, l := range c.losses(was, adapted, p.target.Version, fromBefore4) {
			p.Refuse(argumentsPath, fmt.Sprintf("%s would lose behaviour as a %s queue: %s", key, c.to.Type, l.cause),
				fmt.Sprintf("to go on, add {%q: {%q: %s}} to queue_arguments. Otherwise keep the queue's type", c.source, "x-"+l.key, l.value))
		}
		if c.retypes() {
			warnings.add(key, "%s", differencesOf[c.to.Type])
		}
	}
	p.Warnings = append(p.Warnings, warnings.lines()...)

	// The backup's other queues count too: another job may restore them.
	everything := current.Filter(func(o definitions.Object) bool { return o.Kind != definitions.KindQueue }).
		With(p.prepared.sourceQueues...).With(p.prepared.Wanted.All(definitions.KindQueue)...).With(current.All(definitions.KindQueue)...)
	coverage := newPolicyGuard(Target{Current: everything}, base)
	// The copies for single queues come first, so that those queues do not keep the others from sharing a pattern.
	for _, c := range slices.SortedFunc(maps.Values(copies), compareCopies) {
		for _, policy := range p.policiesFor(c, coverage) {
			p.add(c, policy, coverage)
		}
	}
	return origins
}

// origin returns the policy whose settings a changed queue is to have. A policy that only the
// target has is its operator's choice for the new type, if it outranks the former policy or is an earlier run's copy.
func (p changePlanner) origin(was, now definitions.Policy, queueType config.QueueType) definitions.Policy {
	isRestored := p.prepared.intended != nil && p.prepared.intended.Has(now.Key())
	if now.Name != "" && !isRestored && (was.Name == "" || now.Priority > was.Priority || now.Name == copyName(was, queueType)) {
		return now
	}
	return was
}

// follow returns the policy that the queue is to have, and asks for a copy if now is not that policy.
func (c queueChange) follow(was, now definitions.Policy, copies map[string]*policyCopy) definitions.Policy {
	definition := was.Definition
	if c.to.Type == config.Quorum && definition.Has(masterLocator) && !was.Operator {
		definition = renameLocator(definition, masterLocator, leaderLocator, "balanced")
	}
	definition = definition.Without(definition.KeysWhere(func(key string) bool { return lacks(c.to.Type, key) || key == "alternate-exchange" })...)
	overrides := c.overrides(definition)
	definition = merged(definition, overrides)
	if behaviourOf(definition) == behaviourOf(now.Definition) {
		return now
	}
	original := was
	if was.Name == "" {
		original = now
	}
	id := fmt.Sprint(original.Key(), c.to.Type, definition.JSON())
	if copies[id] == nil {
		copies[id] = &policyCopy{original: original, definition: definition, queueType: c.to.Type, outrank: original.Priority}
	}
	wanted := copies[id]
	wanted.queues, wanted.outrank = append(wanted.queues, c.to.Name), max(wanted.outrank, now.Priority)
	wanted.overridden = wanted.overridden || len(overrides) > 0 || was.Name == ""
	original.Definition = definition
	return original
}

// overrides returns the user's values for the keys of a policy that would otherwise win over them.
func (c queueChange) overrides(definition definitions.Table) definitions.Table {
	alone, with := definitions.Rules{Queue: c.to}, definitions.Rules{Queue: c.to, Policy: definitions.Policy{Definition: definition}}
	overrides := definitions.Table{}
	for key := range definition {
		if value := c.named["x-"+key]; value != nil && (fmt.Sprint(alone.Limit(key)) != fmt.Sprint(with.Limit(key)) ||
			fmt.Sprint(alone.Setting(key)) != fmt.Sprint(with.Setting(key))) {
			overrides[key] = value
		}
	}
	return overrides
}

// behaviourOf leaves out the keys that only say where and how a queue stores its messages.
func behaviourOf(definition definitions.Table) string {
	limit, _ := definition.Int(deliveryLimit)
	return definition.Without(definition.KeysWhere(func(key string) bool {
		return isMirroring(key) || strings.HasPrefix(key, "max-in-memory-") || key == deliveryLimit && limit < 0 ||
			slices.Contains([]string{queueMode, "queue-version", masterLocator, leaderLocator, "target-group-size", "alternate-exchange"}, key)
	})...).JSON()
}

func compareCopies(a, b *policyCopy) int {
	order := func(c *policyCopy) string {
		return fmt.Sprint(!c.overridden, c.original.Key(), c.queueType, c.definition.JSON())
	}
	if a.overridden == b.overridden {
		return cmp.Or(definitions.ByPriority(a.original, b.original), cmp.Compare(order(a), order(b)))
	}
	return cmp.Compare(order(a), order(b))
}

// policiesFor keeps the original's pattern where that changes no other queue, so that the
// queues which applications declare later get the policy too. Otherwise it lists the queues by name.
func (p changePlanner) policiesFor(c *policyCopy, coverage policyGuard) (policies []definitions.Policy) {
	policy := c.original
	policy.Definition = c.definition
	if len(policy.Definition) == 0 {
		policy.Definition = neutralDefinition(c.queueType, policy.Operator)
	}
	policy.Name, policy.ApplyTo = copyName(c.original, c.queueType), string(c.queueType)+"_queues"
	if !c.overridden && !p.willExist(policy.Key()) && applyToSince[policy.ApplyTo].isIn(p.target.Version) && coverage.winsExactly(policy, c.queues) {
		return []definitions.Policy{policy}
	}

	policy.ApplyTo, policy.Priority = "queues", c.outrank+1
	for names := c.queues; len(names) > 0; {
		var quoted []string
		for size := 0; len(names) > 0 && size < maxPatternBytes; names = names[1:] {
			quoted = append(quoted, regexp.QuoteMeta(names[0]))
			size += len(names[0]) + 1
		}
		policy.Pattern = "^(" + strings.Join(quoted, "|") + ")$"
		if len(quoted) == 1 {
			policy.Pattern = "^" + quoted[0] + "$"
		}
		// Another job, with other queues, must not find the name taken.
		digest := sha256.Sum256([]byte(policy.Pattern + policy.Definition.JSON()))
		policy.Name = fmt.Sprintf("%s-%x", c.original.Name, digest[:4])
		policies = append(policies, policy)
	}
	return policies
}

func copyName(original definitions.Policy, queueType config.QueueType) string {
	return original.Name + "-" + string(queueType)
}

// neutralDefinition is for a policy that only keeps another away from its queues: a broker refuses an empty one.
func neutralDefinition(queueType config.QueueType, operator bool) definitions.Table {
	switch {
	case queueType == config.Quorum:
		return definitions.Table{"max-in-memory-length": json.Number("0")}
	case operator:
		return definitions.Table{"queue-version": json.Number("2")}
	}
	return definitions.Table{queueMode: "default"}
}

func (p changePlanner) add(c *policyCopy, policy definitions.Policy, coverage policyGuard) {
	o, queues := policy.Object(), make([]definitions.Key, len(c.queues))
	for i, name := range c.queues {
		queues[i] = definitions.QueueKey("", name)
	}
	detail := fmt.Sprintf("as the adapted copy of %s %q for %s", o.Kind, c.original.Name, Enumerate(queues))
	if len(c.definition) == 0 {
		detail = fmt.Sprintf("with no effect of its own, so that no other %s starts to apply to %s", o.Kind, Enumerate(queues))
	}
	if !p.manager.mayWrite(o) {
		p.Refuse(p.manager.Setting, fmt.Sprintf("user %q may not create %s, which is needed %s", p.manager.Name, o, detail),
			"give the user the policymaker tag for policies, or the administrator tag for operator policies")
		return
	}
	p.note(Changed, o.Key(), "added %s", detail)
	p.policy(o, p.guard)
	for _, q := range coverage.coveredBy(policy) {
		q.candidates = append(q.candidates, policy)
	}
}

func (g policyGuard) coveredBy(policy definitions.Policy) []*existingQueue {
	return slices.DeleteFunc(slices.Clone(g.affectedBy(policy)), func(q *existingQueue) bool { return !g.before.Covers(policy, q.original.Queue) })
}

// winsExactly reports whether a policy would be in force on the named queues, and on no others. A tie is neither.
// The names are sorted.
func (g policyGuard) winsExactly(policy definitions.Policy, names []string) bool {
	won := 0
	for _, q := range g.coveredBy(policy) {
		hasRival := func(least int64) bool {
			return slices.ContainsFunc(q.candidates, func(other definitions.Policy) bool {
				return other.Operator == policy.Operator && other.Name != policy.Name && other.Priority >= least
			})
		}
		if _, isNamed := slices.BinarySearch(names, q.original.Queue.Name); isNamed && !hasRival(policy.Priority) {
			won++
		} else if isNamed || !hasRival(policy.Priority+1) {
			return false
		}
	}
	return won == len(names)
}
