package restore

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// page builds a text form. Names come from brokers and backups, so they are
// always quoted: none can move the cursor or forge a line.
type page struct{ strings.Builder }

func (p *page) linef(format string, args ...any) { fmt.Fprintf(p, format+"\n", args...) }

func (p *page) list(title, mark string, items []string) {
	if len(items) == 0 {
		return
	}
	p.linef("\n%s:", title)
	for _, item := range items {
		p.linef("  %s %s", mark, item)
	}
}

func (p *page) table(title string, rows [][]string) {
	p.linef("\n%s:", title)
	columns := tabwriter.NewWriter(p, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		_, _ = fmt.Fprintln(columns, "  "+strings.Join(row, "\t")) // A strings.Builder takes every write.
	}
	_ = columns.Flush()
}

func (p *page) include(section interface{ WriteText(w io.Writer) error }) {
	p.linef("")
	_ = section.WriteText(p) // A strings.Builder takes every write.
}

func (p *page) ends(backup Origin, target *Cluster) {
	p.linef("Backup:   %q", backup.ID)
	if backup.ManifestChecksum != "" {
		p.linef("          %s, taken %s", backup.Status, time.UnixMilli(backup.CreatedAt).UTC().Format(time.RFC3339))
		p.linef("Checksum: %s", backup.ManifestChecksum)
		p.linef("Source:   %s", backup.Source)
	}
	if target != nil {
		p.linef("Target:   %s", target)
	}
}

func (p *page) window(w *Window) {
	if w != nil {
		p.linef("Window:   %s from %s to %s", w.Field, cmp.Or(w.Start, "the first message"), cmp.Or(w.End, "the last message"))
	}
}

func (p *page) writeTo(w io.Writer) error {
	_, err := io.WriteString(w, p.String())
	return err
}

// String describes the cluster on one line.
func (c Cluster) String() string {
	if c.Name == "" {
		return c.Address
	}
	text := fmt.Sprintf("%q, RabbitMQ %s", c.Name, strings.Trim(strconv.Quote(c.Version), `"`))
	if c.Address != "" {
		text += ", at " + c.Address
	}
	return text
}

// WriteText writes the plan as a diff for a person to approve.
func (p *Plan) WriteText(w io.Writer) error {
	var out page
	out.linef("Restore plan")
	out.ends(p.Backup, p.Target)
	out.linef("Mode:     %s", p.PublishMode)
	out.window(p.Window)
	if len(p.Changes) > 0 {
		out.include(&topology.Diff{Changes: p.Changes})
	}
	if len(p.Contents.Queues) > 0 {
		out.table("Messages", transferRows(p.Contents.Queues))
	}
	out.list("Warnings", "!", p.Warnings)
	out.list("Not checked", "?", p.Unchecked)
	problems := make([]string, len(p.Problems))
	for i, problem := range p.Problems {
		problems[i] = problem.String()
	}
	out.list("Problems", "x", problems)
	out.linef("\n%s", p.verdict())
	return out.writeTo(w)
}

func transferRows(transfers []Transfer) [][]string {
	rows := make([][]string, len(transfers))
	for i, t := range transfers {
		text := arrow(t.Source, t.Target)
		if t.OutsideWindow > 0 {
			text += fmt.Sprintf(" (%d more are outside the time window)", t.OutsideWindow)
		}
		rows[i] = []string{fmt.Sprintf("+ %d", t.Messages), string(t.Type), text}
	}
	return rows
}

func arrow(source, target QueueName) string {
	if source == target {
		return source.String()
	}
	return source.String() + " -> " + target.String()
}

func (p *Plan) verdict() string {
	switch {
	case len(p.Problems) > 0:
		return "The restore would be refused: " + count(len(p.Problems), "problem") + "."
	case p.AlreadyFinished:
		return "This restore has already finished; nothing would be published."
	}
	text := count(p.Contents.TotalMessages-p.ResumedMessages, "message") + " to publish to " + count(len(p.Contents.Queues), "queue")
	if p.ResumedMessages > 0 {
		text += fmt.Sprintf(", after %d in earlier runs", p.ResumedMessages)
	}
	return text + "."
}

func count[N int | int64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// WriteText writes the report for a person; for a dry run or a refusal, that
// is the plan.
func (r *Report) WriteText(w io.Writer) error {
	if r.Plan != nil {
		return r.Plan.WriteText(w)
	}
	var out page
	out.linef("Restore report: %s", strings.ReplaceAll(string(r.Status), "_", " "))
	out.ends(r.Backup, &r.Target)
	out.linef("Mode:     %s (verify: %s)", r.PublishMode, r.Verify)
	out.window(r.Window)
	out.linef("Time:     %s to %s", r.StartedAt.Format(time.RFC3339), r.FinishedAt.Format(time.RFC3339))
	if r.Definitions != nil {
		out.include(r.Definitions)
	}
	if len(r.Queues) > 0 {
		out.table("Queues", queueRows(r.Queues))
	}
	out.list("Left out or altered", "~", queueNotes(r.Queues))
	out.list("Stream offsets", "-", offsetLines(r.Queues))
	out.list("Checkpoint", "-", r.Checkpoint.lines())
	out.list("Warnings", "!", r.Warnings)
	out.list("Not checked", "?", r.Unchecked)
	if r.Error != "" {
		out.list("Error", "x", []string{r.Error})
	}
	out.linef("\n%d of %s restored, %d in this run.", r.RestoredMessages, count(r.ExpectedMessages, "message"), r.PublishedMessages)
	return out.writeTo(w)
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
			strings.Join(ways, ", "), arrow(q.Source, q.Target),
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
