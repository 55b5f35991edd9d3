package plan

import (
	"cmp"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/restore/internal/page"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// WriteText writes the plan as a diff for a person to approve.
func (p *Plan) WriteText(w io.Writer) error {
	var out page.Page
	out.Linef("Restore plan")
	out.Linef("%s", Heading(p.Backup, p.Target))
	out.Linef("Mode:     %s", p.PublishMode)
	if p.Window != nil {
		out.Linef("Window:   %s", p.Window)
	}
	if len(p.Changes) > 0 {
		out.Include(&topology.Diff{Changes: p.Changes})
	}
	if len(p.Contents.Queues) > 0 {
		out.Table("Messages", transferRows(p.Contents.Queues))
	}
	out.List("Warnings", "!", p.Warnings)
	out.List("Not checked", "?", p.Unchecked)
	problems := make([]string, len(p.Problems))
	for i, problem := range p.Problems {
		problems[i] = problem.String()
	}
	out.List("Problems", "x", problems)
	out.Linef("\n%s", p.verdict())
	return out.WriteText(w)
}

func transferRows(transfers []Transfer) [][]string {
	rows := make([][]string, len(transfers))
	for i, t := range transfers {
		text := Arrow(t.Source, t.Target)
		if t.OutsideWindow > 0 {
			text += fmt.Sprintf(" (%d more are outside the time window)", t.OutsideWindow)
		}
		if t.UnseenMessages == nil {
			text += " (unseen by the backup: unknown)"
		} else if *t.UnseenMessages > 0 {
			text += fmt.Sprintf(" (unseen by the backup: %d)", *t.UnseenMessages)
		}
		rows[i] = []string{fmt.Sprintf("+ %d", t.Messages), string(t.Type), text}
	}
	return rows
}

func (p *Plan) verdict() string {
	switch {
	case len(p.Problems) > 0:
		return "The restore would be refused: " + page.Count(len(p.Problems), "problem") + "."
	case p.AlreadyFinished:
		return "This restore has already finished; nothing would be published."
	}
	text := page.Count(p.Contents.TotalMessages-p.ResumedMessages, "message") + " to publish to " + page.Count(len(p.Contents.Queues), "queue")
	if p.ResumedMessages > 0 {
		text += fmt.Sprintf(", after %d in earlier runs", p.ResumedMessages)
	}
	return text + "."
}

// Heading describes a restore's two ends, in several lines. target may be nil.
func Heading(backup Origin, target *Cluster) string {
	text := fmt.Sprintf("Backup:   %q", backup.ID)
	if backup.ManifestChecksum != "" {
		text += fmt.Sprintf("\n          %s, taken %s\nChecksum: %s\nSource:   %s",
			backup.Status, time.UnixMilli(backup.CreatedAt).UTC().Format(time.RFC3339), backup.ManifestChecksum, backup.Source)
	}
	if target != nil {
		text += fmt.Sprintf("\nTarget:   %s", target)
	}
	return text
}

// String describes the window on one line.
func (w *Window) String() string {
	return fmt.Sprintf("%s from %s to %s", w.Field, cmp.Or(w.Start, "the first message"), cmp.Or(w.End, "the last message"))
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

// Arrow names a queue, and its new name if it gets one.
func Arrow(source, target QueueName) string {
	if source == target {
		return source.String()
	}
	return source.String() + " -> " + target.String()
}
