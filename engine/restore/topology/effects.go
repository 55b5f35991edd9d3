package topology

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// warnOfEffects tells what follows from the plan but is in none of its lines.
func (p *Plan) warnOfEffects() {
	var effects groups
	for _, key := range endpointKeys(p.target.current) {
		if was, now := governance(p.before, key), governance(p.after, key); was != now {
			effects.add(key, "is on the target with %s, and will have %s", was, now)
		}
	}
	for _, o := range p.writes {
		key := o.Key()
		if name, ok := p.overflowExchange(o); ok && !p.after.Has(definitions.ExchangeKey(key.Vhost, name)) {
			effects.add(key, "passes messages on to exchange %q, which is neither restored nor on the target, so they will be dropped", name)
		}
		if o.Kind == definitions.KindBinding && p.prepared.renamed[o.Binding().To()] && p.before.Has(o.Binding().From()) {
			effects.add(o.Binding().To(), "is bound to an exchange that the target already has, so new messages published there will reach it too")
		}
		if o.IsLink() {
			effects.add(key, "starts as soon as it is written, and takes messages from its source")
		}
	}
	p.Warnings = append(p.Warnings, effects.warnings()...)
}

// overflowExchange returns a queue's dead-letter exchange, or an exchange's
// alternate.
func (p *Plan) overflowExchange(o definitions.Object) (string, bool) {
	switch o.Kind {
	case definitions.KindQueue:
		return p.after.Rules(o.Queue()).Setting("dead-letter-exchange")
	case definitions.KindExchange:
		return p.after.AlternateExchange(o.Exchange())
	default:
		return "", false
	}
}

// warnOfShifts tells where patterns, which are not renamed, now match otherwise,
// and where a selection splits a super stream.
func (p *Prepared) warnOfShifts(source, chosen *definitions.Document) {
	before, after := source.Topology(), p.wanted.Topology()
	permissions := map[string][]definitions.Permission{}
	for _, o := range chosen.All(definitions.KindPermission) {
		permissions[o.Vhost()] = append(permissions[o.Vhost()], o.Permission())
	}

	var shifts groups
	for _, key := range endpointKeys(chosen) {
		mapped := p.Mapping.Key(key)
		if !after.Has(mapped) {
			continue
		}
		if was, now := governance(before, key), governance(p.intended, mapped); was != now {
			shifts.add(mapped, "had %s in the backup and will have %s, because a policy goes by its pattern", was, now)
		}
		if was, now := len(before.Partitions(key)), len(after.Partitions(mapped)); key.Kind == definitions.KindExchange && now < was {
			shifts.add(mapped, "the super stream gets %d of its %d partitions, which changes where its keys hash to; select the others too", now, was)
		}
		if mapped.Name == key.Name {
			continue
		}
		for _, was := range permissions[key.Vhost] {
			now, _ := after.Permission(was.User, mapped.Vhost)
			if had, has := grantedRights(before, was, key.Name), grantedRights(after, now, mapped.Name); !slices.Equal(had, has) {
				shifts.add(mapped, "the permission patterns of user %q gave %q on the old name and give %q on the new one", was.User, had, has)
			}
		}
	}
	p.Warnings = append(p.Warnings, shifts.warnings()...)
}

func grantedRights(t *definitions.Topology, permission definitions.Permission, name string) []string {
	var granted []string
	for right, pattern := range map[string]string{"configure": permission.Configure, "write": permission.Write, "read": permission.Read} {
		if t.Permits(pattern, name) {
			granted = append(granted, right)
		}
	}
	slices.Sort(granted)
	return granted
}

// groups gathers the objects that one sentence is true of, so that a plan of
// ten thousand queues does not say it ten thousand times.
type groups struct {
	order   []string
	members map[string][]definitions.Key
}

func (g *groups) add(key definitions.Key, format string, args ...any) {
	sentence := fmt.Sprintf(format, args...)
	if g.members == nil {
		g.members = map[string][]definitions.Key{}
	}
	if members := g.members[sentence]; len(members) > 0 && members[len(members)-1] == key {
		return
	}
	if g.members[sentence] == nil {
		g.order = append(g.order, sentence)
	}
	g.members[sentence] = append(g.members[sentence], key)
}

func (g *groups) warnings() []string {
	warnings := make([]string, len(g.order))
	for i, sentence := range g.order {
		warnings[i] = some(g.members[sentence]) + ": " + sentence
	}
	return warnings
}
