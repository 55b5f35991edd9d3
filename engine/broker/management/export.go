package management

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/config"
)

// ErrInconsistent means that two answers of the API cannot both be true.
var ErrInconsistent = errors.New("the management API contradicts itself")

func inconsistent(cause string) error {
	return fmt.Errorf("%w: %s. Check any proxy or cache in front of management_url, and run the job again", ErrInconsistent, cause)
}

// snapshot is the definitions that a user can see.
type snapshot struct {
	header   entry
	sections sections
	// closed are the vhosts that the user sees but may not enter.
	closed []string
}

// ExportDefinitions returns the definitions of the given vhosts, or of all, in
// the form of the broker's own export. The notes say what the user may not read.
// An export of some vhosts has no global parameters, and only the users with
// permissions in them.
//
// Everything is read by two routes, and the result is their union. So one wrong
// answer leaves nothing out, and neither does a change during the reading.
func (c *Client) ExportDefinitions(ctx context.Context, vhosts []string) (definitions []byte, notes []string, err error) {
	me, err := c.Whoami(ctx)
	if err != nil {
		return nil, nil, err
	}
	var r snapshot
	if me.Has(TagAdministrator) {
		r, err = c.readAsAdministrator(ctx, me)
	} else {
		r, err = c.readAsTenant(ctx, me, vhosts)
	}
	if err != nil {
		return nil, nil, err
	}

	for _, vhost := range r.closed {
		notes = append(notes, fmt.Sprintf("user %q has no permissions on vhost %q, so its definitions cannot be exported. Grant the user permissions on that vhost", me.Name, vhost))
	}
	s, found := r.sections, r.sections["vhosts"].texts("name")
	if len(vhosts) > 0 && len(notes) > 0 {
		return nil, nil, errors.New(notes[0])
	}
	if missing := without(vhosts, found); len(missing) > 0 {
		return nil, nil, fmt.Errorf("found no vhost %q that the user may see; %s", missing[0],
			config.Suggest(missing[0], found, fmt.Sprintf("correct the name, or give user %q permissions on it", me.Name)))
	}
	if len(vhosts) > 0 {
		found = vhosts
	}
	s.keepVhosts(found)
	if len(vhosts) > 0 || !me.Has(TagAdministrator) {
		s["global_parameters"] = nil
		s["users"] = s["users"].where("name", slices.Concat(s["permissions"], s["topic_permissions"]).texts("user"))
	}
	s.dropTemporary()
	s.dropReservedExchanges()
	definitions, err = s.encode(r.header)
	return definitions, append(notes, me.ExportNotes()...), err
}

// readAsAdministrator joins the broker's export and its listings. The export
// alone lacks the settings of vhosts before 3.13, and internal exchanges from
// 4.2.9, and never shows the types of binding arguments.
func (c *Client) readAsAdministrator(ctx context.Context, me Identity) (snapshot, error) {
	r := snapshot{sections: sections{}}
	if err := c.Get(ctx, "/definitions", &r.header); err != nil {
		return r, err
	}
	listed, err := c.listCluster(ctx, me)
	if err != nil {
		return r, err
	}
	for name := range listed {
		var exported entries
		if err := json.Unmarshal(r.header[name], &exported); err != nil {
			return r, inconsistent(fmt.Sprintf("its export has no list of %s", name))
		}
		r.sections[name] = exported
		delete(r.header, name)
	}
	// These two have more than the export, which therefore cannot stand in for them.
	if len(r.sections["vhosts"]) > 0 && (len(listed["vhosts"]) == 0 || len(listed["exchanges"]) == 0) {
		return r, inconsistent("its export has vhosts, but /api/vhosts or /api/exchanges lists nothing")
	}
	r.sections.merge(listed)
	return r, nil
}

// readAsTenant joins the listings of the cluster and those of each vhost,
// because the broker's export is for administrators.
func (c *Client) readAsTenant(ctx context.Context, me Identity, selected []string) (r snapshot, err error) {
	if r.header, err = c.versionHeader(ctx); err != nil {
		return r, err
	}
	if r.sections, err = c.listCluster(ctx, me); err != nil {
		return r, err
	}
	// Every vhost has exchanges, and they are listed if the user may enter it.
	listed, entered := r.sections["vhosts"].distinct("name"), r.sections["exchanges"].distinct("vhost")
	// An entry without a name, as a listing can give while a vhost is deleted, is no vhost.
	vhosts := without(slices.Concat(listed, without(entered, listed)), []string{""})
	if len(selected) > 0 {
		vhosts = without(vhosts, without(vhosts, selected))
	}

	later, answered, err := c.listEachVhost(ctx, vhosts, tenantListings)
	if err != nil {
		return r, err
	}
	if unlisted := without(answered, listed); len(unlisted) > 0 {
		return r, inconsistent(fmt.Sprintf("vhost %q answers, but /api/vhosts does not list it", unlisted[0]))
	}
	if me.readsParameters() {
		links, err := c.listAll(ctx, linkListings)
		if err != nil {
			return r, err
		}
		later.add(links)
	}
	r.sections.merge(later)
	r.closed = without(without(vhosts, answered), entered)
	r.sections["vhosts"] = r.sections["vhosts"].where("name", without(listed, r.closed))
	// Both routes end in the same endpoints, so one fault can empty both.
	return r, c.fillOmissions(ctx, r.sections, without(vhosts, r.closed))
}

// listCluster reads all that the user may, in a number of requests that does not
// grow with the cluster. Vhosts come last, so that a new one is not missed.
func (c *Client) listCluster(ctx context.Context, me Identity) (sections, error) {
	s, err := c.listAll(ctx, slices.Concat(openListings(me), taggedListings(me)))
	if err != nil {
		return nil, err
	}
	s["vhosts"], err = c.list(ctx, vhostListing)
	return s, err
}

// ExportNotes says which definitions the user's tags keep out of an export.
func (i Identity) ExportNotes() []string {
	if i.Has(TagAdministrator) {
		return nil
	}
	missing := "users, permissions, shovels or federation"
	if i.Has(TagPolicymaker) {
		missing = "users or permissions"
	}
	return []string{fmt.Sprintf("the exported definitions have no %s. To export those too, give user %q the administrator tag", missing, i.Name)}
}

func without(names, unwanted []string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return slices.Contains(unwanted, name) })
}

// The tags that decide which definitions a user may read and write.
const (
	TagAdministrator = "administrator"
	TagPolicymaker   = "policymaker"
)

// CurrentDefinitions returns all that an import into the given vhosts could
// meet, as far as the user may read it: also every user, global parameter, exclusive
// queue and exchange of the broker's own. A vhost that is missing or closed to the user is left out.
func (c *Client) CurrentDefinitions(ctx context.Context, me Identity, vhosts []string) ([]byte, error) {
	s, err := c.listAll(ctx, append(taggedListings(me), vhostListing))
	if err != nil {
		return nil, err
	}
	contents, answered, err := c.listEachVhost(ctx, s["vhosts"].where("name", vhosts).texts("name"), openListings(me))
	if err != nil {
		return nil, err
	}
	s.keepVhosts(answered)
	s.add(contents)
	header, err := c.versionHeader(ctx)
	if err != nil {
		return nil, err
	}
	return s.encode(header)
}

// Policies returns a vhost's policies and operator policies, in the form of an
// export. Any user of the vhost may read them.
func (c *Client) Policies(ctx context.Context, vhost string) ([]byte, error) {
	s, err := c.listAll(ctx, inVhost(vhost, policyListing, operatorPolicyListing))
	if err != nil {
		return nil, err
	}
	return s.encode(nil)
}

// versionHeader returns the keys of an export that say how to read its hashes and policies.
func (c *Client) versionHeader(ctx context.Context) (entry, error) {
	overview, err := c.Overview(ctx)
	if err != nil {
		return nil, err
	}
	version, err := json.Marshal(overview.RabbitMQVersion)
	return entry{"rabbit_version": version, "rabbitmq_version": version}, err
}
