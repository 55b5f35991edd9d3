package plan

import (
	"cmp"
	"fmt"
	"io"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// WriteText writes the plan as a diff for a person to approve.
func (p *Plan) WriteText(w io.Writer) error { return p.Page(terminal.Full).Print(w) }

// Page lays out [Plan.WriteText].
func (p *Plan) Page(detail terminal.Detail) *terminal.Page {
	var page terminal.Page
	page.Linef("Restore plan")
	AddHeading(&page, p.Backup, p.Target, string(p.PublishMode), p.Window, p.Filter, p.Contents.Excluded)
	if surplus := p.Contents.describeSurplus(); surplus != "" {
		page.Linef("Surplus:  %s", surplus)
	}
	if at := p.Contents.DefinitionsSavedAt; at != 0 {
		page.Linef("Definitions as saved at %s", instant(at))
	}
	if len(p.Changes) > 0 {
		page.Include((&topology.Diff{Changes: p.Changes}).Page(detail))
	}
	if len(p.Contents.Queues) > 0 {
		page.Title("Messages")
		listed := Filter(p.Contents.Queues, func(t Transfer) bool { return detail == terminal.Full || !t.wasEmpty() })
		page.Table(transferRows(listed))
		AddEmptyQueues(&page, len(p.Contents.Queues)-len(listed))
	}
	page.MarkedList("Warnings", "!", p.Warnings)
	page.MarkedList("Not checked", "?", p.Unchecked)
	problems := make([]string, len(p.Problems))
	for i, problem := range p.Problems {
		problems[i] = problem.String()
	}
	page.MarkedList("Problems", "x", problems)
	page.Text("\n" + p.summary())
	return &page
}

// AddEmptyQueues ends a table of queues with the number that it leaves out.
func AddEmptyQueues(page *terminal.Page, count int) {
	if count > 0 {
		page.Linef("  %s", terminal.Count(count, "empty queue"))
	}
}

func transferRows(transfers []Transfer) [][]string {
	rows := make([][]string, len(transfers))
	for i, t := range transfers {
		text := Arrow(t.Source, t.Target)
		if t.NewType != "" {
			text += fmt.Sprintf(" (as a %s queue)", t.NewType)
		}
		if t.Shortfall != "" {
			text += " (falls short)"
		}
		if t.OutsideWindow > 0 {
			text += fmt.Sprintf(" (%d more are outside the time window)", t.OutsideWindow)
		}
		if t.Unmatched > 0 {
			text += fmt.Sprintf(" (%s more do not match the filter)", terminal.Number(t.Unmatched))
		}
		if t.Journal != nil {
			text += " (" + t.Journal.Remark() + ")"
		}
		if t.UnseenMessages == nil {
			text += " (unseen by the backup: unknown)"
		} else if *t.UnseenMessages > 0 {
			text += fmt.Sprintf(" (unseen by the backup: %d)", *t.UnseenMessages)
		}
		rows[i] = []string{"", "+ " + terminal.Number(t.Messages), string(t.Type), text}
	}
	return rows
}

func (p *Plan) summary() string {
	switch {
	case len(p.Problems) > 0:
		return "The restore would be refused: " + terminal.Count(len(p.Problems), "problem") + "."
	case p.AlreadyFinished:
		return "This restore has already finished; nothing would be published."
	}
	text := terminal.Count(p.Contents.TotalMessages-p.ResumedMessages, "message") + " to publish to " + terminal.Count(len(p.Contents.Queues), "queue")
	if p.MayFindMore {
		text = "At most " + text
	}
	if p.ResumedMessages > 0 {
		text += ", after " + terminal.Number(p.ResumedMessages) + " in earlier runs"
	}
	return text + "."
}

// AddHeading adds the lines that a plan and a report begin with. target and window may be nil.
func AddHeading(page *terminal.Page, backup Origin, target *Cluster, mode string, window *Window, filter config.MessageFilter, excluded Excluded) {
	page.Linef("Backup:   %q", backup.ID)
	if backup.ManifestChecksum != "" {
		page.Linef("          %s, taken %s", backup.Status, time.UnixMilli(backup.CreatedAt).UTC().Format(time.RFC3339))
		page.Linef("Checksum: %s", backup.ManifestChecksum)
		page.Linef("Source:   %s", backup.Source)
	}
	if target != nil {
		page.Linef("Target:   %s", target)
	}
	page.Linef("Mode:     %s", mode)
	if window != nil {
		page.Linef("Window:   %s", window)
	}
	if !filter.IsZero() {
		page.Linef("Filter:   %s", filter)
	}
	if len(excluded) > 0 {
		page.Linef("Excluded: %s", excluded)
	}
}

// String describes the window on one line.
func (w *Window) String() string {
	if w.AsOf {
		return "what the queues held at " + cmp.Or(w.End, "as_of")
	}
	return fmt.Sprintf("%s from %s to %s", w.Field, cmp.Or(w.Start, "the first message"), cmp.Or(w.End, "the last message"))
}

// String describes the cluster on one line.
func (c Cluster) String() string {
	if c.Name == "" {
		return c.Address
	}
	text := fmt.Sprintf("%q, RabbitMQ %s", c.Name, terminal.Escape(c.Version))
	if c.Address != "" {
		text += ", at " + c.Address
	}
	return text
}

// Arrow names a queue, and its new name if it gets one.
func Arrow(source, target QueueName) string {
	if source == target {
		return source.String()
	}
	return source.String() + " -> " + target.String()
}
