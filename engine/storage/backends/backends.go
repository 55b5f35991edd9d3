// Package backends opens the store that a configuration names. It alone
// imports every backend, so that no other package depends on a cloud SDK.
package backends

import (
	"context"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

// Open validates settings and returns their store. It creates nothing and uses
// no network: credentials are fetched, and judged, by the first request.
func Open(_ context.Context, settings config.Storage) (storage.Store, error) {
	if err := settings.Validate(); err != nil {
		return nil, err
	}
	switch settings.Backend {
	case config.BackendFilesystem:
		return filesystem.New(settings.Path)
	case config.BackendMemory:
		return memory.New(), nil
	default:
		return nil, fmt.Errorf("storage backend %q is not in this build", settings.Backend)
	}
}
