package management

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"
)

const (
	concurrentVhosts   = 4
	concurrentListings = 6
)

// listing is an endpoint that gives one section, or part of one.
type listing struct {
	section, path string
	// fields are those that define an object; the rest is statistics.
	fields string
	// reshape, if set, gives an entry the form that it has in an export.
	reshape func(entry) entry
}

const (
	policyFields    = "vhost name pattern apply-to priority definition"
	parameterFields = "vhost component name value"
	// evidenceFields define nothing, but say what other listings must have.
	evidenceFields = "state policy operator_policy"
)

var (
	vhostListing = listing{"vhosts", "/vhosts", "name description tags default_queue_type metadata", nil}
	// These list the whole cluster, and any user may read them. [inVhost] narrows them.
	policyListing         = listing{"policies", "/policies", policyFields, nil}
	operatorPolicyListing = listing{"parameters", "/operator-policies", policyFields, operatorPolicyParameter}
	topologyListings      = []listing{
		{"queues", "/queues", "vhost name type durable auto_delete exclusive arguments " + evidenceFields, nil},
		{"exchanges", "/exchanges", "vhost name type durable auto_delete internal arguments " + evidenceFields, nil},
		{"bindings", "/bindings", "vhost source destination destination_type routing_key arguments properties_key", nil},
		policyListing,
	}
	openParameterListings = []listing{operatorPolicyListing, {"parameters", "/vhost-limits", "vhost value", limitsParameter}}
	// tenantListings are all that any user of a vhost may read.
	tenantListings = slices.Concat(topologyListings, openParameterListings)

	// linkListings need the policymaker tag.
	linkListings = []listing{
		{"parameters", "/parameters/shovel", parameterFields, nil},
		{"parameters", "/parameters/federation-upstream", parameterFields, nil},
		{"parameters", "/parameters/federation-upstream-set", parameterFields, nil},
	}
)

func inVhost(vhost string, listings ...listing) []listing {
	listings = slices.Clone(listings)
	for i := range listings {
		listings[i].path += Path(vhost)
	}
	return listings
}

func (i Identity) readsParameters() bool { return i.Has(TagAdministrator) || i.Has(TagPolicymaker) }

// openListings returns what the user needs beside [taggedListings] to see all that the user may.
func openListings(me Identity) []listing {
	if me.readsParameters() {
		return topologyListings
	}
	return tenantListings
}

// taggedListings returns the listings that the user's tags allow. These have no form for one vhost.
func taggedListings(me Identity) []listing {
	var listings []listing
	if me.readsParameters() {
		listings = append(listings,
			listing{"parameters", "/parameters", parameterFields, nil},
			listing{"global_parameters", "/global-parameters", "name value", nil})
	}
	if me.Has(TagAdministrator) {
		listings = append(listings,
			listing{"users", "/users", "name password_hash hashing_algorithm tags limits", nil},
			listing{"permissions", "/permissions", "user vhost configure write read", nil},
			listing{"topic_permissions", "/topic-permissions", "user vhost exchange write read", nil})
	}
	return listings
}

func operatorPolicyParameter(policy entry) entry {
	parameter := entry{"component": []byte(`"operator_policy"`), "vhost": policy["vhost"], "name": policy["name"]}
	delete(policy, "vhost")
	delete(policy, "name")
	parameter["value"], _ = json.Marshal(policy) // It was decoded from JSON.
	return parameter
}

func limitsParameter(limits entry) entry {
	limits["component"], limits["name"] = []byte(`"vhost-limits"`), []byte(`"limits"`)
	return limits
}

func (c *Client) list(ctx context.Context, l listing) (entries, error) {
	var all entries
	if err := c.Get(ctx, l.path+"?disable_stats=true", &all); err != nil {
		return nil, fmt.Errorf("could not list the %s: %w", l.section, err)
	}
	fields := strings.Fields(l.fields)
	for i, e := range all {
		maps.DeleteFunc(e, func(field string, _ json.RawMessage) bool { return !slices.Contains(fields, field) })
		if l.reshape != nil {
			all[i] = l.reshape(e)
		}
	}
	return all, nil
}

func (c *Client) listAll(ctx context.Context, listings []listing) (sections, error) {
	lists := make([]entries, len(listings))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentListings)
	for i, l := range listings {
		group.Go(func() (err error) {
			lists[i], err = c.list(ctx, l)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	s := sections{}
	for i, l := range listings {
		s[l.section] = append(s[l.section], lists[i]...)
	}
	return s, nil
}

// listEachVhost reads the listings vhost by vhost, and names the vhosts that
// answered. The others are deleted or closed to the user: from 4.2.9 and 4.3.3,
// the broker's answer does not say which.
func (c *Client) listEachVhost(ctx context.Context, vhosts []string, listings []listing) (s sections, answered []string, err error) {
	contents := make([]sections, len(vhosts))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentVhosts)
	for i, vhost := range vhosts {
		group.Go(func() (err error) {
			if contents[i], err = c.listAll(ctx, inVhost(vhost, listings...)); IsNotFound(err) || IsDenied(err) {
				return nil
			}
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	s = sections{}
	for i, content := range contents {
		if content != nil {
			s.add(content)
			answered = append(answered, vhosts[i])
		}
	}
	return s, answered, nil
}
