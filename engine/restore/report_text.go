package restore

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/restore/internal/page"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
)

// WriteText writes the report for a person; for a dry run or a refusal, that
// is the plan.
func (r *Report) WriteText(w io.Writer) error {
	if r.Plan != nil {
		return r.Plan.WriteText(w)
	}
	var out page.Page
	out.Linef("Restore report: %s", strings.ReplaceAll(string(r.Status), "_", " "))
	out.Linef("%s", plan.Heading(r.Backup, &r.Target))
	out.Linef("Mode:     %s (verify: %s)", r.PublishMode, r.Verify)
	if r.Window != nil {
		out.Linef("Window:   %s", r.Window)
	}
	out.Linef("Time:     %s to %s", r.StartedAt.Format(time.RFC3339), r.FinishedAt.Format(time.RFC3339))
	if r.Definitions != nil {
		out.Include(r.Definitions)
	}
	if len(r.Queues) > 0 {
		out.Table("Queues", queueRows(r.Queues))
	}
	out.List("Left out or altered", "~", queueNotes(r.Queues))
	out.List("Stream offsets", "-", offsetLines(r.Queues))
	out.List("Checkpoint", "-", r.Checkpoint.lines())
	out.List("Warnings", "!", r.Warnings)
	out.List("Not checked", "?", r.Unchecked)
	if r.Error != "" {
		out.List("Error", "x", []string{r.Error})
	}
	out.Linef("\n%d of %s restored, %d in this run.", r.RestoredMessages, page.Count(r.ExpectedMessages, "message"), r.PublishedMessages)
	return out.WriteText(w)
}

func queueRows(queues []QueueReport) [][]string {
	rows := [][]string{{"EXPECTED", "CONFIRMED", "FOUND", "SENT BY", "QUEUE"}}
	for _, q := range queues {
		found := "-"
		if q.Found != nil {
			found = strconv.FormatInt(*q.Found, 10)
		}
		ways := tallies(
			tally{q.Delivery.OriginalExchange, "original exchange"},
			tally{q.Delivery.DefaultExchange, "default exchange"},
			tally{q.Delivery.PrivateExchange, "private exchange"},
			tally{q.Delivery.StreamProtocol, "stream protocol"},
			tally{q.Resumed, "earlier runs"},
		)
		rows = append(rows, []string{
			strconv.FormatInt(q.Expected, 10), strconv.FormatInt(q.Confirmed, 10), found,
			strings.Join(ways, ", "), plan.Arrow(q.Source, q.Target),
		})
	}
	return rows
}

func queueNotes(queues []QueueReport) []string {
	var lines []string
	for _, q := range queues {
		notes := tallies(
			tally{q.Existing, "already in the queue"},
			tally{q.OutsideWindow, "outside the time window"},
			tally{q.Delivery.CountersRemoved, "without the source's delivery counters"},
			tally{q.Delivery.UserIDsDropped, "without their user_id"},
			tally{q.Delivery.Converted, "converted between stream and queue formats"},
		)
		if notes = append(notes, q.Notes...); len(notes) > 0 {
			lines = append(lines, q.Target.String()+": "+strings.Join(notes, "; "))
		}
	}
	return lines
}

type tally struct {
	n     int64
	label string
}

// tallies describes the counts that are not zero.
func tallies(all ...tally) []string {
	var texts []string
	for _, t := range all {
		if t.n > 0 {
			texts = append(texts, fmt.Sprintf("%d %s", t.n, t.label))
		}
	}
	return texts
}

func (c CheckpointReport) lines() []string {
	if c.Path == "" {
		return nil
	}
	lines := []string{fmt.Sprintf("kept in %s; a kill repeats at most %d messages in each queue in progress", c.Path, c.DuplicateBound)}
	if c.SyncedTo != "" {
		lines = append(lines, fmt.Sprintf("synced to %s; resuming from there also repeats what was sent in the last %g s", c.SyncedTo, c.SyncedBoundSecs))
	}
	if c.Resumed {
		lines = append(lines, "this run continued an earlier one")
	}
	return lines
}
