package topology

import (
	"context"
	"errors"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/message"
)

// Apply is [Apply] on the broker that the plan was read from.
func (p *Plan) Apply(ctx context.Context, saveRollback func([]byte) (string, error), observer event.Observer) (*Result, error) {
	return Apply(ctx, p.endpoint, p, saveRollback, observer)
}

// LearnRings is [Prepared.OrderRings] on a backup's segments.
func (p *Prepared) LearnRings(ctx context.Context, backup *archive.Backup, spoolDir string) {
	p.OrderRings(func(segment manifest.Segment, visit func(*message.Message)) error {
		reader, err := backup.OpenSegment(ctx, segment, spoolDir)
		if err != nil {
			return err
		}
		defer func() { _ = reader.Close() }() // It was only read.
		for {
			record, err := reader.Next()
			if errors.Is(err, io.EOF) {
				return nil
			} else if err != nil {
				return err
			}
			visit(record)
		}
	})
}
