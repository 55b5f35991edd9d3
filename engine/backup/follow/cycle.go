// Package follow is the continuous job. It follows streams until it is stopped,
// in cycles that are each an ordinary backup.
package follow

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/backup/journal"
	"terraform-provider-rabbitmqbackup/engine/backup/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// Pace sets the intervals and limits of a continuous backup. A zero field takes its default.
type Pace struct {
	// LookEvery is how often the job looks for new streams, and whether its cycle is over.
	LookEvery time.Duration `json:"look_every,omitempty"`
	// ManifestEvery is the least time between two writes of the running manifest. Some object stores take one write a second to a key.
	ManifestEvery time.Duration `json:"manifest_every,omitempty"`
	// CycleSegments is how many segments of new messages end a cycle. It bounds the
	// manifest, which is held in memory and rewritten.
	CycleSegments int `json:"cycle_segments,omitempty"`
	// ShortestCycle limits how often a stream that keeps being replaced can start
	// a new cycle, which reads every queue and stream again.
	ShortestCycle time.Duration `json:"shortest_cycle,omitempty"`
	// ClaimLapse is how long a job may be silent before another job can take over.
	ClaimLapse time.Duration `json:"claim_lapse,omitempty"`
	// LongestCycle ends a cycle that has a journal, so that the queues are captured anew and old cycles can be pruned.
	LongestCycle time.Duration `json:"longest_cycle,omitempty"`
	Journal      journal.Pace  `json:"journal,omitzero"`
}

// WithDefaults returns p with no zero field.
func (p Pace) WithDefaults() Pace {
	return Pace{
		LookEvery:     cmp.Or(p.LookEvery, 30*time.Second),
		ManifestEvery: cmp.Or(p.ManifestEvery, time.Second),
		CycleSegments: cmp.Or(p.CycleSegments, 40_000),
		ShortestCycle: cmp.Or(p.ShortestCycle, time.Hour),
		ClaimLapse:    cmp.Or(p.ClaimLapse, 30*time.Second),
		LongestCycle:  cmp.Or(p.LongestCycle, 24*time.Hour-time.Minute),
		Journal:       p.Journal,
	}
}

// Cycle is the backup that a job writes now. Only a continuous job has more than
// one cycle. Each reads its streams from their start, and so needs no other cycle.
type Cycle struct {
	ID string
	// HasRunBefore means that the job has an earlier cycle, or an earlier run of this cycle.
	HasRunBefore bool
	// Running is the manifest that an earlier run of this cycle left, or nil.
	Running *archive.Backup
	// PreviousEnds is [stream.Ends] of the previous cycle, or nil.
	PreviousEnds map[string]int64
	// PreviousJournal is the previous cycle's journal, or nil.
	PreviousJournal *manifest.Journal

	previousCluster Cluster
}

// Cluster tells one cluster from another. A rebuilt cluster can have the old name, and importing
// an export copies the id, so neither is enough alone. ID is "" if the user may not read it.
type Cluster struct{ Name, ID string }

func clusterOf(m *manifest.Manifest) Cluster { return Cluster{m.SourceCluster, m.SourceClusterID} }

func (c Cluster) String() string {
	if c.ID == "" {
		return fmt.Sprintf("cluster %q", c.Name)
	}
	return fmt.Sprintf("cluster %q (id %q)", c.Name, c.ID)
}

// OtherCluster returns the cluster of what the job would continue, if that is not the source. A finished
// cycle counts only for a journal, whose restores take all its cycles for the history of one broker.
func (c *Cycle) OtherCluster(source Cluster, journals bool) (earlier Cluster, found bool) {
	switch {
	case c.Running != nil:
		earlier = clusterOf(c.Running.Manifest)
	case journals || c.PreviousJournal != nil:
		earlier = c.previousCluster
	}
	return earlier, earlier.Name != "" && earlier.Name != source.Name || earlier.ID != "" && source.ID != "" && earlier.ID != source.ID
}

func (c *Cycle) setPrevious(m *manifest.Manifest) {
	c.PreviousEnds, c.PreviousJournal, c.previousCluster = stream.Ends(m), m.Journal, clusterOf(m)
}

// FindCycle returns the cycle that the job starts or resumes.
func FindCycle(ctx context.Context, backups *archive.Archive, job config.Job) (Cycle, error) {
	if job.Backup.StopAtCurrentDepth || job.BackupID == "" {
		return Cycle{ID: job.BackupID}, nil
	}
	id, err := catalog.LastCycle(ctx, backups, job.BackupID)
	if err != nil {
		return Cycle{}, err
	}
	if err := config.ValidateBackupID(catalog.NextCycle(id)); err != nil {
		return Cycle{}, fmt.Errorf("a continuous backup adds its cycle's number to backup_id, and the result is not valid: %w. Choose a shorter backup_id", err)
	}
	c := Cycle{ID: id, HasRunBefore: id != job.BackupID}
	switch stored, err := backups.Find(ctx, id); {
	case errors.Is(err, archive.ErrNotFound):
		err = c.findPrevious(ctx, backups)
		return c, err
	case err != nil:
		return Cycle{}, err
	case stored.Manifest.Fingerprint != job.BackupFingerprint():
	case stored.Manifest.Status == manifest.Running:
		c.HasRunBefore, c.Running = true, stored
	case stored.Manifest.ContinuedAs != "":
		c = Cycle{ID: catalog.NextCycle(id), HasRunBefore: true}
		c.setPrevious(stored.Manifest)
	}
	return c, nil
}

// findPrevious is for a cycle whose first run ended before it had written a manifest.
func (c *Cycle) findPrevious(ctx context.Context, backups *archive.Archive) error {
	id, number := manifest.SplitCycle(c.ID)
	if number == 1 {
		return nil
	}
	for range number - 2 {
		id = catalog.NextCycle(id)
	}
	previous, err := backups.Find(ctx, id)
	if err == nil {
		c.setPrevious(previous.Manifest)
	} else if !errors.Is(err, archive.ErrNotFound) {
		return err
	}
	return nil
}

// FindWork compares the listed queues with the entries of the cycle's running manifest, if it has one.
// It returns the entries that are done, the queues to capture once, and the streams to follow.
func FindWork(listed []discover.Queue, running []manifest.Queue) (done []manifest.Queue, queues []discover.Queue, streams []capture.Task) {
	earlier := byKey(running)
	for _, q := range listed {
		entry, found := earlier[q.Key()]
		switch resumes := q.IsStream() && stream.MayExist(entry); {
		case found && !resumes && entry.Status != manifest.Unread && entry.Status != manifest.Skipped:
			continue
		case q.IsStream():
			streams = append(streams, capture.Task{Queue: q, Earlier: entry})
		default:
			queues = append(queues, q)
		}
		delete(earlier, q.Key())
	}
	// What is left was captured once, or is a stream whose name a queue has taken.
	for _, entry := range earlier {
		if stream.MayExist(entry) {
			entry = stream.AsDeleted(entry)
		}
		done = append(done, entry)
	}
	return done, queues, streams
}

func byKey(entries []manifest.Queue) map[string]manifest.Queue {
	keyed := make(map[string]manifest.Queue, len(entries))
	for _, entry := range entries {
		keyed[discover.KeyOf(entry)] = entry
	}
	return keyed
}
