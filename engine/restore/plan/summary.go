package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxSummaryLines bounds each list, so that the summary of any backup fits on a screen or two.
const maxSummaryLines = 10

// Summary is the plan in short, for a person to approve: the totals, what falls short, and the
// changes that matter. It leaves out the plan's findings. [Plan.WriteText] lists everything.
func (p *Plan) Summary(now time.Time) string {
	var page terminal.Page
	page.Linef("Backup:      %s", p.describeBackup(" ("+terminal.Duration(max(0, now.Sub(time.UnixMilli(p.Backup.CreatedAt))))+" ago)"))
	if p.Target != nil {
		page.Linef("Target:      %s", p.Target)
	}
	p.addContents(&page)
	page.MarkedList("On this target", "*", p.TargetChanges())
	return pageText(&page)
}

// ContentsSummary is the part of [Plan.Summary] that depends on neither the target nor the clock.
// It is the same on every call, unless [Plan.MayGrow].
func (p *Plan) ContentsSummary() string {
	var page terminal.Page
	page.Linef("Backup:      %s", p.describeBackup(""))
	p.addContents(&page)
	return pageText(&page)
}

// MayGrow reports whether the same restore may find more messages later.
func (p *Plan) MayGrow() bool {
	// A journal that does not yet reach the end of the window falls short.
	mayBeBehind := func(t Transfer) bool {
		return t.Shortfall != "" && t.Journal != nil && t.Journal.Basis != timeline.NoJournal
	}
	return p.Backup.Status == manifest.Running && (!p.readsJournal() || slices.ContainsFunc(p.Contents.Queues, mayBeBehind))
}

func (p *Plan) readsJournal() bool { return p.Window != nil && p.Window.Field == config.ArrivedAt }

func pageText(page *terminal.Page) string {
	var text strings.Builder
	_ = page.Print(&text) // A strings.Builder takes every write.
	return text.String()
}

func (p *Plan) describeBackup(age string) string {
	status := string(p.Backup.Status)
	switch {
	case p.readsJournal() && len(p.Caveats.Missing) > 0: // The status says only whether the job is running.
		return fmt.Sprintf("the journal of %q, PARTIAL for this time", p.Backup.ID)
	case p.readsJournal():
		return fmt.Sprintf("the journal of %q, complete for this time", p.Backup.ID)
	case p.Backup.Status != manifest.Complete:
		status = strings.ToUpper(status)
	}
	return fmt.Sprintf("%q, %s, taken %s%s", p.Backup.ID, status, time.UnixMilli(p.Backup.CreatedAt).UTC().Format(time.RFC3339), age)
}

func (p *Plan) addContents(page *terminal.Page) {
	page.Linef("Source:      %s", p.Backup.Source)
	if p.Window != nil {
		page.Linef("Window:      %s", p.Window)
	}
	if !p.Filter.IsZero() {
		page.Linef("Filter:      %s", p.Filter)
	}
	page.Linef("Messages:    %s", p.Contents.describeMessages())
	if surplus := p.Contents.describeSurplus(); surplus != "" {
		page.Linef("Surplus:     %s", surplus)
	}
	if len(p.Contents.Excluded) > 0 {
		page.Linef("Excluded:    %s", p.Contents.Excluded)
	}
	page.Linef("Definitions: %s", describeDefinitions(p.Contents.Definitions))
	if at := p.Contents.DefinitionsSavedAt; at != 0 {
		page.Linef("             as saved at %s", instant(at))
	}
	altered := topology.Diff{Changes: p.Caveats.Altered}
	list := func(title, mark string, lines []string) {
		page.MarkedList(title, mark, config.Capped(lines, maxSummaryLines))
	}
	page.MarkedList("Falls short", "!", p.shortfalls())
	list("Changed on the way", "~", altered.Grouped(topology.Changed))
	list("Left out", "-", altered.Grouped(topology.LeftOut))
	list("Take note", "*", p.Caveats.Notes)
	addLargestQueues(page, p.Contents.Queues)
}

// shortfalls ends a list that is cut off with the totals, so that no missing message goes uncounted.
func (p *Plan) shortfalls() []string {
	lines := config.Capped(p.Caveats.Missing, maxSummaryLines)
	if len(p.Caveats.Missing) <= maxSummaryLines {
		return lines
	}
	var short, holding, uncounted int
	var unseen int64
	for _, t := range p.Contents.Queues {
		if t.Shortfall != "" {
			short++
		}
		switch {
		case t.UnseenMessages == nil && t.Shortfall == "":
			uncounted++
		case t.UnseenMessages != nil && *t.UnseenMessages > 0:
			holding, unseen = holding+1, unseen+*t.UnseenMessages
		}
	}
	var totals []string
	if short > 0 {
		totals = append(totals, "all or part of "+terminal.Count(short, "queue"))
	}
	if unseen > 0 {
		totals = append(totals, terminal.Count(unseen, "unseen message")+" in "+terminal.Count(holding, "queue"))
	}
	if uncounted > 0 {
		totals = append(totals, "an unknown number of unseen messages in "+terminal.Count(uncounted, "queue"))
	}
	if len(totals) > 0 {
		lines[len(lines)-1] += ". In all, the backup lacks " + strings.Join(totals, "; ")
	}
	return lines
}

// wasEmpty is true only if the backup shows that the queue had no message.
func (t Transfer) wasEmpty() bool {
	return t.Messages+t.OutsideWindow+t.Unmatched == 0 && t.Journal == nil && !t.lacksMessages()
}

func (t Transfer) lacksMessages() bool {
	return t.Shortfall != "" || t.UnseenMessages == nil || *t.UnseenMessages > 0
}

func (c Contents) describeMessages() string {
	var filled, lacking, unselected, empty int
	var outside, unmatched int64
	for _, t := range c.Queues {
		outside, unmatched = outside+t.OutsideWindow, unmatched+t.Unmatched
		switch {
		case t.Messages > 0:
			filled++
		case t.lacksMessages():
			lacking++
		case t.wasEmpty():
			empty++
		default:
			unselected++
		}
	}
	parts := []string{terminal.Number(c.TotalMessages) + " to " + terminal.Count(filled, "queue")}
	add := func(n int64, format, noun string) {
		if n > 0 {
			parts = append(parts, fmt.Sprintf(format, terminal.Count(n, noun)))
		}
	}
	add(int64(lacking), "none to %s whose messages the backup LACKS", "queue")
	add(int64(unselected), "none chosen in %s", "queue")
	add(int64(empty), "%s", "empty queue")
	add(outside, "%s outside the window", "message")
	add(unmatched, "%s left out by the filter", "message")
	return strings.Join(parts, "; ")
}

func describeDefinitions(d *topology.Summary) string {
	if d == nil {
		return "not restored"
	}
	var parts []string
	add := func(n int, kind string) {
		if n > 0 {
			parts = append(parts, kind+" "+terminal.Number(n))
		}
	}
	add(d.Vhosts, "vhosts")
	add(d.Queues, "queues")
	add(d.Exchanges, "exchanges")
	add(d.Bindings, "bindings")
	add(d.Policies, "policies")
	add(d.Parameters, "parameters")
	add(d.Users, "users")
	add(d.Permissions, "permissions")
	return cmp.Or(strings.Join(parts, ", "), "none")
}

func addLargestQueues(page *terminal.Page, all []Transfer) {
	filled := Filter(all, func(t Transfer) bool { return t.Messages > 0 })
	if len(filled) == 0 {
		return
	}
	slices.SortStableFunc(filled, func(a, b Transfer) int { return cmp.Compare(b.Messages, a.Messages) })
	shown := min(len(filled), maxSummaryLines)
	var rows [][]string
	for _, t := range filled[:shown] {
		text := Arrow(t.Source, t.Target)
		if t.Shortfall != "" {
			text += " (falls short)"
		}
		if t.Journal != nil {
			text += ": " + t.Journal.Remark()
		}
		rows = append(rows, []string{"", terminal.Number(t.Messages), string(cmp.Or(t.NewType, t.Type)), text})
	}
	if rest := filled[shown:]; len(rest) > 0 {
		var messages int64
		for _, t := range rest {
			messages += t.Messages
		}
		rows = append(rows, []string{"", terminal.Number(messages), "", "in " + terminal.Count(len(rest), "more queue")})
	}
	page.Title("Messages by queue")
	page.Table(rows, 1)
}

// TargetChanges says what becomes of the definitions on this target, beyond [Caveats.Altered].
// The first line has the counts, and the riskiest changes come next.
func (p *Plan) TargetChanges() []string {
	changes := p.ownChanges()
	if len(changes) == 0 {
		return nil
	}
	diff := topology.Diff{Changes: changes}
	lines := []string{fmt.Sprintf("%s to create, %s already there", terminal.Count(len(diff.With(topology.Create)), "definition"), terminal.Number(len(diff.With(topology.Exists))))}
	return append(lines, labelChanges(changes, topology.Conflict, topology.Overwrite, topology.LeftOut, topology.Changed, topology.Keep)...)
}

// OnlyCreates reports whether this target simply gets every definition that [Plan.ContentsSummary] counts.
func (p *Plan) OnlyCreates() bool {
	return !slices.ContainsFunc(p.ownChanges(), func(c topology.Change) bool { return c.Action != topology.Create })
}

// Adaptations are the part of [Plan.TargetChanges] that the target's release, or the rights of
// the login, make necessary. Permissions and bindings are omitted, because what becomes of
// them changes as soon as another restore or an application creates something. For the same
// reason, the login is the only kept definition that is listed: it is there before any restore.
func (p *Plan) Adaptations() []string {
	volatile := []definitions.Kind{definitions.KindPermission, definitions.KindTopicPermission, definitions.KindBinding}
	changes := Filter(p.ownChanges(), func(c topology.Change) bool {
		if c.Action == topology.Keep {
			return c.Object.Kind == definitions.KindUser && c.Object.Name == p.Login
		}
		return !slices.Contains(volatile, c.Object.Kind)
	})
	return labelChanges(changes, topology.LeftOut, topology.Changed, topology.Keep)
}

// ownChanges returns the changes that another target might not need.
func (p *Plan) ownChanges() []topology.Change {
	anywhere := map[topology.Change]bool{}
	for _, change := range p.Caveats.Altered {
		anywhere[change] = true
	}
	return Filter(p.Changes, func(c topology.Change) bool { return !anywhere[c] })
}

// labelChanges lists the changes that have the actions, in the order of the actions.
func labelChanges(changes []topology.Change, actions ...topology.Action) (lines []string) {
	diff := topology.Diff{Changes: changes}
	for _, action := range actions {
		for _, line := range config.Capped(diff.Grouped(action), maxSummaryLines) {
			lines = append(lines, action.Words()+": "+line)
		}
	}
	return lines
}
