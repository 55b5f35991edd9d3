package topology

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
)

// Export returns the definitions of some vhosts, or of all, as a file that the
// broker's own import accepts. It holds password hashes and link URIs.
func Export(ctx context.Context, endpoint *broker.Endpoint, vhosts []string, observer event.Observer) ([]byte, error) {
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
		return found && (key.Kind != definitions.KindQueue || !o.Queue().Exclusive && !definitions.Reserved(key.Name))
	}
	kept = &definitions.Document{Header: doc.Header}
	for _, o := range doc.Objects {
		switch {
		case o.Fields.Flag("exclusive"), o.IsIdentity() && o.Name() == "internal_cluster_id":
		case slices.ContainsFunc(o.Needs(), func(key definitions.Key) bool { return !isCreated(key) }):
			dropped = append(dropped, o.Key())
		default:
			o, _ = o.Pinned()
			kept.Objects = append(kept.Objects, o)
		}
	}
	return kept, dropped
}

// Import restores a definitions file by the rules and settings of a restore.
// vhost says where the export of a single vhost goes. There is a result unless
// the file or the target could not be read.
func Import(ctx context.Context, endpoint *broker.Endpoint, file []byte, vhost string, settings config.Restore, observer event.Observer) (*Result, error) {
	doc, err := definitions.Parse(file)
	if err != nil {
		return nil, err
	}
	if doc, err = place(doc, vhost); err != nil {
		return nil, err
	}
	if settings.Queues.MinMessages > 0 {
		return nil, &config.FieldError{Path: "restore.queues.min_messages", Problem: "a definitions file has no messages to count; remove it"}
	}
	settings.RestoreDefinitions = true
	prepared := Prepare(doc, nil, settings)
	plan, err := NewPlan(ctx, endpoint, prepared, settings)
	if err != nil {
		return nil, err
	}

	whole := plan.Diff
	whole.Problems = slices.Concat(prepared.Problems, plan.Problems)
	whole.Warnings = slices.Concat(prepared.Warnings, plan.Warnings)
	if dryRun := settings.DryRun || settings.DefinitionsDryRun; dryRun || len(whole.Problems) > 0 {
		return &Result{Diff: whole, DryRun: dryRun}, whole.Err()
	}
	var saveRollback func([]byte) (string, error)
	if settings.RollbackPath != "" {
		saveRollback = func(snapshot []byte) (string, error) {
			location, err := saveSnapshot(settings.RollbackPath, snapshot)
			if err != nil {
				return "", fmt.Errorf("save the rollback snapshot: %w; set rollback_path to a writable directory", err)
			}
			return location, nil
		}
	}
	result, err := plan.Apply(ctx, saveRollback, observer)
	result.Warnings = slices.Concat(prepared.Warnings, result.Warnings)
	return result, err
}

func place(doc *definitions.Document, vhost string) (*definitions.Document, error) {
	switch named := doc.Vhosts(); {
	case vhost == "" && doc.LacksVhost():
		return nil, errors.New("the file does not say which vhost its objects are in, as when one vhost is exported; name it with --vhost")
	case vhost == "":
		return doc, nil
	case !doc.LacksVhost() && len(named) > 0 && !slices.Equal(named, []string{vhost}):
		return nil, fmt.Errorf("the file names its own vhosts, %q, so --vhost does not apply; use vhost_mapping or definitions_selection", named)
	}
	return doc.InVhost(vhost), nil
}

func saveSnapshot(dir string, snapshot []byte) (string, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	file, err := os.CreateTemp(dir, "rollback-before-import-"+time.Now().UTC().Format("20060102T150405Z")+"-*.json")
	if err != nil {
		return "", err
	}
	_, err = file.Write(snapshot)
	return file.Name(), errors.Join(err, file.Sync(), file.Close())
}
