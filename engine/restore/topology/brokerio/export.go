package brokerio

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
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Export returns the definitions of some vhosts, or of all, as a file that the
// broker's own import accepts. It holds password hashes and link URIs.
func Export(ctx context.Context, endpoint *amqp091.Client, vhosts []string, observer event.Observer) ([]byte, error) {
	if endpoint.Management == nil {
		return nil, &config.FieldError{Path: "source.management_url", Problem: "definitions cannot be exported without the management API. Set management_url"}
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
		return nil, fmt.Errorf("parse the broker's export: %w", err)
	}

	for _, limit := range slices.Concat(doc.UncertainBindings(), doc.Unreadable()) {
		observer.Log().WarnContext(ctx, limit.Text)
	}
	if typed := doc.Filter(definitions.Object.HasTypedArguments).Objects; len(typed) > 0 {
		observer.Log().WarnContext(ctx, "RabbitMQ's own import would change the void, binary or decimal arguments of "+topology.Enumerate(typed)+
			". Use definitions-import, which keeps those arguments")
	}

	doc, dropped := doc.Importable()
	if len(dropped) > 0 {
		observer.Log().WarnContext(ctx, "these objects are left out, because they refer to something that an import would not create: "+topology.Enumerate(dropped))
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
