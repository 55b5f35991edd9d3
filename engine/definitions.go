package engine

import (
	"cmp"
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
)

// Topology is a backup's definitions, without anything that may be a secret.
type Topology struct {
	BackupID string           `json:"backup_id"`
	Checksum string           `json:"manifest_checksum"`
	View     definitions.View `json:"view"`
	// JSON is in the form that the broker imports.
	JSON string `json:"json"`
}

// Definitions returns the part of a backup's definitions that the job's
// definitions_selection picks. The job names the backup as for [Describe].
func Definitions(ctx context.Context, job config.Job, observer event.Observer) (*Topology, error) {
	stored, err := Describe(ctx, job, observer)
	if err != nil {
		return nil, err
	}
	document, err := readDefinitions(ctx, stored)
	if err != nil {
		return nil, err
	}
	if document, err = document.Select(job.Restore.DefinitionsSelection); err != nil {
		return nil, err
	}
	text, err := document.Redact().JSON()
	if err != nil {
		return nil, err
	}
	return &Topology{BackupID: stored.ID, Checksum: stored.Checksum, View: document.View(), JSON: string(text)}, nil
}

func readDefinitions(ctx context.Context, stored *archive.Backup) (*definitions.Document, error) {
	if stored.Manifest.Definitions == nil {
		return nil, fmt.Errorf("backup %q has no definitions. Use a backup that was taken with include_definitions", stored.ID)
	}
	text, err := stored.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	document, err := definitions.Parse(text)
	if err != nil {
		return nil, fmt.Errorf("could not read the definitions of backup %q: %w", stored.ID, err)
	}
	return document, nil
}

// ExportStoredDefinitions is [ExportDefinitions] from a backup, which the job names as for [Describe]. It uses no broker.
func ExportStoredDefinitions(ctx context.Context, job config.Job, observer event.Observer) ([]byte, error) {
	stored, err := Describe(ctx, job, observer)
	if err != nil {
		return nil, err
	}
	document, err := readDefinitions(ctx, stored)
	if err != nil {
		return nil, err
	}
	for _, lack := range stored.Manifest.Lacks {
		if lack.Code == reason.DefinitionsMissing {
			observer.Log().WarnContext(ctx, lack.Text)
		}
	}
	return brokerio.File(ctx, document, observer)
}

// ExportDefinitions returns the definitions of the source's selected vhosts,
// with their password hashes and link URIs. It uses no storage.
func ExportDefinitions(ctx context.Context, job config.Job, observer event.Observer) ([]byte, error) {
	if err := job.ValidateDefinitionsExport(); err != nil {
		return nil, err
	}
	endpoint, err := amqp091.NewClient(job.Source.Broker)
	if err != nil {
		return nil, err
	}
	defer endpoint.Close()
	return brokerio.Export(ctx, endpoint, job.Source.Queues.Vhosts, observer)
}

// ImportRequest is a definitions file, and the job whose target and restore
// section say where and how to import it.
type ImportRequest struct {
	Job  config.Job `json:"job"`
	File []byte     `json:"file"`
	// Vhost is where the export of a single vhost goes.
	Vhost string `json:"vhost,omitempty"`
}

// ImportDefinitions restores a definitions file. It uses no storage. There is a
// result beside a refusal too.
func ImportDefinitions(ctx context.Context, req ImportRequest, observer event.Observer) (*topology.Result, error) {
	job := req.Job
	if err := job.ValidateDefinitionsImport(); err != nil {
		return nil, err
	}
	endpoint, err := amqp091.NewClient(*job.Target)
	if err != nil {
		return nil, err
	}
	defer endpoint.Close()
	if err := endpoint.CheckOneCluster(ctx, cmp.Or(req.Vhost, endpoint.Vhost)); err != nil {
		return nil, err
	}
	return brokerio.Import(ctx, endpoint, req.File, req.Vhost, job.Restore, observer)
}
