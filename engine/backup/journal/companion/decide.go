package companion

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// decision is what one vhost needs.
type decision struct {
	// policy is nil unless the job's policy must be written.
	policy          *policy
	declareExchange bool
	changes         []change
	// listed are the sorted names of all the vhost's queues.
	listed []string
}

// change is what one queue's companion needs. Its State is as it is before the change.
type change struct {
	State

	create       bool
	unbind, bind []route
	// renewsNote means that the companion has not been whole since its note was written.
	renewsNote bool
}

// wants reports whether the job is asked to journal a queue.
func (c Config) wants(q management.Queue) bool {
	switch {
	case strings.HasPrefix(q.Name, broker.OwnPrefix), !c.Selection.Matches(q.Vhost, q.Name, q.Type):
		return false
	case q.Type == config.Stream: // The job follows it anyway, so a wildcard that also matches a stream is no mistake.
		return config.SpellsOut(c.Journal.Queues, q.Name)
	}
	return config.MatchAny(c.Journal.Queues, q.Name)
}

// concerned returns the sorted names of the queues to journal, and of the job's companions.
func (c Config) concerned(queues map[string]management.Queue) (wanted, companions []string) {
	for name, q := range queues {
		if c.ID.owns(name) {
			companions = append(companions, name)
		} else if c.wants(q) {
			wanted = append(wanted, name)
		}
	}
	slices.Sort(wanted)
	slices.Sort(companions)
	return wanted, companions
}

func decide(c Config, f facts) (d decision) {
	wanted, companions := c.concerned(f.queues)
	d.listed = slices.Sorted(maps.Keys(f.queues))
	if len(wanted)+len(companions) == 0 {
		return d
	}
	policy := newPolicy(c, f.policies)
	hasPolicy, room, feeds := f.ownPolicy.serves(policy), f.maxQueues-len(f.queues), f.deadLetterFeeds()
	var abandoned []string
	for _, other := range otherJournals(f.vhost, d.listed, c.ID) {
		abandoned = append(abandoned, other.String())
	}
	current := map[string]bool{}
	for _, name := range wanted {
		q, companion := f.queues[name], c.ID.Companion(name)
		current[companion] = true
		ch := f.newChange(c, q, companion)
		// Under another policy, the companion may have dropped any message.
		ch.renewsNote = !f.ownPolicy.excludesOthers(policy)
		routes, badRoute := f.routesTo(name)
		ch.Refusal = cmp.Or(f.refuseQueue(q), badRoute, f.obeyOperator(&ch.State, companion), f.refuseReplicas(q, companion), f.rejected[name])
		switch {
		case !ch.Journaled():
		case !hasPolicy && !f.setsPolicies:
			ch.Refusal = f.refuseForPolicyTag()
		case ch.Companion == "" && f.limited && room <= 0:
			ch.Refusal = f.refuseForQueueLimit()
		case ch.Companion == "":
			ch.create = true
			room--
		}
		if ch.Journaled() {
			f.remarkOn(&ch.State, feeds)
			ch.Warnings = append(ch.Warnings, abandoned...)
		} else {
			routes, ch.Warnings = nil, nil
		}
		d.changes = append(d.changes, f.rebind(ch, c.ID, companion, routes))
	}
	for _, companion := range slices.DeleteFunc(companions, func(name string) bool { return current[name] }) {
		name := definitions.TableOf(f.queues[companion].Arguments).Text(queueArgument)
		q, exists := f.queues[name]
		if !exists {
			q = management.Queue{Vhost: f.vhost, Name: name}
		}
		ch := f.newChange(c, q, companion)
		ch.Retired = true
		d.changes = append(d.changes, f.rebind(ch, c.ID, companion, nil))
	}

	if slices.ContainsFunc(d.changes, change.Journaled) {
		_, hasExchange := f.exchanges[c.ID.Exchange()]
		if d.declareExchange = !hasExchange; !hasPolicy {
			d.policy = &policy
		}
	}
	return d
}

func (f facts) newChange(c Config, q management.Queue, companion string) change {
	s := State{Queue: q, CheckedAt: f.readAt, MaxBytes: c.Journal.MaxBytes, MaxLength: maxLength(c.Journal)}
	if existing, exists := f.queues[companion]; exists {
		created, _ := definitions.TableOf(existing.Arguments).Int(createdArgument)
		s.Companion, s.CreatedAt = companion, time.UnixMilli(created)
	}
	return change{State: s}
}

// rebind adds what gives the companion exactly these routes.
func (f facts) rebind(ch change, id ID, companion string, routes []route) change {
	bound, notes := f.boundTo(id, companion)
	if ch.Journaled() {
		// A restore binds its own exchange to the queue and to the companion, and deletes that exchange when it ends.
		bound = slices.DeleteFunc(bound, func(r route) bool { return strings.HasPrefix(r.exchange, broker.OwnPrefix) })
	}
	ch.bind, ch.unbind = missingFrom(bound, routes), missingFrom(routes, bound)
	if boundAt, noted := readNote(notes); noted && ch.Journaled() && !ch.renewsNote && len(ch.bind) == 0 {
		ch.BoundAt = boundAt
	} else {
		ch.unbind, ch.renewsNote = append(notes, ch.unbind...), ch.Journaled()
	}
	return ch
}

// OtherJournal is what another job has in a vhost. A job whose storage or backup_id has changed leaves its companions behind.
type OtherJournal struct {
	Vhost      string `json:"vhost"`
	ID         ID     `json:"id"`
	Companions int    `json:"companions"`
}

func (o OtherJournal) String() string {
	id := "ID" // Anyone can declare a queue with such a name, so only a real id goes into a command.
	if idForm.MatchString(string(o.ID)) {
		id = string(o.ID)
	}
	return fmt.Sprintf("vhost %q also has %s of journal %q, which has other storage or another backup_id. Companions go on filling without their job. "+
		"If that job has ended for good, run: rabbitmq-backup journal-remove --config FILE --journal-id %s", o.Vhost, terminal.Count(o.Companions, "companion queue"), o.ID, id)
}

func otherJournals(vhost string, queues []string, own ID) (others []OtherJournal) {
	counts := map[ID]int{}
	for _, name := range queues {
		if id, isCompanion := ownerOf(name); isCompanion && id != own {
			counts[id]++
		}
	}
	for _, id := range slices.Sorted(maps.Keys(counts)) {
		others = append(others, OtherJournal{Vhost: vhost, ID: id, Companions: counts[id]})
	}
	return others
}
