package catalog

import (
	"context"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
)

// ReusableQueues finds the entries that a new backup of one series could reuse. It lists
// the backups on first use, and opens only as many as it needs. It is safe for concurrent use.
type ReusableQueues struct {
	series *Series

	mu sync.Mutex
	// earlier goes through the series' finished backups, newest first.
	earlier walk
	// newest has each queue's newest entry with messages.
	newest map[subject]*archive.StoredQueue
	// amqp10 has the queues that needed AMQP 1.0, as the newest backup has them. It is nil until that is open.
	amqp10 map[subject]bool
	err    error
}

// NewReusableQueues makes no request.
func NewReusableQueues(series *Series) *ReusableQueues {
	return &ReusableQueues{series: series}
}

// Find is Newest for a quorum queue that may be unchanged. It returns nil if the entry is not reusable.
func (r *ReusableQueues) Find(ctx context.Context, vhost, name string) (*archive.StoredQueue, error) {
	stored, err := r.Newest(ctx, vhost, name)
	if stored == nil || !stored.Entry.Reusable() || stored.Entry.RecordCount() != stored.Entry.MessageCount {
		return nil, err
	}
	return stored, nil
}

// Newest returns the queue's entry in the newest finished backup that has any of its
// messages, or nil if there is none. After a failure it makes no more requests.
func (r *ReusableQueues) Newest(ctx context.Context, vhost, name string) (*archive.StoredQueue, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.list(ctx)
	for {
		if stored, found := r.newest[subject{vhost, name}]; found {
			return stored, nil
		}
		if r.err != nil || len(r.earlier.unopened) == 0 {
			return nil, r.err
		}
		r.err = r.openNext(ctx)
	}
}

// NeededAMQP10 reports whether the newest finished backup found that the queue needs AMQP 1.0.
// Each backup passes that on, so no older backup is asked.
func (r *ReusableQueues) NeededAMQP10(ctx context.Context, vhost, name string) (bool, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.list(ctx); r.amqp10 == nil && r.err == nil {
		r.err = r.openNext(ctx)
	}
	return r.amqp10[subject{vhost, name}], r.err
}

func (r *ReusableQueues) list(ctx context.Context) {
	if r.newest == nil {
		r.earlier, r.err = r.series.walk(ctx)
		r.newest = map[subject]*archive.StoredQueue{}
	}
}

func (r *ReusableQueues) openNext(ctx context.Context) error {
	backup, err := r.earlier.next(ctx)
	if backup == nil {
		return err
	}
	isNewest := r.amqp10 == nil
	if isNewest {
		r.amqp10 = map[subject]bool{}
	}
	for _, q := range backup.Manifest.Queues {
		key := subject{q.Vhost, q.Name}
		if isNewest && q.NeedsAMQP10() {
			r.amqp10[key] = true
		}
		if _, found := r.newest[key]; !found && len(q.Segments) > 0 {
			r.newest[key] = backup.StoredQueue(q)
		}
	}
	return nil
}
