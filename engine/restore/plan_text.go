package restore

import (
	"fmt"
	"io"

	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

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
