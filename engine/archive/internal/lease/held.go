package lease

import (
	"context"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// ClaimedSince reports whether a process has taken or renewed its claim on the backup after the given time.
func ClaimedSince(ctx context.Context, store storage.Store, id string, since time.Time) (bool, error) {
	claims, err := folder.Folder{Store: store, ID: claimsFolder + "/" + id}.List(ctx, "")
	return slices.ContainsFunc(claims, func(claim storage.Object) bool { return claim.Size > 0 && claim.Modified.After(since) }), err
}
