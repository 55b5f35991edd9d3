package topology

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// Export returns the definitions of some vhosts, or of all, as a file that the
// broker's own import accepts. It holds password hashes and link URIs.
func Export(ctx context.Context, endpoint *amqp091.Client, vhosts []string, observer event.Observer) ([]byte, error) {
	if endpoint.Management == nil {
		return nil, &config.FieldError{Path: "source.management_url", Problem: "definitions are read through the management API; set its URL"}
	}
	data, notes, err := endpoint.Management.ExportDefinitions(ctx, vhosts)
	if err != nil {
		return nil, err
	}
	for _, note := range notes {
		observer.Log().WarnContext(ctx, note)
	}
	doc, err := definitions.Parse(data)
	if err != nil {
		return nil, fmt.Errorf("read the broker's export: %w", err)
	}

	for _, limit := range slices.Concat(doc.UncertainBindings(), doc.Unreadable()) {
		observer.Log().WarnContext(ctx, limit.Text)
	}
	if typed := doc.Filter(definitions.Object.HasTypedArguments).Objects; len(typed) > 0 {
		observer.Log().WarnContext(ctx, "RabbitMQ's own import would change the void, binary or decimal arguments of "+some(typed)+
			". Use definitions-import, which keeps them")
	}

	doc, dropped := importable(doc)
	if len(dropped) > 0 {
		observer.Log().WarnContext(ctx, "left out, because an import would fail for want of what they refer to: "+some(dropped))
	}
	if data, err = doc.JSON(); err != nil {
		return nil, err
	}
	var file bytes.Buffer
	if err := json.Indent(&file, data, "", "  "); err != nil {
		return nil, err
	}
	return append(file.Bytes(), '\n'), nil
}

// importable returns a broker's definitions with queue types pinned, and without
// the id that must stay one cluster's own. It drops objects that refer to what
// an import will not create: an export is no snapshot, so some lack their vhost,
// user or queue.
func importable(doc *definitions.Document) (kept *definitions.Document, dropped []definitions.Key) {
	t := doc.Topology()
	isCreated := func(key definitions.Key) bool {
		o, found := t.Find(key)
		return isBrokersExchange(key) || found && (key.Kind != definitions.KindQueue || !o.Queue().Exclusive && !definitions.Reserved(key.Name))
	}
	kept = &definitions.Document{Header: doc.Header}
	for _, o := range doc.Objects {
		switch {
		case o.Fields.Flag("exclusive"), isBrokersExchange(o.Key()), o.IsIdentity() && o.Name() == "internal_cluster_id":
		case slices.ContainsFunc(o.Needs(), func(key definitions.Key) bool { return !isCreated(key) }):
			dropped = append(dropped, o.Key())
		default:
			o, _ = o.Pinned()
			kept.Objects = append(kept.Objects, o)
		}
	}
	return kept, dropped
}

// isBrokersExchange reports whether this is an exchange that the broker or a plugin creates, and no export has.
func isBrokersExchange(key definitions.Key) bool {
	return key.Kind == definitions.KindExchange && definitions.Reserved(key.Name)
}
