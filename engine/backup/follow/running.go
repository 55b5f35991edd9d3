package follow

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/internal/wait"
)

// The manifest of many queues is rewritten less often, which keeps that under 1 MB a second.
const manifestIntervalPerQueue = 500 * time.Microsecond

// RunningManifest is the checkpoint of a cycle, from which any machine can restore
// or resume it after a kill. The streams and the journal both write it.
type RunningManifest struct {
	draft    *archive.Draft
	interval time.Duration
	// describe returns all but the journal.
	describe atomic.Pointer[func() *manifest.Manifest]
	journal  atomic.Pointer[manifest.Journal]
	nextTurn atomic.Pointer[time.Time]
	writing  sync.Mutex
}

// NewRunningManifest writes nothing. The journal may be nil.
func NewRunningManifest(draft *archive.Draft, pace Pace, journal *manifest.Journal, describe func() *manifest.Manifest) *RunningManifest {
	r := &RunningManifest{draft: draft, interval: pace.ManifestEvery}
	r.describe.Store(&describe)
	r.journal.Store(journal)
	r.nextTurn.Store(new(time.Time))
	return r
}

// Journal returns the latest journal, or nil.
func (r *RunningManifest) Journal() *manifest.Journal { return r.journal.Load() }

// SetJournal writes the manifest with this journal.
func (r *RunningManifest) SetJournal(ctx context.Context, journal *manifest.Journal) error {
	r.journal.Store(journal)
	return r.write(ctx)
}

// AwaitTurn waits until the last write is long enough ago.
func (r *RunningManifest) AwaitTurn(ctx context.Context) error {
	return wait.For(ctx, time.Until(*r.nextTurn.Load()))
}

// Current returns the manifest as it would be written now.
func (r *RunningManifest) Current() *manifest.Manifest {
	m := (*r.describe.Load())()
	m.Status, m.CompletedAt, m.Journal = manifest.Running, 0, r.Journal()
	return m
}

func (r *RunningManifest) write(ctx context.Context) error {
	_, err := r.Commit(ctx)
	return err
}

// Commit writes the manifest, with all that the cycle has stored.
func (r *RunningManifest) Commit(ctx context.Context) (*archive.Backup, error) {
	r.writing.Lock()
	defer r.writing.Unlock()
	m := r.Current()
	r.nextTurn.Store(new(time.Now().Add(max(r.interval, time.Duration(len(m.Queues))*manifestIntervalPerQueue))))
	return r.draft.Commit(ctx, m)
}
