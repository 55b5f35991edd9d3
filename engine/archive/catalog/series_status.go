package catalog

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// SeriesStatus is the state of the newest backup of one series.
type SeriesStatus struct {
	Newest    Entry            `json:"newest"`
	Selection config.Selection `json:"selection"`
	// Finished has the series' finished backups, newest first. The JSON leaves them to the list.
	Finished []Entry `json:"-"`
	// OK means that the backup is recent and undamaged, and lacks only what its job accepted.
	OK bool `json:"ok"`
	// AgeSeconds counts from the backup's end or, while it is running, from the last message that it stored.
	// With a journal, it counts from the end of that.
	AgeSeconds int64 `json:"age_seconds"`
	// Damage has the files that are missing or of the wrong size, and the manifest's contradictions.
	Damage       []manifest.Damage      `json:"damage"`
	ShortQueues  []ShortQueue           `json:"short_queues"`
	UnreadVhosts []manifest.UnreadVhost `json:"unread_vhosts,omitempty"`
	// LastGoodCopies also covers the queues of unread vhosts, and those that have lost a file.
	LastGoodCopies manifest.LastGoodCopies `json:"last_good_copies"`
	// Journal covers all the stored cycles of a continuous backup. It is nil if there is none.
	Journal *timeline.Summary `json:"journal,omitempty"`
}

// ShortQueue is a queue that a backup did not capture whole.
type ShortQueue struct {
	Vhost      string      `json:"vhost" doc:"The queue's virtual host."`
	Name       string      `json:"name" doc:"The queue's name."`
	Reason     string      `json:"reason" doc:"Why the backup does not have the whole queue."`
	ReasonCode reason.Code `json:"reason_code" doc:"The reason as a code, which stays the same in every release."`
	// Accepted means that the job allowed this queue to fall short.
	Accepted bool `json:"accepted" doc:"Whether the job named the queue in allow_partial_queues."`
}

// seriesCheck is a series' status with the findings behind it.
type seriesCheck struct {
	SeriesStatus

	problems []reason.Reason
	notes    []string
}

// checkSeries takes the series' finished backups, newest first, to look for good copies, and all backups to look for cycles.
func checkSeries(ctx context.Context, backups *archive.Archive, newest Entry, finished, all []Entry, maxAge time.Duration) (*seriesCheck, error) {
	backup, err := backups.Open(ctx, archive.Ref{ID: newest.ID})
	if err != nil {
		return nil, err
	}
	m := backup.Manifest
	lost, err := backup.LostObjects(ctx)
	if err != nil {
		return nil, err
	}
	search := newCopySearch(m, keysOf(lost))
	searchErr := search.run(ctx, backups, finished)
	c := &seriesCheck{SeriesStatus: SeriesStatus{
		Newest: newest, Finished: finished, Selection: m.Selection, UnreadVhosts: m.UnreadVhosts, LastGoodCopies: search.result(searchErr),
		Damage: append(append([]manifest.Damage{}, m.Contradictions()...), lost...), ShortQueues: shortQueues(m),
	}}
	if c.Journal, err = summarizeJournal(ctx, backups, backup, all); err != nil {
		return nil, err
	}
	if c.Journal != nil && c.Journal.Queues > 0 {
		c.checkJournal(maxAge)
	} else {
		c.checkAge(m, maxAge)
	}
	c.checkShortfalls(m)
	if len(c.Damage) > 0 {
		c.fail(reason.Damaged, "is damaged in %s, such as this one: %v", terminal.Count(len(c.Damage), "place"), c.Damage[0])
	}
	c.OK = len(c.problems) == 0
	return c, context.Cause(ctx)
}

func shortQueues(m *manifest.Manifest) []ShortQueue {
	short := []ShortQueue{}
	for _, q := range m.Queues {
		if q.Status.FallsShort() {
			short = append(short, ShortQueue{Vhost: q.Vhost, Name: q.Name, Reason: q.Reason, ReasonCode: q.ReasonCode, Accepted: q.Accepted})
		}
	}
	return short
}

// fail takes the rest of a sentence that starts with the backup's name.
func (c *seriesCheck) fail(code reason.Code, format string, args ...any) {
	c.problems = append(c.problems, code.Because("backup %q, the newest of cluster %q%s, %s",
		c.Newest.ID, c.Newest.SourceCluster, withLabels(c.Newest.Labels), fmt.Sprintf(format, args...)))
}

const ifRetired = "If a change of selection, labels or cluster name has retired this series, " +
	"give the current jobs a label that this series lacks, and check only that label"

func (c *seriesCheck) setAge(last int64) time.Duration {
	// A clock that ran ahead must not make the backup look younger than its manifest.
	age := max(0, time.Since(time.UnixMilli(min(last, c.Newest.ModifiedAt))))
	c.AgeSeconds = int64(age.Seconds())
	return age
}

// checkAge goes by the manifest's own times, because copying a backup renews the times of its files.
// A running job's claim is no evidence: the job also renews it while the broker is out of reach.
func (c *seriesCheck) checkAge(m *manifest.Manifest, maxAge time.Duration) {
	last := max(m.CreatedAt, m.CompletedAt)
	for _, q := range m.Queues {
		if m.Status == manifest.Running && q.LastMessageTimestamp != nil {
			last = max(last, *q.LastMessageTimestamp)
		}
	}
	switch age := c.setAge(last); {
	case age > maxAge && m.Status == manifest.Running:
		c.fail(reason.TooOld, "is continuous and has stored nothing for %s, and the limit is %v. Check that its job is running and can reach the broker. "+
			"If its streams can be idle for that long, raise the limit. %s", terminal.Duration(age), maxAge, ifRetired)
	case age > maxAge:
		c.fail(reason.TooOld, "ended %s ago, and the limit is %v. Check the job's schedule and logs. %s", terminal.Duration(age), maxAge, ifRetired)
	case time.Since(time.UnixMilli(m.CreatedAt)) > maxAge && slices.ContainsFunc(m.Queues, func(q manifest.Queue) bool { return q.QueueType != config.Stream }):
		c.notes = append(c.notes, fmt.Sprintf("backup %q began at %s. It reads a classic or quorum queue only once, so those copies can be that old",
			c.Newest.ID, terminal.Time(m.CreatedAt)))
	}
}

func (c *seriesCheck) checkShortfalls(m *manifest.Manifest) {
	var lacks []string
	for _, vhost := range m.UnreadVhosts {
		lacks = append(lacks, fmt.Sprintf("vhost %q", vhost.Name))
	}
	for _, q := range c.ShortQueues {
		if !q.Accepted {
			lacks = append(lacks, subject{q.Vhost, q.Name}.String())
		}
	}
	if len(lacks) > 0 {
		c.fail(reason.FallsShort, "does not have the whole of %s. Fix the causes that the backup recorded, and take a new backup",
			strings.Join(config.Capped(lacks, maxNamesInReason), ", "))
	}
	switch {
	case len(m.Lacks) > 0:
		c.fail(reason.FallsShort, "is partial: %s", m.Lacks[0].Text)
	case m.Status == manifest.Partial && len(m.UnreadVhosts)+len(c.ShortQueues) == 0:
		c.fail(reason.FallsShort, "is partial, and its manifest does not say why. Take a new backup")
	}
}
