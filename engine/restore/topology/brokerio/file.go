package brokerio

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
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
	return File(ctx, doc, observer)
}

// File returns definitions as a file that the broker's own import accepts, and warns of what that file lacks.
func File(ctx context.Context, doc *definitions.Document, observer event.Observer) ([]byte, error) {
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
	data, err := doc.JSON()
	if err != nil {
		return nil, err
	}
	var file bytes.Buffer
	if err := json.Indent(&file, data, "", "  "); err != nil {
		return nil, err
	}
	return append(file.Bytes(), '\n'), nil
}

// Import restores a definitions file by the rules and settings of a restore.
// vhost says where the export of a single vhost goes. There is a result unless
// the file or the target could not be read.
func Import(ctx context.Context, endpoint *amqp091.Client, file []byte, vhost string, settings config.Restore, observer event.Observer) (*topology.Result, error) {
	doc, err := definitions.Parse(file)
	if err != nil {
		return nil, err
	}
	if doc, err = placeInVhost(doc, vhost); err != nil {
		return nil, err
	}
	if settings.Queues.MinMessages > 0 {
		return nil, &config.FieldError{Path: "restore.queues.min_messages", Problem: "a definitions file has no messages to count. Remove this setting"}
	}
	settings.RestoreDefinitions = true
	prepared := topology.Prepare(doc, nil, settings)
	plan, err := NewPlan(ctx, endpoint, prepared, settings)
	if err != nil {
		return nil, err
	}

	diff := plan.Diff
	diff.Problems = slices.Concat(prepared.Problems, plan.Problems)
	diff.Warnings = slices.Concat(prepared.Warnings, plan.Warnings)
	if dryRun := settings.DryRun || settings.DefinitionsDryRun; dryRun || len(diff.Problems) > 0 {
		return &topology.Result{Diff: diff, DryRun: dryRun}, diff.Err()
	}
	var saveRollback func([]byte) (string, error)
	if settings.RollbackPath != "" {
		saveRollback = func(snapshot []byte) (string, error) {
			local, err := filesystem.New(settings.RollbackPath)
			if err != nil {
				return "", fmt.Errorf("could not use rollback_path: %w", err)
			}
			return archive.SavePlainRollback(ctx, local, "", snapshot)
		}
	}
	result, err := Apply(ctx, endpoint, plan, saveRollback, observer)
	result.Warnings = slices.Concat(prepared.Warnings, result.Warnings)
	return result, err
}

func placeInVhost(doc *definitions.Document, vhost string) (*definitions.Document, error) {
	switch named := doc.Vhosts(); {
	case vhost == "" && doc.LacksVhost():
		return nil, errors.New("the file does not say which vhost its objects are in, as when one vhost is exported. Name the vhost with --vhost")
	case vhost == "":
		return doc, nil
	case !doc.LacksVhost() && len(named) > 0 && !slices.Equal(named, []string{vhost}):
		return nil, fmt.Errorf("the file names its own vhosts, %q, so --vhost does not apply. Remove --vhost, and use vhost_mapping or definitions_selection", named)
	}
	return doc.InVhost(vhost), nil
}
