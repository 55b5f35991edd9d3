package plan

import (
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// partialCheck finds what the restore needs and the backup did not capture.
type partialCheck contentsCheck

func (c partialCheck) run(queues []*Queue) {
	c.checkUnrecorded(queues)
	c.checkUnreadVhosts(c.manifest.UnreadVhosts)
	c.checkLacks(c.manifest.Lacks)
	c.warnOfUnseen(queues)
}

// checkUnrecorded keeps a queue that the backup never read from being taken for an
// empty queue: definitions cover more than the queues that a backup selects.
func (c partialCheck) checkUnrecorded(queues []*Queue) {
	var unread []QueueName
	for _, key := range slices.SortedFunc(slices.Values(c.storage.Prepared.Unrecorded), definitions.Key.Compare) {
		queue := QueueName{Vhost: key.Vhost, Name: key.Name}
		sameName := func(q *Queue) bool { return q.Source.Name == queue.Name }
		if !c.settings.AllowPartial && config.SpellsOut(c.settings.Queues.Include, queue.Name) && !slices.ContainsFunc(queues, sameName) {
			c.refuse("restore.allow_partial", fmt.Sprintf("the backup did not select queue %s, and has only its definition", queue),
				"use a backup that has its messages, or set allow_partial: true")
		} else {
			unread = append(unread, queue)
		}
	}
	c.warnOf(unread, "these queues get no messages, as the backup did not select them")
}

// checkUnreadVhosts keeps a restore of everything from succeeding without the vhosts that the backup did not read.
func (c partialCheck) checkUnreadVhosts(unread []manifest.UnreadVhost) {
	for _, vhost := range unread {
		cause := fmt.Sprintf("the backup did not capture vhost %q", vhost.Name) + c.goodCopiesIn(vhost.Name)
		switch {
		case !c.selectsVhost(vhost.Name):
		case c.settings.AllowPartial:
			c.warn("%s", withRecordedReason(cause, vhost.Reason))
		default:
			c.refuse("restore.allow_partial", cause,
				withRecordedReason("set allow_partial: true to restore what the backup has, or name the other vhosts in restore.queues.vhosts", vhost.Reason))
		}
	}
}

func (c partialCheck) selectsVhost(name string) bool {
	admits := func(vhosts []string) bool { return len(vhosts) == 0 || slices.Contains(vhosts, name) }
	return admits(c.settings.Queues.Vhosts) && admits(c.settings.DefinitionsSelection.Vhosts)
}

// checkCaptured adds the queue to short if the backup lacks some of its messages.
func (c partialCheck) checkCaptured(q *Queue, short *manifest.ShortGroups) {
	if q.Recorded.Status == manifest.Captured {
		return
	}
	// Nothing that left the broker is missing, and whoever restores a killed drain needs just that.
	if drain := q.Recorded.Drain; drain != nil {
		c.warn("the drain of queue %s has not ended. The backup has the %d messages that were taken, of %d. The rest stayed in the source queue, "+
			"which may also still have the last %d that the backup has", q.Source, q.Recorded.MessageCount, drain.Depth, min(drain.Unsettled(), q.Recorded.MessageCount))
		q.note("the backup has only the messages that were drained so far")
		return
	}
	short.Add(q.Source.Vhost, q.Source.Name, q.Recorded.Why())
	if c.settings.AllowPartial {
		q.note("the backup did not capture the whole queue")
	}
}

func (c partialCheck) checkShort(short manifest.ShortGroups) {
	for _, g := range short {
		cause := fmt.Sprintf("the backup did not capture queue %s whole", g.Subject()) + c.goodCopyOf(QueueName{Vhost: g.Vhost, Name: g.Names[0]})
		leaveOut := "the queue out with restore.queues.exclude"
		if len(g.Names) > 1 {
			cause = fmt.Sprintf("the backup did not capture queues %s whole", g.Subject()) + c.goodCopiesIn(g.Vhost)
			leaveOut = "them out with restore.queues.exclude_in_vhost"
		}
		if c.settings.AllowPartial {
			c.warn("%s", withRecordedReason(cause, g.Why.Text))
		} else {
			c.refuse("restore.allow_partial", cause, withRecordedReason("set allow_partial: true to restore what the backup has, or leave "+leaveOut, g.Why.Text))
		}
	}
}

// goodCopyOf continues a sentence about a queue that the backup falls short of.
func (c partialCheck) goodCopyOf(queue QueueName) string {
	for _, good := range c.storage.LastGoodCopies {
		if good.Vhost == queue.Vhost && good.Name == queue.Name {
			return "; " + terminal.Escape(good.Remark())
		}
	}
	return ""
}

// goodCopiesIn continues a sentence about an unread vhost, or several of its queues.
func (c partialCheck) goodCopiesIn(vhost string) string {
	copies := slices.DeleteFunc(slices.Clone(c.storage.LastGoodCopies), func(good manifest.LastGoodCopy) bool { return good.Vhost != vhost })
	if len(copies) == 0 {
		return ""
	}
	return " (" + terminal.Escape(strings.Join(config.Capped(copies.Lines(), MaxNames), "; ")) + ")"
}

// withRecordedReason puts a backup's reason last and unquoted, since it may end in a command to paste.
func withRecordedReason(text, recorded string) string {
	return text + ". The backup recorded this about its source: " + terminal.Escape(recorded)
}

// checkLacks asks for allow_partial where the restore depends on what the backup lacks.
func (c partialCheck) checkLacks(lacks []reason.Reason) {
	const withoutDefinitions = ", or restore_definitions: false"
	var uncertain []reason.Reason
	for _, lack := range lacks {
		switch {
		case lack.Code == reason.BindingUncertain && c.storage.HasDefinitions:
			uncertain = append(uncertain, lack)
		case lack.Code == reason.BindingUncertain, lack.Code == reason.DefinitionsMissing:
			c.checkLack(lack, c.settings.RestoreDefinitions, withoutDefinitions)
		default: // An unknown code, from a later release, could concern anything.
			c.checkLack(lack, true, "")
		}
	}
	// A lack names its binding only in prose, so the definitions say which are selected.
	selected := c.storage.Prepared.Uncertain
	if len(uncertain) > 0 && len(selected) > 0 {
		uncertain = selected
	}
	for _, lack := range uncertain {
		c.checkLack(lack, len(selected) > 0, ", or leave the binding's destination out with restore.queues"+withoutDefinitions)
	}
}

func (c partialCheck) checkLack(lack reason.Reason, needed bool, otherRemedies string) {
	cause := fmt.Sprintf("the backup is partial (%q)", lack.Text)
	if needed && !c.settings.AllowPartial {
		c.refuse("restore.allow_partial", cause, "set allow_partial: true to restore what the backup has"+otherRemedies)
	} else {
		c.warn("%s", cause)
	}
}

// warnOfUnseen names the queues that had more messages than the backup could read.
func (c partialCheck) warnOfUnseen(queues []*Queue) {
	var lines []string
	for _, q := range queues {
		if remark := q.Recorded.UnseenRemark(); remark != "" {
			q.note("%s", remark)
			lines = append(lines, fmt.Sprintf("queue %s: %s", q.Source, remark))
		}
	}
	c.Warnings = append(c.Warnings, config.Capped(lines, MaxNames)...)
}
