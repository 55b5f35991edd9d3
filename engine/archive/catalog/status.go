package catalog

import (
	"context"
	"fmt"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// DefaultMaxAge suits a nightly job, and lets it end two hours later than the night before.
const DefaultMaxAge = 26 * time.Hour

// Status says whether each series has a recent and whole backup.
type Status struct {
	// OK means that there are no problems.
	OK       bool            `json:"ok"`
	Problems []reason.Reason `json:"problems"`
	// Notes are findings that are no failure.
	Notes []string `json:"notes"`
	// Series has the series with the newest backup first.
	Series []SeriesStatus `json:"series"`
}

func (s *Status) fail(code reason.Code, format string, args ...any) {
	s.Problems = append(s.Problems, code.Because(format, args...))
}

func (s *Status) note(format string, args ...any) {
	s.Notes = append(s.Notes, fmt.Sprintf(format, args...))
}

// CheckStatus judges the newest backup of each series that has the labels. It reads only
// manifests and listings, so it needs no key. An error means that the check could not be made.
func CheckStatus(ctx context.Context, backups *archive.Archive, labels map[string]string, maxAge time.Duration) (*Status, error) {
	entries, err := listUndeleted(ctx, backups)
	if err != nil {
		return nil, err
	}
	status := &Status{Problems: []reason.Reason{}, Notes: []string{}, Series: []SeriesStatus{}}
	newest, finished := newestOfEachSeries(entries, labels), finishedBySeries(entries)
	for _, entry := range newest {
		series, err := checkSeries(ctx, backups, entry, finished[entry.Series], entries, maxAge)
		if err != nil {
			return nil, fmt.Errorf("check the newest backup of a series: %w", err)
		}
		status.Series = append(status.Series, series.SeriesStatus)
		status.Problems, status.Notes = append(status.Problems, series.problems...), append(status.Notes, series.notes...)
	}
	if len(newest) == 0 {
		status.fail(reason.NoBackup, "%s has no finished or running backup%s. %sCheck the job's logs, the storage's path or prefix, and the labels",
			backups.Store(), withLabels(labels), labelsInUse(entries, labels))
	}
	status.checkShardSets(newest, labels)
	status.checkWithoutSeries(entries, newest)
	status.checkLeftOut(entries, newest, labels)
	status.OK = len(status.Problems) == 0
	return status, nil
}

// restorable reports whether the entry has a manifest that this program wrote.
func (e Entry) restorable() bool {
	return e.FormatVersion > 0 && (e.Finished() || e.Status == manifest.Running)
}

// hasWrongDate is also true once the date of a Misdated backup has passed, when it would hide newer backups.
func (e Entry) hasWrongDate() bool { return e.Misdated || e.datedAfter(e.ModifiedAt) }

// newestOfEachSeries takes entries newest first, and keeps that order.
func newestOfEachSeries(entries []Entry, labels map[string]string) (newest []Entry) {
	seen := map[string]bool{}
	for _, e := range entries {
		if e.restorable() && !e.Drained && e.HasLabels(labels) && !e.hasWrongDate() && !seen[e.Series] {
			newest, seen[e.Series] = append(newest, e), true
		}
	}
	return newest
}

// checkWithoutSeries reports the backups that have no readable manifest, and so may belong to any series.
func (s *Status) checkWithoutSeries(entries, newest []Entry) {
	for _, e := range entries {
		if len(newest) > 0 && e.ModifiedAt < newest[len(newest)-1].CreatedAt {
			continue
		}
		switch {
		case e.Status == manifest.Unreadable:
			s.fail(reason.Unreadable, "backup %q may be the newest of a series, and its manifest cannot be read: %s", e.ID, e.Problem)
		case e.Status == manifest.Unfinished && !e.Deleting:
			s.note("backup %q is unfinished, so its job is still working or has failed. Its last write was at %s", e.ID, terminal.Time(e.ModifiedAt))
		}
	}
}

// checkLeftOut reports the backups with the labels that cannot count as the newest.
func (s *Status) checkLeftOut(entries, newest []Entry, labels map[string]string) {
	original := 0
	for _, e := range entries {
		switch {
		case !e.HasLabels(labels):
		case e.Drained:
			s.note("backup %q counts in no series, because %s", e.ID, e.DrainRemark())
		case e.FormatVersion == 0 && e.Finished():
			original++
		case e.restorable() && e.hasWrongDate():
			text := fmt.Sprintf("backup %q is dated %s, which is later than it was stored, so its age is unknown", e.ID, terminal.Time(e.CreatedAt))
			if slices.ContainsFunc(newest, func(n Entry) bool { return n.Series == e.Series && n.ModifiedAt > e.ModifiedAt }) {
				s.note("%s. Another backup of its series was stored after it", text)
			} else {
				s.fail(reason.Misdated, "%s. It may be the newest of its series. Check the clocks of this machine, "+
					"the storage and the machine that took the backup. Then take a new backup", text)
			}
		}
	}
	if original > 0 {
		s.note("the check leaves out %s that the original rabbitmq-backup wrote", terminal.Count(original, "backup"))
	}
}
