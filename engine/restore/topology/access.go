package topology

import (
	"fmt"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const usersRemedy = "set overwrite_users to replace what the target's users have"

// accessPlanner plans vhosts, users and permissions.
type accessPlanner struct {
	*draft

	target Target
	// receiving has the vhosts with queues to fill.
	receiving      map[string]bool
	overwriteUsers bool
}

func (p accessPlanner) plan(wanted *definitions.Document, vhosts []string) {
	for _, o := range wanted.All(definitions.KindVhost) {
		p.vhost(o)
	}
	for _, o := range wanted.All(definitions.KindUser) {
		p.userOrPermission(o)
	}
	empty := emptyVhosts(wanted, p.target)
	p.grantLogins(wanted.Topology(), vhosts, empty)
	granted := maps.Clone(p.written)
	for _, o := range slices.Concat(wanted.All(definitions.KindPermission), wanted.All(definitions.KindTopicPermission)) {
		if !granted[o.Key()] {
			p.permission(o, empty[o.Vhost()])
		}
	}
}

// emptyVhosts returns the vhosts that this restore creates, or that an earlier
// run may have created just before it stopped. Such a vhost has only the broker's
// own exchanges, and the permission that the broker gives to its creator.
func emptyVhosts(wanted *definitions.Document, target Target) map[string]bool {
	empty := map[string]bool{}
	for _, o := range wanted.All(definitions.KindVhost) {
		empty[o.Name()] = target.Manager.IsAdministrator
	}
	for _, o := range target.Current.Objects {
		ofCreator := o.Kind == definitions.KindPermission && o.Name() == target.Manager.Name
		if o.Kind != definitions.KindVhost && !ofCreator && !o.Key().IsReservedExchange() {
			delete(empty, o.Vhost())
		}
	}
	return empty
}

func (p accessPlanner) vhost(o definitions.Object) {
	if manager := p.target.Manager; !manager.IsAdministrator && !p.before.HasVhost(o.Name()) {
		p.note(Conflict, o.Key(), "user %q may neither use nor create it", manager.Name)
		p.Refuse(mappingPath(definitions.KindVhost), fmt.Sprintf("%s is missing on the target, or user %q has no permissions on it", o, manager.Name),
			"map the vhost to a vhost of that user, leave it out with definitions_selection, or use an administrator's login")
	} else if detail, differs := p.reconcile(o); differs {
		p.note(Keep, o.Key(), "%s", detail)
	}
}

func (p accessPlanner) userOrPermission(o definitions.Object) {
	switch detail, differs := p.reconcile(o); {
	case !differs:
	case o.Name() == p.target.Manager.Name, o.Name() == p.target.Publisher && len(p.receiving) > 0:
		p.note(Keep, o.Key(), "%s; the restore itself logs in as this user", detail)
	case p.overwriteUsers:
		p.write(o, detail)
	default:
		p.note(Keep, o.Key(), "%s; %s", detail, usersRemedy)
	}
}

// grantLogins lets the restore's own logins into the vhosts that it creates.
func (p accessPlanner) grantLogins(inBackup *definitions.Topology, vhosts []string, empty map[string]bool) {
	for _, vhost := range vhosts {
		for _, user := range slices.Compact([]string{p.target.Manager.Name, p.target.Publisher}) {
			grant := definitions.Permission{Vhost: vhost, User: user, Configure: ".*", Write: ".*", Read: ".*"}.Object()
			key := grant.Key()
			recorded, isRecorded := inBackup.Find(key)
			publishes := user == p.target.Publisher && (p.receiving[vhost] || p.target.BindsAsPublisher)
			// The broker gives this permission to a vhost's creator anyway, and the backup's permission then replaces it.
			creates := user == p.target.Manager.Name && p.written[definitions.VhostKey(vhost)] && !isRecorded
			// A login from LDAP or OAuth is not a user here, and gets its permissions from there.
			if !empty[vhost] || !publishes && !creates || p.before.Has(key) || !p.willExist(definitions.UserKey(user)) {
				continue
			}
			p.write(grant, "full access, granted to a login of the restore")
			if isRecorded && len(definitions.Compare(grant, recorded)) > 0 {
				p.note(Changed, key, "the backup has %s; narrow it again after the restore", recorded.Outline())
			}
		}
	}
}

func (p accessPlanner) permission(o definitions.Object, inEmptyVhost bool) {
	switch user, isNew := definitions.UserKey(o.Name()), !p.before.Has(o.Key()); {
	case !p.willExist(user):
		p.note(LeftOut, o.Key(), "the user is neither restored nor on the target")
	case isNew && o.Kind == definitions.KindTopicPermission && o.Name() == p.target.Publisher && p.receiving[o.Vhost()]:
		p.note(LeftOut, o.Key(), "it could stop the restore's own publishing; set it afterwards")
	case isNew && p.before.Has(user) && !inEmptyVhost && !p.overwriteUsers:
		p.note(LeftOut, o.Key(), "the user and the vhost are on the target without this permission; %s", usersRemedy)
	default:
		p.userOrPermission(o)
	}
}
