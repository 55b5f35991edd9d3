package history

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
)

// journalVersion is the first format version that can have a journal.
const journalVersion = 2

// cycles reads the manifests of one continuous job, from the newest back, as far as they are needed.
type cycles struct {
	backups *archive.Archive
	// unread has the ids of the older cycles, and read the cycles so far. Both have the newest first.
	unread    []string
	read      []*archive.Backup
	coverages timeline.Coverages
	spoolDir  string
	log       *slog.Logger

	// damaged has the keys of the journal's segments that count as gaps. Once the
	// messages are counted no more are added, because every later pass must find the same messages.
	damaged map[string]bool
	counted bool

	markInUse bool
	// unmark has an entry for each cycle that is marked as in use.
	unmark map[string]func()
}

// findCycles reads the newest cycle of the job that the request names.
func findCycles(ctx context.Context, backups *archive.Archive, req Request) (*cycles, error) {
	id, err := JobID(ctx, backups, req.ID, req.Labels)
	if err != nil {
		return nil, err
	}
	ids, err := backups.IDs(ctx)
	if err != nil {
		return nil, fmt.Errorf("look for the cycles of %q: %w", id, err)
	}
	c := &cycles{
		backups: backups, unread: manifest.CyclesOf(id, ids), coverages: timeline.Coverages{}, damaged: map[string]bool{},
		spoolDir: req.SpoolDir, log: req.Log, markInUse: req.MarkInUse, unmark: map[string]func(){},
	}
	// The job's newest cycles have no journal if that was turned off.
	for i := 0; len(c.coverages) == 0; i++ {
		if cycle, err := c.at(ctx, i); err != nil {
			return nil, err
		} else if cycle == nil {
			return nil, c.explainNoJournal(ctx, id)
		}
	}
	return c, nil
}

func (c *cycles) explainNoJournal(ctx context.Context, id string) error {
	if len(c.read) == 0 {
		if _, err := c.backups.Open(ctx, archive.Ref{ID: id}); err != nil {
			return err
		}
	}
	return &config.FieldError{Path: "backup_id", Problem: fmt.Sprintf("backup %q has no journal, which as_of and arrived_at need. "+
		"Name a continuous backup that sets backup.journal.queues, or restore this one without them", id)}
}

// JobID returns the backup_id of the job that a cycle belongs to. For [config.Latest] that
// is the job of the newest backup that has a journal and the labels, even if it is running.
func JobID(ctx context.Context, backups *archive.Archive, id string, labels map[string]string) (string, error) {
	if id != config.Latest {
		first, _ := manifest.SplitCycle(id)
		return first, nil
	}
	entries, err := catalog.List(ctx, backups)
	if err != nil {
		return "", err
	}
	for _, entry := range entries {
		if entry.Status == manifest.Unreadable {
			return "", fmt.Errorf("%w: %q may be the latest in %s, so name the backup that you want by its id. It cannot be read: %s",
				archive.ErrDamaged, entry.ID, backups.Store(), entry.Problem)
		}
		if entry.FormatVersion < journalVersion || !entry.HasLabels(labels) {
			continue
		}
		if backup, err := backups.Open(ctx, archive.Ref{ID: entry.ID}); err != nil {
			return "", err
		} else if backup.Manifest.Journal != nil {
			return JobID(ctx, backups, entry.ID, nil)
		}
	}
	return "", fmt.Errorf("%w: %s has no backup with a journal and the job's labels. List the backups, and name one by its id", archive.ErrNotFound, backups.Store())
}

// at returns the cycle that i stored cycles follow, or nil if there are no more.
// A cycle with no manifest is passed over, and its time is a gap in the coverages.
func (c *cycles) at(ctx context.Context, i int) (*archive.Backup, error) {
	for i >= len(c.read) && len(c.unread) > 0 {
		id := c.unread[0]
		c.unread = c.unread[1:]
		cycle, err := c.backups.Find(ctx, id)
		switch {
		case errors.Is(err, archive.ErrNotFound):
			continue
		case errors.Is(err, archive.ErrDamaged) && len(c.read) > 0: // Without the newest, the journal's end is unknown.
			c.log.WarnContext(ctx, "a cycle cannot be read, and counts as missing", "cause", err)
			continue
		case err != nil:
			return nil, err
		}
		lost, err := c.lacksPrevious(ctx, id)
		if err != nil {
			return nil, err
		}
		c.read = append(c.read, cycle)
		c.coverages.Add(cycle.Manifest, lost)
	}
	if i >= len(c.read) {
		return nil, nil
	}
	return c.read[i], nil
}

func (c *cycles) lacksPrevious(ctx context.Context, id string) (bool, error) {
	if _, number := manifest.SplitCycle(id); number == 1 || len(c.unread) == 0 || catalog.NextCycle(c.unread[0]) != id {
		return number > 1, nil
	}
	stored, err := c.backups.Has(ctx, c.unread[0])
	return !stored, err
}

// use marks a cycle as in use, if that was asked for.
func (c *cycles) use(ctx context.Context, cycle *archive.Backup) error {
	if !c.markInUse || c.unmark[cycle.ID] != nil {
		return nil
	}
	unmark, err := cycle.MarkInUse(ctx, c.log)
	if err == nil {
		c.unmark[cycle.ID] = unmark
	}
	return err
}

func (c *cycles) close() {
	for _, unmark := range c.unmark {
		unmark()
	}
	clear(c.unmark)
}

// mayPrecede reports whether a cycle before this one can have anything of a queue from a time on.
func mayPrecede(cycle *manifest.Manifest, q *manifest.JournaledQueue, from int64) bool {
	return from <= max(cycle.CreatedAt+timeline.Skew, cmp.Or(q, new(manifest.JournaledQueue)).Covered.First)
}

// oldestFirst returns the cycles that have been read.
func (c *cycles) oldestFirst() []*archive.Backup {
	read := slices.Clone(c.read)
	slices.Reverse(read)
	return read
}
