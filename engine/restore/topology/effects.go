package topology

import (
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

// sideEffects tells what follows from the writes but is in none of their lines.
func (s states) sideEffects(current *definitions.Document, writes []definitions.Object, renamed map[definitions.Key]bool) []string {
	var effects groupedLines
	for _, key := range resourceKeys(current) {
		if was, now := policiesOf(s.before, key), policiesOf(s.after, key); was != now {
			effects.add(key, "is on the target with %s, and will have %s", was, now)
		}
	}
	for _, o := range writes {
		key, next, forwards := o.Key(), "", false
		switch {
		case o.Kind == definitions.KindQueue:
			next, forwards = s.after.Rules(o.Queue()).Setting("dead-letter-exchange")
		case o.Kind == definitions.KindExchange:
			next, forwards = s.after.AlternateExchange(o.Exchange())
		case o.Kind == definitions.KindBinding && renamed[o.Binding().To()] && s.before.Has(o.Binding().From()):
			effects.add(o.Binding().To(), "is bound to an exchange that the target already has, so new messages published there will reach it too")
		case o.IsLink():
			effects.add(key, "starts as soon as it is written, and takes messages from its source")
		}
		if forwards && !s.after.Has(definitions.ExchangeKey(key.Vhost, next)) {
			effects.add(key, "passes messages on to exchange %q, which is neither restored nor on the target, so those messages will be dropped", next)
		}
	}
	return effects.lines()
}

// mappingEffects tells where patterns, which are not renamed, now match other
// objects, and where a selection splits a super stream.
func mappingEffects(mapping definitions.Mapping, chosen *definitions.Document, before, intended, after *definitions.Topology) []string {
	permissions := map[string][]definitions.Permission{}
	for _, o := range chosen.All(definitions.KindPermission) {
		permissions[o.Vhost()] = append(permissions[o.Vhost()], o.Permission())
	}

	var effects groupedLines
	for _, key := range resourceKeys(chosen) {
		mapped := mapping.Key(key)
		if !after.Has(mapped) {
			continue
		}
		if was, now := policiesOf(before, key), policiesOf(intended, mapped); was != now {
			effects.add(mapped, "had %s in the backup and will have %s, because policies match by name, and their patterns are not renamed", was, now)
		}
		if was, now := len(before.Partitions(key)), len(after.Partitions(mapped)); key.Kind == definitions.KindExchange && now < was {
			effects.add(mapped, "the super stream gets %d of its %d partitions, which changes where its keys hash to. Select the other partitions too", now, was)
		}
		if mapped.Name == key.Name {
			continue
		}
		for _, was := range permissions[key.Vhost] {
			now, _ := after.Permission(was.User, mapped.Vhost)
			if had, has := grantedRights(before, was, key.Name), grantedRights(after, now, mapped.Name); !slices.Equal(had, has) {
				effects.add(mapped, "the permission patterns of user %q gave %q on the old name and give %q on the new one", was.User, had, has)
			}
		}
	}
	return effects.lines()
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
