package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Journal is how the messages of a restore from the journal were chosen.
type Journal struct {
	timeline.Result

	// WantedChecksum is the job's manifest_checksum, if it has one.
	WantedChecksum string
}

// account returns nil for a nil j.
func (j *Journal) account(queue QueueName) *timeline.Account {
	if j == nil {
		return nil
	}
	return j.Accounts[timeline.Name(queue)]
}

// describeSurplus returns "" unless a restore of a moment brings back messages that had left their queues.
func (c Contents) describeSurplus() string {
	over := Filter(c.Queues, func(t Transfer) bool { return t.Journal != nil && t.Journal.Surplus > 0 && t.Messages > 0 })
	if len(over) == 0 {
		return ""
	}
	slices.SortStableFunc(over, func(a, b Transfer) int { return cmp.Compare(b.Journal.Surplus, a.Journal.Surplus) })
	var total int64
	var names []string
	var filtered string
	var starts []int64
	for _, t := range over {
		total, names = total+t.Journal.Surplus, append(names, t.Source.String())
		if len(over) > 1 {
			names[len(names)-1] += " (" + terminal.Number(t.Journal.Surplus) + ")"
		}
		if t.Unmatched > 0 {
			filtered = ", before the filter"
		}
		if t.Journal.LatestStart > t.Journal.From {
			starts = append(starts, t.Journal.LatestStart)
		}
	}
	holders := "queue"
	if len(over) > 1 {
		holders = "queues"
	}
	text := fmt.Sprintf("about %s more than the %s held%s: %s. The journal cannot tell which were consumed or purged",
		terminal.Number(total), holders, filtered, strings.Join(config.Capped(names, maxHeadingNames), ", "))
	if len(starts) > 0 {
		text += fmt.Sprintf(". If the oldest left first, set time_window_start: %s to restore fewer", instant(slices.Min(starts)))
	}
	return text
}

// journalCheck finds what may be missing from the messages that were chosen from the journal, and what is too much.
type journalCheck contentsCheck

func (c journalCheck) run(queues []*Queue, total int64) {
	if wanted, found := c.storage.Journal.WantedChecksum, c.storage.Checksum; wanted != "" && !strings.EqualFold(wanted, found) {
		c.refuse("manifest_checksum", fmt.Sprintf("the messages chosen from the journal have the checksum %s, not the expected %s", found, wanted),
			"use the checksum that this restore's plan shows, which is not that of any one cycle. It stays the same for a time up to which the journal is whole")
	}
	c.checkShortfalls(queues)
	c.checkExcess(queues)
	c.warnOfBases(queues)
	switch {
	case total > 0 || len(c.Problems) > 0:
	case c.settings.AsOf == nil:
		c.refuse("restore.time_window_start", "no message arrived in the selected queues in the time window", "move the window (numbers are epoch milliseconds)")
	default:
		c.warn("the selected queues held no messages at %s. If they were purged, choose a time before that", instant(c.storage.Journal.Pin.End))
	}
}

func (c journalCheck) checkShortfalls(queues []*Queue) {
	var lines []string
	for _, q := range queues {
		for _, shortfall := range q.Journal.Shortfalls {
			lines = append(lines, fmt.Sprintf("queue %s %s", q.Source, shortfall.Text))
			q.note("it %s", shortfall.Text)
		}
	}
	for _, line := range config.Capped(lines, MaxNames) {
		if c.settings.AllowPartial {
			c.warn("%s", line)
		} else {
			c.refuse("restore.allow_partial", line, "choose another time, leave the queue out with restore.queues, or set allow_partial: true to restore what the backup has. "+
				"An ordinary backup from after a gap has those of its messages that were still queued")
		}
	}
}

// checkExcess keeps a restore from repeating hours of work that consumers had done.
func (c journalCheck) checkExcess(queues []*Queue) {
	excessive := Filter(queues, func(q *Queue) bool { return q.Journal.Excess != nil })
	for _, q := range excessive[:min(len(excessive), MaxNames)] {
		account := q.Journal
		remedy := fmt.Sprintf("set time_window_start: %s to restore them all", instant(account.From))
		if fifo := account.Excess.FIFO; fifo != 0 {
			remedy = fmt.Sprintf("set time_window_start: %s, which is enough if messages were consumed in order. "+
				"Retries and priorities need an earlier time, such as %s to restore them all", instant(fifo), instant(account.From))
		}
		gets := terminal.Number(q.Messages)
		if q.Unmatched > 0 {
			gets = "the matches among " + terminal.Number(q.inWindow())
		}
		c.refuse("restore.time_window_start", fmt.Sprintf("queue %s held %s at %s, but would get %s, because the journal cannot tell which were acknowledged",
			q.Source, terminal.Count(account.Depth.Messages, "message"), instant(account.Depth.At.Last), gets), remedy)
	}
}

func (c journalCheck) warnOfBases(queues []*Queue) {
	where := func(is func(*timeline.Account) bool) (names []QueueName) {
		for _, q := range Filter(queues, func(q *Queue) bool { return is(q.Journal) }) {
			names = append(names, q.Source)
		}
		return names
	}
	c.warnOf(where(func(a *timeline.Account) bool { return a.Basis == timeline.FromStart }),
		"these queues begin at time_window_start, so they lack any older message that was still being retried or waited behind higher priorities")
	if late := Filter(queues, func(q *Queue) bool { return q.Journal.StartTooLate }); len(late) > 0 {
		strictest := slices.MinFunc(late, func(a, b *Queue) int { return cmp.Compare(a.Journal.LatestStart, b.Journal.LatestStart) })
		c.warnOf(where(func(a *timeline.Account) bool { return a.StartTooLate }),
			"time_window_start does not apply to these queues, because their recorded depths, which lag, do not rule out older messages at as_of. "+
				"The latest that applies is "+instant(strictest.Journal.LatestStart)+". For the arrivals alone, use time_field: arrived_at")
	}
	c.warnOf(where(func(a *timeline.Account) bool {
		hasSnapshotOnly := a.Basis == timeline.FromStream || a.Basis == timeline.NoJournal && a.From != 0
		return hasSnapshotOnly && c.settings.TimeWindowStart != nil
	}),
		"time_window_start does not apply to these queues, because they are streams or not journaled. For a window of a stream, use time_field: stored_at without as_of")
	c.warnOf(where(func(a *timeline.Account) bool { return a.MayLag }),
		"the backup's job did not end, so these streams lack any entries that it had yet to store, which can be those of its last segment_max_interval_ms")
	c.warnOf(where(func(a *timeline.Account) bool { return a.Uncounted }),
		"the broker's counters lag, so the job had not yet ruled out messages through the default exchange in the last seconds of these queues")
}

// checkPin keeps a resumed restore from going on at a place in another list of messages.
func (c resumeCheck) checkPin() {
	if earlier := c.work.Job.Pin; earlier != nil && earlier.Checksum != c.work.Pin.Checksum {
		c.refuse("", "an earlier run of this restore chose other messages from the journal, as happens when a cycle that it read has been pruned",
			"put those cycles back to resume, or run the job with "+c.settings.RestartWith+" to begin again")
	}
}
