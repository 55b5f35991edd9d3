package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// Pace is how a continuous backup goes on. A zero field takes its default.
type Pace struct {
	// LookEvery is how often it looks for new streams, and whether its cycle is over.
	LookEvery time.Duration `json:"look_every,omitempty"`
	// CycleSegments is how many segments of new messages end a cycle. It bounds the
	// manifest, which is held in memory and rewritten.
	CycleSegments int `json:"cycle_segments,omitempty"`
	// ShortestCycle keeps a stream that is replaced again and again from having
	// every queue and stream read as often.
	ShortestCycle time.Duration `json:"shortest_cycle,omitempty"`
	// ClaimLapse is how long a job may be silent before another can take over.
	ClaimLapse time.Duration `json:"claim_lapse,omitempty"`
}

func (p Pace) withDefaults() Pace {
	return Pace{
		LookEvery:     cmp.Or(p.LookEvery, 30*time.Second),
		CycleSegments: cmp.Or(p.CycleSegments, 50_000),
		ShortestCycle: cmp.Or(p.ShortestCycle, time.Hour),
		ClaimLapse:    cmp.Or(p.ClaimLapse, 30*time.Second),
	}
}

// cycle is the backup that a job writes now. Only a continuous job has more
// than one. Each reads its streams from their start, and so needs no other.
type cycle struct {
	id string
	// continues means that the job has run before, so a name that it selects
	// and the broker lacks is no slip of the pen.
	continues bool
	// running is the manifest that an earlier run of this cycle left, or nil.
	running *archive.Backup
	// reached has the offset after the last that the cycle before holds, by stream.
	reached map[string]int64
}

func findCycle(ctx context.Context, backups *archive.Archive, job config.Job) (cycle, error) {
	if job.Backup.StopAtCurrentDepth || job.BackupID == "" {
		return cycle{id: job.BackupID}, nil
	}
	id, err := catalog.LastCycle(ctx, backups, job.BackupID)
	if err != nil {
		return cycle{}, err
	}
	if err := config.ValidateBackupID(catalog.NextCycle(id)); err != nil {
		return cycle{}, fmt.Errorf("a continuous backup adds its cycle's number to its id, and then %w", err)
	}
	c := cycle{id: id, continues: id != job.BackupID}
	switch stored, err := backups.Find(ctx, id); {
	case errors.Is(err, archive.ErrNotFound):
	case err != nil:
		return cycle{}, err
	case stored.Manifest.Fingerprint != job.BackupFingerprint():
	case stored.Manifest.Status == manifest.Running:
		c.continues, c.running = true, stored
	case stored.Manifest.ContinuedAs != "":
		c = cycle{id: catalog.NextCycle(id), continues: true, reached: streamEnds(stored.Manifest)}
	}
	return c, nil
}

func streamEnds(m *manifest.Manifest) map[string]int64 {
	ends := map[string]int64{}
	for _, entry := range m.Queues {
		if n := len(entry.Segments); n > 0 && entry.Segments[n-1].Offsets != nil && entry.Stream != nil && !isGone(entry) {
			ends[manifest.QueueKey(entry.Vhost, entry.Name)] = entry.Segments[n-1].Offsets.Last + 1
		}
	}
	return ends
}

// resumeCycle returns the queues of the manifest that an earlier run left.
func (r *run) resumeCycle(ctx context.Context) (map[string]manifest.Queue, error) {
	entries := map[string]manifest.Queue{}
	if r.cycle.running == nil {
		return entries, nil
	}
	stored := r.cycle.running
	if stored.Manifest.SourceCluster != r.cluster {
		return nil, idTaken(r.job, fmt.Sprintf("by a continuous backup of cluster %q", stored.Manifest.SourceCluster))
	}
	// A backup that has lost a segment could be followed for weeks, and never be finished.
	if err := stored.CheckStillStored(ctx); err != nil {
		return nil, fmt.Errorf("resume backup %q: %w; put it back, or choose another backup_id", stored.ID, err)
	}
	r.progress.started = time.UnixMilli(stored.Manifest.CreatedAt)
	for _, warning := range stored.Manifest.Warnings {
		r.warnings.add(warning)
	}
	for _, entry := range stored.Manifest.Queues {
		entries[manifest.QueueKey(entry.Vhost, entry.Name)] = entry
	}
	return entries, nil
}
