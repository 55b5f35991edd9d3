package report

import (
	"fmt"
	"io"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// WriteText writes the report for a person; for a dry run or a refusal, that
// is the plan.
func (r *Report) WriteText(w io.Writer) error { return r.Page(terminal.Full).Print(w) }

// Page lays out [Report.WriteText].
func (r *Report) Page(detail terminal.Detail) *terminal.Page {
	if r.Plan != nil {
		return r.Plan.Page(detail)
	}
	var page terminal.Page
	page.Linef("Restore report: %s", strings.ReplaceAll(string(r.Status), "_", " "))
	plan.AddHeading(&page, r.Backup, &r.Target, fmt.Sprintf("%s (verify: %s)", r.PublishMode, r.Verify), r.Window, r.Filter, r.Excluded)
	page.Linef("Time:     %s to %s", r.StartedAt.Format(time.RFC3339), r.FinishedAt.Format(time.RFC3339))
	if r.Definitions != nil {
		page.Include(r.Definitions.Page(detail))
	}
	if len(r.Queues) > 0 {
		page.Title("Queues")
		listed := plan.Filter(r.Queues, func(q Queue) bool { return detail == terminal.Full || !q.wasEmpty() })
		page.Table(queueRows(listed))
		plan.AddEmptyQueues(&page, len(r.Queues)-len(listed))
	}
	page.List("From the journal", journalLines(r.Queues))
	page.List("Appended to", appendedLines(r.Queues))
	page.MarkedList("Left out or altered", "~", queueNotes(r.Queues))
	page.List("Stream offsets", offsetLines(r.Queues))
	page.List("Checkpoint", r.Checkpoint.lines())
	page.MarkedList("Warnings", "!", r.Warnings)
	page.MarkedList("Not checked", "?", r.Unchecked)
	if r.Error != "" {
		page.Title("Error")
		page.Text("  x " + r.Error)
	}
	page.Text(fmt.Sprintf("\n%s of %s restored, %s in this run.",
		terminal.Number(r.RestoredMessages), terminal.Count(r.ExpectedMessages, "message"), terminal.Number(r.PublishedMessages)))
	return &page
}

// wasEmpty is true only if the backup shows that the queue had no message. One that falls short has a note.
func (q *Queue) wasEmpty() bool {
	return q.Expected+q.OutsideWindow+q.Unmatched == 0 && q.Journal == nil && len(q.Notes) == 0
}

func queueRows(queues []Queue) [][]string {
	rows := [][]string{{"", "EXPECTED", "CONFIRMED", "FOUND", "SENT BY", "QUEUE"}}
	for _, q := range queues {
		found := "-"
		if q.Found != nil {
			found = terminal.Number(*q.Found)
		}
		ways := nonZero(
			count{q.Delivery.OriginalExchange, "original exchange"},
			count{q.Delivery.DefaultExchange, "default exchange"},
			count{q.Delivery.PrivateExchange, "private exchange"},
			count{q.Delivery.StreamProtocol, "stream protocol"},
			count{q.Resumed, "earlier runs"},
		)
		rows = append(rows, []string{
			"", terminal.Number(q.Expected), terminal.Number(q.Confirmed), found, strings.Join(ways, ", "), plan.Arrow(q.Source, q.Target),
		})
	}
	return rows
}

func journalLines(queues []Queue) (lines []string) {
	for _, q := range queues {
		if q.Journal != nil {
			lines = append(lines, q.Source.String()+": "+q.Journal.Remark())
		}
	}
	return lines
}

func appendedLines(queues []Queue) (lines []string) {
	for _, q := range queues {
		if q.Existing > 0 {
			lines = append(lines, fmt.Sprintf("%s: it held %s before the restore", q.Target, terminal.Count(q.Existing, "message")))
		}
	}
	return lines
}

func queueNotes(queues []Queue) []string {
	var lines []string
	for _, q := range queues {
		notes := nonZero(
			count{q.Recognized, "found to have arrived from an earlier run, and not sent again"},
			count{q.OutsideWindow, "outside the time window"},
			count{q.Unmatched, "not matching the filter"},
			count{q.Delivery.CountersRemoved, "without the source's delivery counters"},
			count{q.Delivery.UserIDsDropped, "without their user_id"},
			count{q.Delivery.Converted, "converted between stream and queue formats"},
		)
		if notes = append(notes, q.Notes...); len(notes) > 0 {
			lines = append(lines, q.Target.String()+": "+strings.Join(notes, "; "))
		}
	}
	return lines
}

// offsetLines describes the renumbering of streams for a person; the JSON report has every range.
func offsetLines(queues []Queue) (lines []string) {
	const shown = 3
	for _, q := range queues {
		if q.Offsets == nil {
			continue
		}
		ranges := q.Offsets.Ranges
		for _, r := range ranges[:min(len(ranges), shown)] {
			lines = append(lines, fmt.Sprintf("%s: offsets %d to %d are now %d to %d", q.Target, r.Source, r.Source+r.Count-1, r.Target, r.Target+r.Count-1))
		}
		if len(ranges) > shown {
			lines = append(lines, fmt.Sprintf("%s: and %s more, which the JSON report lists", q.Target, terminal.Count(len(ranges)-shown, "range")))
		}
		for _, c := range q.Offsets.Consumers {
			lines = append(lines, fmt.Sprintf("%s: %s", q.Target, c))
		}
	}
	return lines
}

type count struct {
	n     int64
	label string
}

// nonZero describes the counts that are not zero.
func nonZero(all ...count) []string {
	var texts []string
	for _, t := range all {
		if t.n > 0 {
			texts = append(texts, terminal.Number(t.n)+" "+t.label)
		}
	}
	return texts
}

func (c Checkpoint) lines() []string {
	if c.Path == "" {
		return nil
	}
	lines := []string{fmt.Sprintf("kept in %s; after a kill, a queue that cannot be read gets at most %d messages twice", c.Path, c.DuplicateBound)}
	if c.SyncedTo != "" {
		lines = append(lines, fmt.Sprintf("synced to %s; on resuming from there, such a queue also gets again what was sent in the last %g s", c.SyncedTo, c.SyncedBoundSecs))
	}
	if c.Resumed {
		lines = append(lines, "this run continued an earlier one")
	}
	return lines
}
