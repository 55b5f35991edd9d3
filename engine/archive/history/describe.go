package history

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// maxLag is how many milliseconds one queue's coverage may trail another's in a job that keeps up.
const maxLag = 15_000

// window selects from the queue's snapshot. Only a stream's goes on past the moment.
func (q *queue) window() manifest.Window {
	if q.choice.Basis != timeline.FromStream {
		return manifest.Window{}
	}
	window := manifest.Window{Field: config.StoredAt, End: new(config.Instant(q.choice.To))}
	if q.choice.Snapshot.Protocol != manifest.OverStream {
		window.Field = config.BackedUpAt // AMQP 0-9-1 does not say when an entry was stored.
	}
	return window
}

// describe returns the manifest of the chosen messages, and the account of them.
func (c *chooser) describe(tallies map[*queue]*tally, measured *segment.Splitter) (*manifest.Manifest, timeline.Result) {
	m := *c.base.Manifest
	m.Status, m.ContinuedAs, m.Journal, m.Pages, m.Queues = manifest.Complete, "", nil, nil, slices.Clone(c.unselected)
	if c.req.Pin != nil {
		m.Definitions = c.req.Pin.Definitions
	}
	result := timeline.Result{
		Accounts:   map[timeline.Name]*timeline.Account{},
		Unselected: map[timeline.Name]bool{},
		Pin:        timeline.Pin{End: c.end, Messages: map[string]int64{}, Definitions: m.Definitions},
	}
	for _, q := range c.unselected {
		if name := (timeline.Name{Vhost: q.Vhost, Name: q.Name}); c.cycles.coverages[name] != nil {
			result.Unselected[name] = true
		}
	}
	checksum := sha256.New()
	mayChange := slices.ContainsFunc(c.cycles.read, func(cycle *archive.Backup) bool {
		return hasReadNothing(cycle.Manifest) && cycle.Manifest.CreatedAt <= c.end
	})
	if c.req.WithDefinitions && m.Definitions != nil {
		_, _ = fmt.Fprintln(checksum, m.Definitions.Checksum) // A hash never fails.
		mayChange = mayChange || c.base.Manifest.Status == manifest.Running
	}
	for _, q := range c.queues {
		t := tallies[q]
		entry, account := q.entry(), c.account(q, t)
		if t.hasAMQP10 {
			entry.Protocol = manifest.OverAMQP10
		}
		entry.Segments = slices.Concat(t.whole, measured.Segments(t.list))
		if len(account.Shortfalls) > 0 {
			m.Status = manifest.Partial
		}
		m.Queues, mayChange = append(m.Queues, entry), mayChange || c.mayGrow(q)
		result.Accounts[q.name], result.Pin.Messages[q.name.String()] = &account, t.count
		_, _ = fmt.Fprintf(checksum, "%s %d %x\n", q.name, t.count, t.sources.Sum(nil))
	}
	if mayChange {
		m.Status = manifest.Running
	}
	result.Pin.Checksum = manifest.FormatChecksum(checksum.Sum(nil))
	return m.Derive(), result
}

// entry has all but the segments. A journaled queue's account replaces what its snapshot says of itself.
func (q *queue) entry() manifest.Queue {
	entry := q.declared
	entry.Protocol = manifest.OverAMQP
	switch snapshot := q.choice.Snapshot; {
	case q.choice.Basis == timeline.Deleted:
		entry.Conclude(manifest.Skipped, reason.DeletedByThen.Because("the queue had been deleted by %s", timeline.Time(q.choice.From)))
	case snapshot == nil:
	case q.journaled():
		entry.Protocol = snapshot.Protocol
	default:
		entry = *snapshot
	}
	return entry
}

func (c *chooser) account(q *queue, t *tally) timeline.Account {
	account := timeline.Account{Basis: q.choice.Basis, From: q.choice.From}
	lacks := func(why reason.Reason) { account.Shortfalls = append(account.Shortfalls, why) }
	switch basis := q.choice.Basis; {
	case q.journaled():
		coverage, until := c.cycles.coverages[q.name], c.end
		// The journal's end is that of its newest record, which each queue's coverage trails a little.
		if last := coverage.Span().Last; c.toTheEnd && until-last <= maxLag {
			until = min(until, last)
		}
		account = t.filter.Account(t.count, coverage, until)
	case basis == timeline.Deleted:
	case basis == timeline.FromStream && q.choice.Snapshot.Protocol != manifest.OverStream && t.count < q.choice.Snapshot.MessageCount:
		lacks(reason.NotJournaled.Because("is a stream that was read over AMQP 0-9-1, which gives no times, so it gets only the entries that the job had read by then"))
	case basis == timeline.FromStream:
		account.MayLag = c.mayGrow(q)
	case q.declared.QueueType == config.Stream:
		lacks(reason.NotJournaled.Because("is a stream, so it is not journaled and gets no messages. For a window of a stream, use time_field: stored_at"))
	case q.choice.Snapshot != nil:
		lacks(reason.NotJournaled.Because("is not journaled, so it gets its snapshot of %s, and nothing that arrived later", timeline.Time(q.choice.From)))
	default:
		lacks(reason.NotJournaled.Because("is not journaled, so it gets no messages"))
	}
	if t.cut && c.req.End != nil {
		lacks(reason.AfterJournal.Because("has more messages in the backup than when this restore began, and a resumed restore does not add them"))
	}
	return account
}

// mayGrow reports whether a job that is running, or is started again, may store more of a queue's choice.
func (c *chooser) mayGrow(q *queue) bool {
	if q.journaled() {
		coverage := c.cycles.coverages[q.name]
		return !coverage.Deleted && coverage.Span().Last < c.end
	}
	return q.choice.Basis == timeline.FromStream && c.base.Manifest.Status == manifest.Running && timeline.LastStoredAt(q.choice.Snapshot) <= c.end
}
