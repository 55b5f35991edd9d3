package engine

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive/transfer"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
)

// CopyRequest names a backup as for [Describe], and the storage to copy it to.
type CopyRequest struct {
	Job config.Job     `json:"job"`
	To  config.Storage `json:"to"`
	// SpoolDir is where objects wait while they are verified. It defaults to the temporary directory.
	SpoolDir string `json:"spool_dir,omitempty"`
}

// Copy stores a finished backup in other storage, as [transfer.Copy] describes.
func Copy(ctx context.Context, req CopyRequest, observer event.Observer) (*transfer.Result, error) {
	to, err := backends.Open(ctx, req.To)
	if err == nil && req.To.Backend == config.BackendMemory {
		err = &config.FieldError{Path: "storage.backend", Problem: "is memory, which keeps nothing. Use filesystem, s3, gcs or azure"}
	}
	if err != nil {
		return nil, fmt.Errorf("open the destination: %w", err)
	}
	stored, err := Describe(ctx, req.Job, observer)
	if err != nil {
		return nil, fmt.Errorf("open the source: %w", err)
	}
	return transfer.Copy(ctx, stored, to, req.SpoolDir, observer.Log())
}
