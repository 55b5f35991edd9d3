package catalog

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/internal/folder"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Open is [archive.Archive.Open] that also takes [config.Latest] for an id.
func Open(ctx context.Context, backups *archive.Archive, ref archive.Ref) (*archive.Backup, error) {
	if ref.ID != config.Latest {
		return backups.Open(ctx, ref)
	}
	entries, err := listUndeleted(ctx, backups)
	if err != nil {
		return nil, err
	}
	id, caveat, err := latest(entries, ref.Labels, backups.Store().String())
	if err != nil {
		return nil, err
	}
	backup, err := backups.Open(ctx, archive.Ref{ID: id, Checksum: ref.Checksum})
	if err == nil {
		backup.Caveat = caveat
	}
	return backup, err
}

// latest returns the id of the newest finished backup with the labels. It does
// not skip an unreadable backup, which may be the wanted one. The caveat names
// a backup that looks newer, and is misdated or not finished.
func latest(entries []Entry, labels map[string]string, location string) (id, caveat string, err error) {
	for _, entry := range entries {
		if entry.Status == manifest.Unreadable {
			return "", "", fmt.Errorf("%w: %q may be the latest in %s, so name the backup that you want by its id. It cannot be read: %s",
				archive.ErrDamaged, entry.ID, location, entry.Problem)
		}
		if entry.Finished() && entry.HasLabels(labels) {
			if entry.isPartOfSet(labels) {
				return "", "", errLatestIsShard(entry)
			}
			if entry.Drained {
				caveat = cmp.Or(caveat, fmt.Sprintf("latest is %q, which is no ordinary backup: %s", entry.ID, entry.DrainRemark()))
			}
			return entry.ID, cmp.Or(misdatedCaveat(entries, entry, labels), caveat), nil
		}
		// An unfinished backup has no labels, so it may belong to any job.
		if caveat == "" && !entry.Deleting && (entry.Status == manifest.Unfinished || entry.Status == manifest.Running && entry.HasLabels(labels)) {
			caveat = fmt.Sprintf("latest skips %q, which is newer but %s", entry.ID, entry.Status)
			if entry.Drained {
				caveat += ": " + entry.DrainRemark()
			}
		}
	}
	wanted, remedy := "finished backup"+withLabels(labels), "Check the storage's path or prefix"
	if len(entries) > 0 {
		remedy = "List the backups, and name one by its id"
	}
	return "", "", fmt.Errorf("%w: %s has no %s. %s%s", archive.ErrNotFound, location, wanted, labelsInUse(entries, labels), remedy)
}

// withLabels continues a sentence about backups. It is empty if there are no labels.
func withLabels(labels map[string]string) string {
	if len(labels) == 0 {
		return ""
	}
	return fmt.Sprintf(" with the labels %q", terminal.Labels(labels))
}

// labelsInUse is a sentence, with a space after it, for whoever asked for labels that no backup has. Otherwise it is empty.
func labelsInUse(entries []Entry, wanted map[string]string) string {
	const shown = 5
	var sets []string
	for _, e := range entries {
		if e.HasLabels(wanted) {
			return ""
		}
		if set := strconv.Quote(terminal.Labels(e.Labels)); len(e.Labels) > 0 && !slices.Contains(sets, set) {
			sets = append(sets, set)
		}
	}
	switch {
	case len(sets) > 0:
		return "Its backups have the labels " + strings.Join(config.Capped(sets, shown), ", ") + ". "
	case slices.ContainsFunc(entries, Entry.restorable):
		return "Its backups have no labels. "
	default:
		return ""
	}
}

func misdatedCaveat(entries []Entry, latest Entry, labels map[string]string) string {
	i := slices.IndexFunc(entries, func(e Entry) bool { return e.Misdated && e.Finished() && e.HasLabels(labels) })
	if i < 0 || latest.Misdated {
		return ""
	}
	return fmt.Sprintf("latest skips %q, because %s", entries[i].ID, entries[i].DateRemark())
}

// NextCycle returns the id of the cycle after the given one.
func NextCycle(id string) string {
	first, number := manifest.SplitCycle(id)
	return fmt.Sprintf("%s.cycle-%d", first, number+1)
}

// LastCycle returns the newest stored cycle from id on, or else id. Those in
// between may have been pruned.
func LastCycle(ctx context.Context, backups *archive.Archive, id string) (string, error) {
	stored, err := folder.IDs(ctx, backups.Store())
	if err != nil {
		return "", fmt.Errorf("look for later cycles of %q: %w", id, err)
	}
	wanted, highest := manifest.SplitCycle(id)
	for _, other := range stored {
		if first, number := manifest.SplitCycle(other); first == wanted && number > highest {
			id, highest = other, number
		}
	}
	return id, nil
}
