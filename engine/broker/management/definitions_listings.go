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
	concurrentListings = 3
)

// entry is one object of a listing, with its values as the broker wrote them.
type entry map[string]json.RawMessage

func (e entry) text(field string) string {
	var text string
	// An absent field, or one of another type, reads as "".
	_ = json.Unmarshal(e[field], &text)
	return text
}

type entries []entry

func (es entries) texts(field string) []string {
	texts := make([]string, len(es))
	for i, e := range es {
		texts[i] = e.text(field)
	}
	return texts
}

func (es entries) where(field string, values []string) entries {
	wanted := map[string]bool{}
	for _, value := range values {
		wanted[value] = true
	}
	return slices.DeleteFunc(slices.Clone(es), func(e entry) bool { return !wanted[e.text(field)] })
}

// sections are the lists of an export, by name.
type sections map[string]entries

// listing is an endpoint that gives one section, or part of one.
type listing struct {
	section, path string
	// fields are those that the broker's own export has; the rest is statistics.
	fields string
	// convert reshapes an entry, or returns nil to drop it.
	convert func(entry) entry
}

var vhostListing = listing{"vhosts", "/vhosts", "name description tags default_queue_type metadata", nil}

func clusterListings(me Identity) []listing {
	var listings []listing
	if me.Has(TagAdministrator) || me.Has(TagPolicymaker) {
		listings = append(listings,
			listing{"parameters", "/parameters", "vhost component name value", nil},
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

func vhostListings(me Identity, vhost string) []listing {
	listings := []listing{
		{"queues", Path("queues", vhost), "vhost name type durable auto_delete exclusive arguments", nil},
		{"exchanges", Path("exchanges", vhost), "vhost name type durable auto_delete internal arguments", declaredExchange},
		{"bindings", Path("bindings", vhost), "vhost source destination destination_type routing_key arguments", declaredBinding},
		policyListing(vhost),
	}
	if !me.Has(TagAdministrator) && !me.Has(TagPolicymaker) {
		// These are the parameters that any user of the vhost may read.
		listings = append(listings,
			operatorPolicyListing(vhost),
			listing{"parameters", Path("vhost-limits", vhost), "vhost value", limitsParameter})
	}
	return listings
}

const policyFields = "vhost name pattern apply-to priority definition"

func policyListing(vhost string) listing {
	return listing{"policies", Path("policies", vhost), policyFields, nil}
}

func operatorPolicyListing(vhost string) listing {
	return listing{"parameters", Path("operator-policies", vhost), policyFields, operatorPolicyParameter}
}

func declaredExchange(e entry) entry {
	if name := e.text("name"); name == "" || strings.HasPrefix(name, "amq.") {
		return nil
	}
	return e
}

func declaredBinding(e entry) entry {
	if e.text("source") == "" {
		return nil
	}
	return e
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
		return nil, fmt.Errorf("list %s: %w", l.section, err)
	}
	fields, kept := strings.Fields(l.fields), all[:0]
	for _, e := range all {
		maps.DeleteFunc(e, func(field string, _ json.RawMessage) bool { return !slices.Contains(fields, field) })
		if l.convert != nil {
			e = l.convert(e)
		}
		if e != nil {
			kept = append(kept, e)
		}
	}
	return kept, nil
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

// assemble reads the given vhosts. It passes over one that is deleted meanwhile,
// and names those that the user may see but not enter.
func (c *Client) assemble(ctx context.Context, me Identity, vhosts entries) (s sections, denied []string, err error) {
	contents, errs := make([]sections, len(vhosts)), make([]error, len(vhosts))
	var group errgroup.Group
	group.SetLimit(concurrentVhosts)
	for i, vhost := range vhosts {
		group.Go(func() error {
			contents[i], errs[i] = c.listAll(ctx, vhostListings(me, vhost.text("name")))
			if IsNotFound(errs[i]) || IsDenied(errs[i]) {
				return nil
			}
			return errs[i]
		})
	}
	if err := group.Wait(); err != nil {
		return nil, nil, err
	}
	if s, err = c.listAll(ctx, clusterListings(me)); err != nil {
		return nil, nil, err
	}

	s["vhosts"] = entries{}
	for i, vhost := range vhosts {
		if IsDenied(errs[i]) {
			denied = append(denied, vhost.text("name"))
		}
		if errs[i] == nil {
			s["vhosts"] = append(s["vhosts"], vhost)
		}
		for section, list := range contents[i] {
			s[section] = append(s[section], list...)
		}
	}
	for _, section := range []string{"parameters", "permissions", "topic_permissions"} {
		s[section] = s[section].where("vhost", s["vhosts"].texts("name"))
	}
	return s, denied, nil
}

// trimToExport drops what belongs to other vhosts, and exclusive queues, which
// end with their connection.
func (s sections) trimToExport() {
	s["global_parameters"] = nil
	s["users"] = s["users"].where("name", slices.Concat(s["permissions"], s["topic_permissions"]).texts("user"))

	exclusive := map[[2]string]bool{}
	s["queues"] = slices.DeleteFunc(s["queues"], func(q entry) bool {
		drop := string(q["exclusive"]) == "true"
		delete(q, "exclusive")
		exclusive[[2]string{q.text("vhost"), q.text("name")}] = drop
		return drop
	})
	s["bindings"] = slices.DeleteFunc(s["bindings"], func(b entry) bool {
		return b.text("destination_type") == "queue" && exclusive[[2]string{b.text("vhost"), b.text("destination")}]
	})
}
