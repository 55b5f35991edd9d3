package provider

import (
	"context"
	"time"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/remote"
)

type statusQuery struct {
	queryTimeouts

	Labels map[string]string `json:"labels"  doc:"Check only the series that have these labels. This also leaves out a retired series that lacks one of them."`
	MaxAge catalog.Age       `json:"max_age" doc:"The greatest age that the newest backup of a series may have, such as \"90m\", \"26h\" or \"7d\"."`
}

func (q statusQuery) check() error { return config.ValidateLabels(q.Labels) }

type statusResults struct {
	OK       bool           `json:"ok"       doc:"Whether there is a backup, and the newest of every series is recent and whole: true when there are no problems."`
	Problems []string       `json:"problems" doc:"Each reason why ok is false, with what to do about it."`
	Notes    []string       `json:"notes"    doc:"Findings that are no failure, such as a newer backup that is unfinished."`
	Series   []seriesStatus `json:"series"   doc:"The newest backup of each series, newest first."`
}

type seriesStatus struct {
	OK               bool                   `json:"ok"                doc:"Whether this backup is recent and undamaged, and lacks only what its job accepted."`
	BackupID         string                 `json:"backup_id" doc:"The backup's id."`
	ManifestChecksum string                 `json:"manifest_checksum" doc:"The SHA-256 of the backup's manifest."`
	SourceCluster    string                 `json:"source_cluster" doc:"The name of the cluster that the backup was taken from."`
	Labels           map[string]string      `json:"labels" doc:"The labels recorded in the backup."`
	Status           string                 `json:"status"            doc:"complete, partial, or running for a continuous backup."`
	CreatedAt        string                 `json:"created_at"        doc:"When the backup began, in RFC 3339."`
	AgeSeconds       int64                  `json:"age_seconds"       doc:"The time since the backup ended or, while it is running, since it last stored a message. With a journal, the time since covered_until."`
	Damage           []string               `json:"damage"            doc:"The files that are missing or of the wrong size: the first 200."`
	ShortQueues      []catalog.ShortQueue   `json:"short_queues"      doc:"The queues that were not captured whole. Those that the job accepted are no problem."`
	UnreadVhosts     []manifest.UnreadVhost `json:"unread_vhosts"     doc:"The virtual hosts that the backup could not access."`
	Lacks            []reason.Reason        `json:"lacks"             doc:"What else makes the backup partial."`
	LastGoodCopies   []lastGoodCopy         `json:"last_good_copies"  doc:"The last good copy of each queue that was not captured whole, is in an unread virtual host, or has lost a file."`
	Journal          *journalCoverage       `json:"journal" doc:"What the journal covers, over all the stored cycles of a continuous backup. Null if there is no journal."`
}

func newStatusSource(c *client) dataSource[statusQuery, statusResults] {
	source := newDataSource(c, "status", readStatus, "Checks that the newest backup of each series (one cluster, selection and set of labels) "+
		"is recent and whole, for `check` blocks and conditions. Findings are returned in `problems`, not as an error. It needs no broker and no key.")
	source.defaults.MaxAge = catalog.Age(catalog.DefaultMaxAge)
	return source
}

func readStatus(ctx context.Context, c *client, q statusQuery) (statusResults, error) {
	job := c.settings.job()
	job.Labels = q.Labels
	status, err := call(ctx, c, remote.Status, engine.StatusRequest{Job: job, MaxAge: time.Duration(q.MaxAge)})
	if err != nil {
		return statusResults{}, err
	}
	return statusResults{
		OK: status.OK, Problems: each(status.Problems, reason.Reason.Error), Notes: status.Notes, Series: each(status.Series, newSeriesStatus),
	}, nil
}

func newSeriesStatus(s catalog.SeriesStatus) seriesStatus {
	e := s.Newest
	return seriesStatus{
		OK: s.OK, BackupID: e.ID, ManifestChecksum: e.ManifestChecksum, SourceCluster: e.SourceCluster, Labels: e.Labels,
		Status: string(e.Status), CreatedAt: timestamp(e.CreatedAt), AgeSeconds: s.AgeSeconds,
		Damage: config.Capped(each(s.Damage, manifest.Damage.Error), maxPlanLines), ShortQueues: s.ShortQueues,
		UnreadVhosts: s.UnreadVhosts, Lacks: e.Lacks, LastGoodCopies: each(s.LastGoodCopies, newLastGoodCopy),
		Journal: newJournalCoverage(s.Journal),
	}
}
