// Package inspect reads the facts for a restore's plan, from storage and from
// the target. It writes nothing, and refuses nothing: package plan decides.
package inspect

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/amqp10"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Storage reads the facts that need no broker.
func Storage(ctx context.Context, backup *archive.Backup, settings plan.Settings, hasTarget bool) (plan.Storage, error) {
	facts := plan.Storage{
		ID: backup.ID, Checksum: backup.Checksum, Caveat: backup.Caveat,
		Unrestorable: backup.Restorable(), SpoolErr: spool.Check(settings.SpoolDir),
	}
	var document *definitions.Document
	if facts.Unrestorable == nil && backup.Manifest.Definitions != nil {
		if document, facts.DefinitionsErr = readDefinitions(ctx, backup); ctx.Err() != nil {
			return facts, context.Cause(ctx)
		}
	}
	facts.HasDefinitions, facts.Prepared = document != nil, topology.Prepare(document, backup.Manifest.Queues, settings.Restore)

	var objects []manifest.Object
	var filtered []manifest.Segment
	for _, q := range plan.Build(backup.Manifest, settings, plan.Facts{Storage: facts}, plan.Progress{}).Work.Queues {
		for _, part := range q.Parts {
			if objects = append(objects, part.Object); part.Filtered {
				filtered = append(filtered, part.Segment)
			}
		}
	}
	damages, err := backup.CheckObjects(ctx, objects)
	if facts.Damages = damages; err == nil && facts.Readable() {
		source := records.NewSource(backup, settings.Restore)
		facts.Selected, err = measure(ctx, source, filtered, plan.TimeWindow(settings.Restore), settings.MaxConcurrentQueues)
		if hasTarget {
			facts.Prepared.OrderRings(func(segment manifest.Segment, visit func(*message.Message)) error {
				return source.Visit(ctx, segment, visit)
			})
		}
	}
	return facts, err
}

func readDefinitions(ctx context.Context, backup *archive.Backup) (*definitions.Document, error) {
	data, err := backup.Definitions(ctx)
	if err != nil {
		return nil, err
	}
	return definitions.Parse(data)
}

func measure(ctx context.Context, source records.Source, segments []manifest.Segment, window manifest.Window, workers int) (map[string]plan.Extent, error) {
	var mu sync.Mutex
	extents := map[string]plan.Extent{}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for _, segment := range segments {
		group.Go(func() error {
			var extent plan.Extent
			err := source.Visit(ctx, segment, func(m *message.Message) {
				if size := int64(len(m.Body)); window.Contains(m) {
					extent = plan.Extent{Messages: extent.Messages + 1, Bytes: extent.Bytes + amqp10.BodySize(m), Largest: max(extent.Largest, size)}
				}
			})
			mu.Lock()
			defer mu.Unlock()
			extents[segment.Key] = extent
			return err
		})
	}
	return extents, group.Wait()
}
