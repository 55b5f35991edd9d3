package inspect

import (
	"context"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// LastGoodCopies finds good copies of the selected queues that the backup falls short
// of, and of the queues in its unread vhosts. If there are none, it makes no request.
func LastGoodCopies(ctx context.Context, store storage.Store, m *manifest.Manifest, prepared *topology.Prepared) manifest.LastGoodCopies {
	selected := *m
	// The whole queues stay, because their segments show the backup's recipients.
	selected.Queues = slices.DeleteFunc(slices.Clone(m.Queues), func(q manifest.Queue) bool {
		return q.Status.FallsShort() && !prepared.Selects(q.Vhost, q.Name)
	})
	return catalog.LastGoodCopies(ctx, store, &selected)
}
