package catalog

import (
	"context"
	"errors"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// summarizeJournal covers the newest cycle of a continuous backup and all before it. It returns nil if there is no journal.
func summarizeJournal(ctx context.Context, backups *archive.Archive, newest *archive.Backup, entries []Entry) (*timeline.Summary, error) {
	if newest.Manifest.Journal == nil {
		return nil, nil
	}
	var ids []string
	for _, entry := range entries {
		if entry.restorable() {
			ids = append(ids, entry.ID)
		}
	}
	ids = manifest.CyclesOf(newest.ID, ids)
	coverages := timeline.Coverages{}
	for i := slices.Index(ids, newest.ID); i < len(ids); i++ {
		cycle, err := newest, error(nil)
		if ids[i] != newest.ID {
			cycle, err = backups.Find(ctx, ids[i])
		}
		if errors.Is(err, archive.ErrNotFound) {
			continue // It was pruned just now.
		} else if err != nil {
			return nil, err
		}
		_, number := manifest.SplitCycle(cycle.ID)
		hasPrevious := i+1 < len(ids) && NextCycle(ids[i+1]) == cycle.ID
		coverages.Add(cycle.Manifest, number > 1 && !hasPrevious)
	}
	return coverages.Summarize(newest.Manifest), nil
}

// checkJournal takes the place of checkAge. Streams may go on being stored while the journal has stalled.
func (c *seriesCheck) checkJournal(maxAge time.Duration) {
	age := c.setAge(c.Journal.CoveredUntil)
	if age > maxAge {
		c.fail(reason.TooOld, "has a journal that ends %s ago, and the limit is %v. Check that its job is running, and can reach the broker and the storage. %s",
			terminal.Duration(age), maxAge, ifRetired)
	}
	// Nothing can fill a gap, so it fails the check only for as long as it is news.
	recent := slices.DeleteFunc(slices.Clone(c.Journal.Gaps), func(gap timeline.QueueGap) bool {
		return !gap.FallsShort() || time.Since(time.UnixMilli(gap.Last)) > maxAge
	})
	if n := len(recent); n > 0 {
		c.fail(reason.FallsShort, "has a journal that fell short in %s in the last %v. In the latest, %s", terminal.Count(n, "gap"), maxAge, recent[n-1])
	}
}
