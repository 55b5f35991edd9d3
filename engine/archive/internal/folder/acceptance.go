package folder

import (
	"context"
	"encoding/json"
	"errors"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

const maxAcceptanceBytes = 1 << 20

// Acceptance is the allow_partial_queues of the last job that adopted a partial backup. It is stored
// beside the manifest, which never changes, and replaces the manifest's marks on accepted queues.
type Acceptance struct {
	// CreatedAt is the manifest's. It keeps the acceptance from a later backup with the same id.
	CreatedAt int64    `json:"created_at"`
	Patterns  []string `json:"allow_partial_queues"`
}

// ReadAcceptance returns nil if the backup has none. An acceptance that cannot be read
// counts as none, because it must never keep a backup from being restored.
func (f Folder) ReadAcceptance(ctx context.Context, m *manifest.Manifest) *Acceptance {
	if m.Status != manifest.Partial || m.FromOriginalTool() {
		return nil
	}
	var stored Acceptance
	data, err := storage.ReadAll(ctx, f.Store, f.Key(manifest.AcceptanceKey), maxAcceptanceBytes)
	if err != nil || json.Unmarshal(data, &stored) != nil || stored.CreatedAt != m.CreatedAt {
		return nil
	}
	return &stored
}

// MayHaveAcceptance reports false only if storage says that there is none.
func (f Folder) MayHaveAcceptance(ctx context.Context) bool {
	_, err := f.Store.Stat(ctx, f.Key(manifest.AcceptanceKey))
	return !errors.Is(err, storage.ErrNotFound)
}

// PutAcceptance replaces the backup's acceptance.
func (f Folder) PutAcceptance(ctx context.Context, acceptance Acceptance) error {
	data, err := json.Marshal(acceptance)
	if err != nil {
		return err
	}
	return storage.PutBytes(ctx, f.Store, f.Key(manifest.AcceptanceKey), data)
}
