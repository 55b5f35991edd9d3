package backup

import (
	"context"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

func (r *run) captureStream(_ context.Context, q queue) (archive.Queue, error) {
	return q.entry(archive.Unread, "this release cannot read streams; leave them out with "+selectionPath+".types"), nil
}
