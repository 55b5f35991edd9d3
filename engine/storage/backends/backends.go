// Package backends opens the store that a configuration names. It alone
// imports every backend, so that no other package depends on a cloud SDK.
package backends

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/azure"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/gcs"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/s3"
)

// Open validates settings and returns their store. It creates nothing and uses
// no network: credentials are fetched and checked by the first request.
func Open(ctx context.Context, settings config.Storage) (storage.Store, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	if err := storage.CheckPrefix(settings.KeyPrefix()); err != nil {
		return nil, &config.FieldError{Path: "storage.prefix", Problem: fmt.Sprintf("%q is %v", settings.Prefix, err)}
	}
	switch settings.Backend {
	case config.BackendFilesystem:
		return filesystem.New(settings.Path)
	case config.BackendS3:
		return s3.New(ctx, settings, cloud.Options{})
	case config.BackendGCS:
		return gcs.New(ctx, settings, cloud.Options{})
	case config.BackendAzure:
		return azure.New(settings, cloud.Options{})
	case config.BackendMemory:
		return memory.New(), nil
	default:
		return nil, fmt.Errorf("storage backend %q is unknown. Use filesystem, s3, gcs or azure", settings.Backend)
	}
}
