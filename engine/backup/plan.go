package backup

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/follow"
	"terraform-provider-rabbitmqbackup/engine/backup/journal/companion"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Plan is what a backup would do if it ran now.
type Plan struct {
	BackupID        string `json:"backup_id"`
	SourceCluster   string `json:"source_cluster"`
	RabbitMQVersion string `json:"rabbitmq_version"`
	// Finished is the backup that this job has already taken, which a run would accept.
	Finished *Result        `json:"finished,omitempty"`
	Queues   []PlannedQueue `json:"queues"`
	// UnreadVhosts would make the backup partial.
	UnreadVhosts []manifest.UnreadVhost `json:"unread_vhosts,omitempty"`
	Journal      *companion.Plan        `json:"journal,omitempty"`
	Warnings     []string               `json:"warnings,omitempty"`
	// Notes are as in [manifest.Manifest].
	Notes []string `json:"notes,omitempty"`
}

// PlannedQueue is one selected queue.
type PlannedQueue struct {
	Vhost     string           `json:"vhost"`
	Name      string           `json:"name"`
	QueueType config.QueueType `json:"queue_type"`
	// Protocol is how a classic or quorum queue would be read, unless the read shows that it needs the other protocol.
	Protocol manifest.Protocol `json:"protocol,omitempty"`
	// Messages is the depth now, or nil if the broker has no current count. For a stream it
	// counts offsets, a few of which may hold consumers' positions instead of messages.
	Messages *int64 `json:"messages"`
	// Unacknowledged is how many more consumers hold, which no backup can read. For a
	// quorum queue it lags, and it is nil if the broker gave no count.
	Unacknowledged *int64 `json:"unacknowledged"`
	// Status is what the manifest would say, and Reason why it is not Captured.
	Status     manifest.QueueStatus `json:"status"`
	Reason     string               `json:"reason,omitempty"`
	ReasonCode reason.Code          `json:"reason_code,omitempty"`
	// UnchangedSince is the backup that read the queue, if the queue would not be read again.
	UnchangedSince string `json:"unchanged_since,omitempty"`
	// Base is the backup from which an incremental job would take ReusedMessages of a stream's messages.
	Base           string `json:"base,omitempty"`
	ReusedMessages int64  `json:"reused_messages,omitempty"`
	// Accepted means that the queue would fall short, and that allow_partial_queues allows that.
	Accepted bool `json:"accepted,omitempty"`
	// Drained means that Messages would be removed from the queue.
	Drained bool `json:"drained,omitempty"`
}

// Refused returns the queues that would fall short and are not accepted, which fails the job.
func (p *Plan) Refused() []PlannedQueue {
	return slices.DeleteFunc(slices.Clone(p.Queues), func(q PlannedQueue) bool { return !q.Status.FallsShort() || q.Accepted })
}

// Removals has a line for each queue that would be drained, and the number of messages that would be removed.
func (p *Plan) Removals() (lines []string, messages int64) {
	for _, q := range p.Queues {
		if q.Drained {
			lines, messages = append(lines, manifest.AboutQueue(q.Vhost, q.Name, terminal.Count(*q.Messages, "message"))), messages+*q.Messages
		}
	}
	return lines, messages
}

// NewPlan decides as [Run] would. It takes no message and writes nothing. The
// job may have no id yet.
func NewPlan(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Plan, error) {
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return nil, err
	}
	cycle, err := follow.FindCycle(ctx, backups, job)
	if err != nil {
		return nil, err
	}
	if job.BackupID = cycle.ID; job.BackupID != "" {
		switch finished, err := findFinished(ctx, backups, job, observer.Log(), options); {
		case err != nil:
			return nil, err
		case finished != nil:
			m := finished.Manifest
			return &Plan{BackupID: cycle.ID, SourceCluster: m.SourceCluster, RabbitMQVersion: m.RabbitMQVersion, Finished: finished}, nil
		}
	}
	// The plan has the warnings, so logging them too would show each twice.
	observer.Logger = nil
	in, queues, err := openSources(ctx, job, cycle, backups, observer, options)
	if err != nil {
		return nil, err
	}
	defer in.broker.Close()

	journal, err := planJournal(ctx, job, cycle, store, in, queues)
	if err != nil {
		return nil, err
	}
	if job.Backup.IncludeDefinitions {
		me, err := in.broker.Client.Management.Whoami(ctx)
		if err != nil {
			return nil, err
		}
		for _, text := range me.ExportNotes() {
			in.warnings.Note(text)
		}
	}
	in.locks.Expect(queues)
	planned := make([]PlannedQueue, len(queues))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(in.width(ctx, queues))
	for i, q := range queues {
		group.Go(func() (err error) {
			planned[i], err = planQueue(ctx, in.sourceOf(q), q, job.Backup.AllowPartialQueues)
			planned[i].Drained = in.drains.Takes(q) && planned[i].Status == manifest.Captured
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	return &Plan{
		BackupID: cycle.ID, SourceCluster: in.broker.Cluster, RabbitMQVersion: in.broker.Version.Text,
		Queues:       slices.DeleteFunc(planned, func(q PlannedQueue) bool { return q.Status == "" }),
		UnreadVhosts: in.finder.UnreadVhosts(), Journal: journal, Warnings: in.warnings.Sorted(), Notes: in.warnings.Notes(),
	}, nil
}

// planQueue returns the zero value for a queue that min_messages leaves out.
func planQueue(ctx context.Context, source Source, q discover.Queue, allowPartial []string) (PlannedQueue, error) {
	counts, err := source.Preview(ctx, q)
	if amqp091.IsVhostRefusal(err) {
		err = capture.AsOutage(err)
	}
	entry, short := capture.Shortfall(q, err)
	switch {
	case errors.Is(err, capture.ErrTooFewMessages):
		return PlannedQueue{}, nil
	case err == nil && counts.Shortfall.Code != "":
		entry = q.NewEntry(manifest.Truncated, counts.Shortfall)
	case err == nil:
		entry.Status = manifest.Captured
	case !short:
		return PlannedQueue{}, fmt.Errorf("inspect queue %q in vhost %q: %w", q.Name, q.Vhost, err)
	}
	return PlannedQueue{
		Vhost: q.Vhost, Name: q.Name, QueueType: q.Type, Protocol: counts.Protocol, Messages: counts.Messages, Unacknowledged: counts.Unacknowledged,
		Status: entry.Status, Reason: entry.Reason, ReasonCode: entry.ReasonCode, UnchangedSince: counts.UnchangedSince,
		Base: counts.Base, ReusedMessages: counts.Reused, Accepted: entry.AcceptedBy(allowPartial),
	}, nil
}
