package topology

import (
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const usersRemedy = "set overwrite_users to replace what the target's users have"

// planAccess plans vhosts, users and permissions.
func (p *Plan) planAccess(wanted *definitions.Document) {
	fresh := p.freshVhosts(wanted)
	for _, o := range wanted.All(definitions.KindVhost) {
		p.planVhost(o)
	}
	for _, o := range wanted.All(definitions.KindUser) {
		if differences := p.reconcile(o); differences != "" {
			p.planExistingUser(o, differences)
		}
	}

	granted := p.planGrants(wanted, fresh)
	for _, o := range slices.Concat(wanted.All(definitions.KindPermission), wanted.All(definitions.KindTopicPermission)) {
		if !granted[o.Key()] {
			p.planPermission(o, fresh[o.Vhost()])
		}
	}
}

// freshVhosts returns the vhosts that this restore creates, or that an earlier
// run of it may have created just before it stopped: those with nothing in them
// but the broker's own exchanges and the permission that it gives to their creator.
func (p *Plan) freshVhosts(wanted *definitions.Document) map[string]bool {
	fresh := map[string]bool{}
	for _, o := range wanted.All(definitions.KindVhost) {
		fresh[o.Name()] = p.target.isAdministrator()
	}
	for _, o := range p.target.current.Objects {
		creators := o.Kind == definitions.KindPermission && o.Name() == p.target.manager.Name
		if o.Kind != definitions.KindVhost && !creators && !isBrokersExchange(o.Key()) {
			delete(fresh, o.Vhost())
		}
	}
	return fresh
}

func (p *Plan) planVhost(o definitions.Object) {
	if !p.target.isAdministrator() && !p.before.HasVhost(o.Name()) {
		p.note(Conflict, o.Key(), "user %q can neither enter nor create it", p.target.manager.Name)
		p.refuse(mappingPath(definitions.KindVhost),
			fmt.Sprintf("%s is missing on the target, or user %q has no permissions on it", o, p.target.manager.Name),
			"map it to a vhost of that user, leave it out with definitions_selection, or use an administrator's login")
		return
	}
	if differences := p.reconcile(o); differences != "" {
		p.note(Keep, o.Key(), "%s", differences)
	}
}

// planExistingUser decides on a user, or a permission of one, that the target
// already has otherwise.
func (p *Plan) planExistingUser(o definitions.Object, differences string) {
	switch {
	case p.isLogin(o.Name()):
		p.note(Keep, o.Key(), "%s; the restore itself logs in as this user", differences)
	case p.settings.OverwriteUsers:
		p.write(o, differences)
	default:
		p.note(Keep, o.Key(), "%s; %s", differences, usersRemedy)
	}
}

func (p *Plan) isLogin(user string) bool {
	return user == p.target.manager.Name || user == p.target.publisher && len(p.prepared.receiving) > 0
}

// planGrants lets the restore's own logins into the vhosts that it creates. It
// returns the permissions that it has settled.
func (p *Plan) planGrants(wanted *definitions.Document, fresh map[string]bool) map[definitions.Key]bool {
	inBackup := wanted.Topology()
	granted := map[definitions.Key]bool{}
	for _, vhost := range p.prepared.vhosts {
		for _, user := range slices.Compact([]string{p.target.manager.Name, p.target.publisher}) {
			grant := definitions.Permission{Vhost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"}.Object()
			key := grant.Key()
			recorded, isRecorded := inBackup.Find(key)
			publishes := user == p.target.publisher && (p.prepared.receiving[vhost] || p.target.bindsAsPublisher)
			// The broker makes this grant unasked; the backup's own then replaces it.
			creates := user == p.target.manager.Name && p.written[definitions.VhostKey(vhost)] && !isRecorded
			// A login from LDAP or OAuth is not a user here, and has its rights from there.
			if !fresh[vhost] || !publishes && !creates || p.before.Has(key) || !p.willExist(definitions.UserKey(user)) {
				continue
			}
			granted[key] = true
			p.write(grant, "full access, granted to a login of the restore")
			if isRecorded && len(definitions.Compare(grant, recorded)) > 0 {
				was := recorded.Permission()
				p.note(Changed, key, "the backup has configure %q, write %q, read %q; narrow it again after the restore", was.Configure, was.Write, was.Read)
			}
		}
	}
	return granted
}

func (p *Plan) planPermission(o definitions.Object, inFreshVhost bool) {
	user := definitions.UserKey(o.Name())
	isNew := !p.before.Has(o.Key())
	switch {
	case !p.willExist(user):
		p.note(LeftOut, o.Key(), "the user is neither restored nor on the target")
	case isNew && o.Kind == definitions.KindTopicPermission && o.Name() == p.target.publisher && p.prepared.receiving[o.Vhost()]:
		p.note(LeftOut, o.Key(), "it could stop the restore's own publishing; set it afterwards")
	case isNew && p.before.Has(user) && !inFreshVhost && !p.settings.OverwriteUsers:
		p.note(LeftOut, o.Key(), "the user and the vhost are on the target without it; %s", usersRemedy)
	default:
		if differences := p.reconcile(o); differences != "" {
			p.planExistingUser(o, differences)
		}
	}
}
