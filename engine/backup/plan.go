package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/safety"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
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
	Warnings     []string               `json:"warnings,omitempty"`
}

// PlannedQueue is one selected queue.
type PlannedQueue struct {
	Vhost     string           `json:"vhost"`
	Name      string           `json:"name"`
	QueueType config.QueueType `json:"queue_type"`
	// Messages is the depth now, or nil if the broker has no current count. A stream's
	// is of offsets, a few of which may hold consumers' positions instead of messages.
	Messages *int64 `json:"messages"`
	// Unacknowledged is how many more consumers hold, which no backup can read. A
	// quorum queue's lags, and it is nil if the broker gave no count.
	Unacknowledged *int64 `json:"unacknowledged"`
	// Status is what the manifest would say, and Reason why it is not Captured.
	Status     manifest.QueueStatus `json:"status"`
	Reason     string               `json:"reason,omitempty"`
	ReasonCode reason.Code          `json:"reason_code,omitempty"`
}

// Refused returns the queues that would be left unread, making the backup partial.
func (p *Plan) Refused() []PlannedQueue {
	var refused []PlannedQueue
	for _, q := range p.Queues {
		if q.Status == manifest.Unread {
			refused = append(refused, q)
		}
	}
	return refused
}

// NewPlan decides as [Run] would. It takes no message and writes nothing. The
// job may have no id yet.
func NewPlan(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Plan, error) {
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return nil, err
	}
	cycle, err := findCycle(ctx, backups, job)
	if err != nil {
		return nil, err
	}
	if job.BackupID = cycle.id; job.BackupID != "" {
		earlier, err := findFinished(ctx, backups, job, observer.Log(), options)
		if err != nil {
			return nil, err
		}
		if earlier != nil {
			m := earlier.Manifest
			return &Plan{BackupID: job.BackupID, SourceCluster: m.SourceCluster, RabbitMQVersion: m.RabbitMQVersion, Finished: earlier}, nil
		}
	}
	// The plan has the warnings, so logging them too would show each twice.
	observer.Logger = nil
	source, err := openSource(ctx, job, cycle, store, observer)
	if err != nil {
		return nil, err
	}
	defer source.close()
	queues, err := source.planAll(ctx)
	if err != nil {
		return nil, err
	}
	return &Plan{
		BackupID: job.BackupID, SourceCluster: source.cluster, RabbitMQVersion: source.version.Text,
		Queues: queues, UnreadVhosts: source.unreadVhosts(), Warnings: source.warnings.sorted(),
	}, nil
}

func (s *source) planAll(ctx context.Context) ([]PlannedQueue, error) {
	queues, err := s.discover(ctx)
	if err != nil {
		return nil, err
	}
	outcomes := make([]*PlannedQueue, len(queues))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(s.job.Backup.MaxConcurrentQueues)
	vhosts := map[string]*cached[access]{}
	for i, q := range queues {
		vhost := cmp.Or(vhosts[q.Vhost], &cached[access]{})
		vhosts[q.Vhost] = vhost
		group.Go(func() error {
			planned, err := s.planQueue(ctx, q, vhost)
			if err == nil {
				outcomes[i] = &planned
			} else if !errors.Is(err, errTooShallow) {
				return fmt.Errorf("inspect queue %q in vhost %q: %w", q.Name, q.Vhost, err)
			}
			return nil
		})
	}
	if err := group.Wait(); err != nil {
		return nil, err
	}
	planned := make([]PlannedQueue, 0, len(queues))
	for _, outcome := range outcomes {
		if outcome != nil {
			planned = append(planned, *outcome)
		}
	}
	return planned, nil
}

func (s *source) planQueue(ctx context.Context, q queue, vhost *cached[access]) (PlannedQueue, error) {
	planned := PlannedQueue{Vhost: q.Vhost, Name: q.Name, QueueType: q.Type, Status: manifest.Captured}
	if entry, ruled := ruledOut(q); ruled && q.Type != config.Stream {
		planned.Status, planned.Reason, planned.ReasonCode = entry.Status, entry.Reason, entry.ReasonCode
		return planned, nil
	}
	err := s.pool.Use(ctx, q.Vhost, func(conn *amqp091.Conn) error { return s.dryRunQueue(ctx, conn, q, vhost, &planned) })
	if amqp091.IsVhostRefusal(err) {
		err = asOutage(err)
	}
	if entry, short := shortfall(q, err); short {
		planned.Status, planned.Reason, planned.ReasonCode, err = entry.Status, entry.Reason, entry.ReasonCode, nil
	}
	return planned, err
}

// dryRunQueue counts the queue's messages, and returns the error that would keep it from being read.
func (s *source) dryRunQueue(ctx context.Context, conn *amqp091.Conn, q queue, vhost *cached[access], planned *PlannedQueue) (err error) {
	if q.Type == config.Stream {
		planned.Unacknowledged = new(int64) // A stream's consumers hide nothing.
		planned.Messages, err = s.dryRunStream(ctx, conn, q)
		return err
	}
	in, err := vhost.since(time.Time{}, func() (access, error) { return s.foreseeAccess(ctx, conn, q.Vhost) })
	if err != nil {
		return err
	}
	v, err := s.survey(ctx, conn, q, in)
	if err != nil {
		return err
	}
	if planned.Messages, planned.Unacknowledged = new(v.State.Ready), v.unacknowledged(); v.isEmpty() {
		return nil
	}
	if verdict := safety.Decide(v.Facts); verdict.Refusal == nil && !v.Forced {
		room, err := s.memory.headroomFor(ctx, verdict.MemoryCost)
		if err != nil {
			return err
		}
		v.Headroom = &room
	}
	if refusal := safety.Decide(v.Facts).Refusal; refusal != nil {
		return refusal.Reason()
	}
	if warning, due := v.UsageWarning(v.Attempted(v.turnover())); due {
		s.warnAbout(q, warning)
	}
	return nil
}

// unacknowledged returns nil where a quorum queue has consumers, and its metrics
// are missing or too old to show what those took.
func (v survey) unacknowledged() *int64 {
	switch {
	case v.Queue.Type == config.Classic:
		return &v.held
	case v.State.Consumers == 0:
		return new(int64)
	case v.stats.Unacknowledged > 0, v.stats.Messages != nil && v.stats.Ready == v.State.Ready:
		return &v.stats.Unacknowledged
	default:
		return nil
	}
}

// foreseeAccess finds what a run would get from the vhost's lock, without taking it.
func (s *source) foreseeAccess(ctx context.Context, conn *amqp091.Conn, vhost string) (access, error) {
	in, err := access{ledger: s.newLedger(vhost)}, conn.CheckLock(ctx)
	in.ledger.readOnly = true
	if errors.Is(err, amqp091.ErrNoLock) {
		in.noLock, err = err, nil
	}
	return in, err
}
