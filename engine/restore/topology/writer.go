package topology

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/definitions"
)

const (
	// batchBytes is far below the broker's default limit, and that of common proxies.
	batchBytes = 512 << 10
	// batchObjects keeps a request short: a replicated queue is slow to create.
	batchObjects = 500
)

// writer sends definitions to a broker. Every request can be repeated.
type writer struct {
	client *management.Client
	// pool has the management login, for the bindings that only AMQP can create.
	pool   *amqp091.Pool
	header definitions.Table
	// importer is true for an administrator; anyone else declares objects singly.
	importer bool
	// rings are the exchanges whose bindings must be made in their order.
	rings map[definitions.Key]bool
	// onWritten hears of each request that the broker has taken.
	onWritten func(definitions int)
}

// unit is objects that go in one request.
type unit []definitions.Object

func (w *writer) write(ctx context.Context, objects []definitions.Object) error {
	var plain, typed, parameters []definitions.Object
	for _, o := range objects {
		switch {
		case o.HasTypedArguments():
			typed = append(typed, o)
		case o.Kind == definitions.KindParameter:
			parameters = append(parameters, o)
		default:
			plain = append(plain, o)
		}
	}
	if err := w.send(ctx, plain); err != nil {
		return err
	}
	for _, o := range typed {
		if err := bindOverAMQP(ctx, w.pool, o); err != nil {
			return explain(unit{o}, err)
		}
		w.onWritten(1)
	}
	// These come last in a plan, but an import would set them before its queues.
	return w.send(ctx, parameters)
}

// send writes through the management API.
func (w *writer) send(ctx context.Context, objects []definitions.Object) error {
	if !w.importer {
		for _, o := range objects {
			if err := management.Retry(ctx, func() error { return w.declare(ctx, o) }); err != nil {
				return explain(unit{o}, err)
			}
			w.onWritten(1)
		}
		return nil
	}
	for _, batch := range batches(units(objects), w.rings) {
		if err := w.importBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// units keeps each permission with the new user, or else the new vhost, that it
// belongs to. Were they parted by a crash, the next run would take the missing
// permission for the target's choice. A new exchange goes with its first topic
// permission, which RabbitMQ 4.3 refuses while the exchange is missing.
func units(objects []definitions.Object) []unit {
	var all []unit
	at := map[definitions.Key]int{}
	for _, o := range objects {
		owner, found := at[o.Key()]
		if o.IsPermission() {
			if owner, found = at[definitions.UserKey(o.Name())]; !found {
				owner, found = at[definitions.VhostKey(o.Vhost())]
			}
		}
		if !found {
			owner, all = len(all), append(all, nil)
			at[o.Key()] = owner
		}
		all[owner] = append(all[owner], o)
		if o.Kind == definitions.KindTopicPermission {
			if first, named := at[topicExchange(o)]; !named || owner < first {
				at[topicExchange(o)] = owner
			}
		}
	}
	return all
}

// batches packs units in their order. The broker has an order of its own within
// a request, which agrees with the plan's for all but parameters. It makes
// a request's bindings at the same time, so each binding of a ring starts a new one.
func batches(all []unit, rings map[definitions.Key]bool) [][]unit {
	var packed [][]unit
	var bytes, objects int
	for i, u := range all {
		size := 0
		for _, o := range u {
			size += len(o.Fields.JSON())
		}
		inRing := u[0].Kind == definitions.KindBinding && rings[u[0].Binding().From()]
		if i == 0 || inRing || bytes+size > batchBytes || objects+len(u) > batchObjects {
			packed, bytes, objects = append(packed, nil), 0, 0
		}
		packed[len(packed)-1] = append(packed[len(packed)-1], u)
		bytes, objects = bytes+size, objects+len(u)
	}
	return packed
}

// importBatch halves a batch that the broker refuses. That gets under a lowered
// size limit, and otherwise finds the object at fault.
func (w *writer) importBatch(ctx context.Context, batch []unit) error {
	objects := slices.Concat(batch...)
	body, err := (&definitions.Document{Header: w.header, Objects: objects}).JSON()
	if err != nil {
		return err
	}
	err = management.Retry(ctx, func() error { return w.client.Post(ctx, "/definitions", json.RawMessage(body)) })
	if err == nil {
		w.onWritten(len(objects))
		return nil
	}
	if !isRefusal(err) || len(batch) == 1 {
		return explain(objects, err)
	}
	if err := w.importBatch(ctx, batch[:len(batch)/2]); err != nil {
		return err
	}
	return w.importBatch(ctx, batch[len(batch)/2:])
}

func (w *writer) declare(ctx context.Context, o definitions.Object) error {
	body := o.Fields.Without("vhost", "name")
	switch o.Kind {
	case definitions.KindQueue:
		return w.client.Put(ctx, management.Path("queues", o.Vhost(), o.Name()), body.Only("durable", "auto_delete", "arguments"))
	case definitions.KindExchange:
		return w.client.Put(ctx, management.Path("exchanges", o.Vhost(), o.Name()), body)
	case definitions.KindPolicy:
		return w.client.Put(ctx, management.Path("policies", o.Vhost(), o.Name()), body)
	case definitions.KindBinding:
		b := o.Binding()
		// The path has "q" for a queue and "e" for an exchange.
		path := management.Path("bindings", b.Vhost, "e", b.Source, string(b.DestinationType[:1]), b.Destination)
		return w.client.Post(ctx, path, body.Only("routing_key", "arguments"))
	default:
		return w.client.Put(ctx, management.Path("parameters", o.Component(), o.Vhost(), o.Name()), body)
	}
}

// isRefusal reports whether the broker would answer the same request in the same way again.
func isRefusal(err error) bool {
	status, answered := errors.AsType[*management.StatusError](err)
	return answered && (status.Code == http.StatusBadRequest || status.Code == http.StatusRequestEntityTooLarge)
}

func remedyFor(err error) string {
	if isRefusal(err) {
		return "correct that definition or the target, or leave the definition out; then run the job again"
	}
	if status, ok := errors.AsType[*management.StatusError](err); ok && status.Code == http.StatusInternalServerError {
		return "find the cause in the broker's log; then run the job again"
	}
	return "run the job again to go on from here"
}

// explain names the objects of a failed request. The broker's reason quotes what
// it was sent, which may be a secret.
func explain(objects unit, err error) error {
	if status, answered := errors.AsType[*management.StatusError](err); answered {
		safe := *status
		safe.Reason = definitions.RedactText(strings.Join(strings.Fields(status.Reason), " "), objects)
		err = &safe
	}
	return fmt.Errorf("%s: %w", some(objects), err)
}
