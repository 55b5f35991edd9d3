package brokerio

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
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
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
	// pool is for the bindings that only AMQP can create.
	pool   *amqp091.Pool
	header definitions.Table
	// mayImport is true for an administrator. Any other user declares objects one by one.
	mayImport bool
	// startsRequest picks the objects that must be written after all earlier objects.
	startsRequest func(definitions.Object) bool
	// onWritten is called for each request that the broker has accepted.
	onWritten func(definitions int)
}

// A unit is a group of objects that must go in one request.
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
		if err := w.finish(unit{o}, w.bind(ctx, o)); err != nil {
			return err
		}
	}
	// An import would set parameters before its queues, so they need later requests.
	return w.send(ctx, parameters)
}

// send writes through the management API.
func (w *writer) send(ctx context.Context, objects []definitions.Object) error {
	if !w.mayImport {
		for _, o := range objects {
			if err := w.finish(unit{o}, management.Retry(ctx, func() error { return w.declare(ctx, o) })); err != nil {
				return err
			}
		}
		return nil
	}
	for _, batch := range batches(units(objects), w.startsRequest) {
		if err := w.importBatch(ctx, batch); err != nil {
			return err
		}
	}
	return nil
}

// units keeps each permission with the new user, or else the new vhost, that it
// belongs to. If a crash came between the two, the next run would take the missing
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
			if first, named := at[o.TopicExchange()]; !named || owner < first {
				at[o.TopicExchange()] = owner
			}
		}
	}
	return all
}

// batches packs units in their order. The broker has an order of its own within
// a request, which agrees with the plan's for all but parameters. It makes
// a request's bindings at the same time, so each binding of a ring needs its own request.
func batches(all []unit, startsRequest func(definitions.Object) bool) [][]unit {
	var packed [][]unit
	var bytes, objects int
	for i, u := range all {
		size := 0
		for _, o := range u {
			size += len(o.Fields.JSON())
		}
		if i == 0 || startsRequest(u[0]) || bytes+size > batchBytes || objects+len(u) > batchObjects {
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
	if !isRefusal(err) || len(batch) == 1 {
		return w.finish(objects, err)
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

// bind creates a binding whose arguments JSON cannot express.
func (w *writer) bind(ctx context.Context, o definitions.Object) error {
	arguments, err := o.TypedArguments()
	if err != nil {
		return err
	}
	for name, value := range arguments {
		if d, ok := value.(definitions.Decimal); ok {
			arguments[name] = amqp091.Decimal{Scale: d.Scale, Value: int32(d.Value)}
		}
	}
	return w.pool.Use(ctx, o.Vhost(), func(conn *amqp091.Conn) error { return conn.Bind(ctx, amqpBinding(o.Binding(), arguments)) })
}

func amqpBinding(b definitions.Binding, arguments map[string]any) amqp091.Binding {
	toExchange := b.DestinationType == definitions.KindExchange
	return amqp091.Binding{Source: b.Source, Destination: b.Destination, RoutingKey: b.RoutingKey, ToExchange: toExchange, Arguments: arguments}
}

// isRefusal reports whether the broker would answer the same request in the same way again.
func isRefusal(err error) bool {
	status, answered := errors.AsType[*management.StatusError](err)
	return answered && (status.Code == http.StatusBadRequest || status.Code == http.StatusRequestEntityTooLarge)
}

func remedyFor(err error) string {
	if isRefusal(err) {
		return "Correct that definition or the target, or leave the definition out. Then run the job again"
	}
	if status, ok := errors.AsType[*management.StatusError](err); ok && status.Code == http.StatusInternalServerError {
		return "Find the cause in the broker's log. Then run the job again"
	}
	return "Run the job again to continue from here"
}

// finish counts the objects of a request that succeeded, and names the objects of a request that failed.
func (w *writer) finish(objects unit, err error) error {
	if err == nil {
		w.onWritten(len(objects))
		return nil
	}
	// The broker's reason quotes what it was sent, which may be a secret.
	if status, answered := errors.AsType[*management.StatusError](err); answered {
		safe := *status
		safe.Reason = definitions.RedactText(strings.Join(strings.Fields(status.Reason), " "), objects)
		err = &safe
	}
	return fmt.Errorf("%s: %w", topology.Enumerate(objects), err)
}
