package management

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// lastRecheckPause ends the rechecks after some three seconds in all, in which a
// deleted policy has left its queues.
const lastRecheckPause = 2 * time.Second

// kind is a sort of object that another listing can show to exist.
type kind string

const (
	kindExchange       kind = "exchanges"
	kindQueue          kind = "queues"
	kindDefaultBinding kind = "bindings"
	kindPolicy         kind = "policies"
	kindOperatorPolicy kind = "operator-policies"
)

// object names one thing in a vhost. A default binding has the name of its queue.
type object struct {
	kind        kind
	vhost, name string
}

// omission describes a listing that lacks the object.
func (o object) omission() string {
	lacked := fmt.Sprintf("%q, which a queue or exchange names as its policy. "+
		"If that policy was deleted, set any policy in the vhost, so that the broker applies its policies again", o.name)
	switch o.kind {
	case kindExchange:
		lacked = "the default exchange, which every vhost has"
	case kindQueue:
		lacked = fmt.Sprintf("queue %q, whose default binding is listed", o.name)
	case kindDefaultBinding:
		lacked = fmt.Sprintf("the default binding of queue %q, which every queue has", o.name)
	case kindPolicy, kindOperatorPolicy:
	}
	return fmt.Sprintf("in vhost %q, /api/%s does not list %s", o.vhost, o.kind, lacked)
}

// listed returns the objects that have an entry of their own.
func (s sections) listed() map[object]bool {
	listed := map[object]bool{}
	add := func(k kind, list entries, nameField string) {
		for _, e := range list {
			listed[object{k, e.text("vhost"), e.text(nameField)}] = true
		}
	}
	add(kindExchange, s["exchanges"], "name")
	add(kindQueue, s["queues"], "name")
	add(kindDefaultBinding, s.defaultBindings(), "destination")
	add(kindPolicy, s["policies"], "name")
	add(kindOperatorPolicy, s["parameters"].where("component", []string{"operator_policy"}), "name")
	return listed
}

func (s sections) defaultBindings() entries { return s["bindings"].where("source", []string{""}) }

// implied returns the objects that must exist in the vhosts, if the entries are true.
// Permissions do not matter: a user who may enter a vhost is shown all of it.
func (s sections) implied(vhosts []string) []object {
	var implied []object
	for _, vhost := range vhosts {
		implied = append(implied, object{kindExchange, vhost, ""})
	}
	for _, b := range s.defaultBindings().where("vhost", vhosts) {
		implied = append(implied, object{kindQueue, b.text("vhost"), b.text("destination")})
	}
	// While a queue's node is down, Mnesia has no bindings for it and does not update its policy.
	queues := slices.DeleteFunc(s["queues"].where("vhost", vhosts), func(q entry) bool { return q.text("state") == "down" })
	for _, q := range queues {
		implied = append(implied, object{kindDefaultBinding, q.text("vhost"), q.text("name")})
	}
	for _, e := range slices.Concat(queues, s["exchanges"].where("vhost", vhosts)) {
		if name := e.text("policy"); name != "" {
			implied = append(implied, object{kindPolicy, e.text("vhost"), name})
		}
		if name := e.text("operator_policy"); name != "" {
			implied = append(implied, object{kindOperatorPolicy, e.text("vhost"), name})
		}
	}
	return implied
}

// fillOmissions reads again the vhosts in which s lacks an object that it implies,
// and adds what it finds. Listings are not taken at one instant, so it fails only
// for an object that every reading implies and none lists.
func (c *Client) fillOmissions(ctx context.Context, s sections, vhosts []string) error {
	omitted := s.implied(vhosts)
	for pause := firstPause; ; pause *= 2 {
		listed := s.listed()
		if omitted = slices.DeleteFunc(omitted, func(o object) bool { return listed[o] }); len(omitted) == 0 {
			return nil
		}
		if pause > lastRecheckPause {
			return inconsistent(omitted[0].omission())
		}
		if err := wait.For(ctx, pause); err != nil {
			return err
		}
		affected := map[string]bool{}
		for _, o := range omitted {
			affected[o.vhost] = true
		}
		again, answered, err := c.listEachVhost(ctx, slices.Sorted(maps.Keys(affected)), tenantListings)
		if err != nil {
			return err
		}
		stillImplied := map[object]bool{}
		for _, o := range again.implied(answered) {
			stillImplied[o] = true
		}
		omitted = slices.DeleteFunc(omitted, func(o object) bool { return !stillImplied[o] })
		s.merge(again)
	}
}
