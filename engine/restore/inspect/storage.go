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
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/message/filter"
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
	queues := plan.Build(backup.Manifest, settings, plan.Facts{Storage: facts}, plan.Progress{}).Work.Queues
	for _, q := range queues {
		for _, part := range q.Parts {
			objects = append(objects, part.Object)
		}
	}
	damages, err := backup.CheckObjects(ctx, objects)
	if facts.Damages = damages; err == nil && facts.Readable() {
		source := records.NewSource(backup, settings.Restore)
		facts.Selected, facts.Matches, err = measure(ctx, source, queues, settings.Restore)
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

// measure reads the parts of which only some messages are selected.
func measure(ctx context.Context, source records.Source, queues []*plan.Queue, settings config.Restore) (map[string]plan.Extent, *filter.Tally, error) {
	var mu sync.Mutex
	extents, matches := map[string]plan.Extent{}, filter.New(settings.Messages).NewTally()
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(settings.QueuesAtOnce())
	for _, q := range queues {
		for _, part := range plan.Filter(q.Parts, func(p plan.Part) bool { return p.Filtered }) {
			group.Go(func() error {
				extent, found, err := source.Measure(ctx, q, part)
				mu.Lock()
				defer mu.Unlock()
				extents[part.Key] = extent
				matches.Merge(found)
				return err
			})
		}
	}
	if err := group.Wait(); err != nil || settings.Messages.IsZero() {
		return extents, nil, err
	}
	return extents, matches, nil
}
