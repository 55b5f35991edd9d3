package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// Caveats are what whoever approves a restore must know besides its counts. Unlike a plan's
// warnings, they do not depend on the target, on other backups or on how far a journal has got.
type Caveats struct {
	// Missing is what the backup lacks of the selection, the worst first.
	Missing []string `json:"missing,omitempty"`
	// Altered are the definitions that are changed or left out on any target, with queue types and arguments first.
	Altered []topology.Change `json:"altered,omitempty"`
	Notes   []string          `json:"notes,omitempty"`
}

func (c contentsCheck) caveats(queues []*Queue) Caveats {
	prepared := c.storage.Prepared
	rank := func(change topology.Change) int {
		if _, asked := prepared.Queue(change.Object.Vhost, change.Object.Name); asked && change.Object.Kind == definitions.KindQueue {
			return 0
		}
		return 1
	}
	return Caveats{
		Missing: c.missing(queues),
		Altered: slices.SortedStableFunc(slices.Values(prepared.Changes), func(a, b topology.Change) int { return cmp.Compare(rank(a), rank(b)) }),
		Notes:   slices.Concat(ruleNotes(c.settings), c.userNotes(), c.queueNotes(queues), prepared.Warnings),
	}
}

func (c contentsCheck) missing(queues []*Queue) []string {
	var vhosts, short, lacks, unseen []string
	for _, vhost := range c.manifest.UnreadVhosts {
		if partialCheck(c).selectsVhost(vhost.Name) {
			vhosts = append(vhosts, fmt.Sprintf("vhost %q was NOT READ, so none of its messages is restored", vhost.Name))
		}
	}
	for _, q := range queues {
		if q.Shortfall != "" {
			short = append(short, q.Source.String()+" "+q.Shortfall)
		}
		if remark := q.Recorded.UnseenRemark(); remark != "" {
			unseen = append(unseen, q.Source.String()+": "+remark)
		}
	}
	for _, lack := range c.manifest.Lacks {
		lacks = append(lacks, firstSentence(lack.Text))
	}
	if text, fallsShort := c.unrecorded(); fallsShort {
		lacks = append(lacks, text)
	}
	return slices.Concat(vhosts, short, lacks, unseen)
}

// unrecorded names the queues of which the backup has only the definition, if there are any. A journal
// is meant for a few of a vhost's queues, so it falls short only of one that the restore asks for by name.
func (c contentsCheck) unrecorded() (text string, fallsShort bool) {
	keys := slices.SortedFunc(slices.Values(c.storage.Prepared.Unrecorded), definitions.Key.Compare)
	if len(keys) == 0 || c.onlyDefinitions() {
		return "", false
	}
	isNamed := func(key definitions.Key) bool { return config.SpellsOut(c.settings.Queues.Include, key.Name) }
	return "the backup did not select, and has only the definition of, " + topology.Enumerate(keys),
		c.storage.Journal == nil || slices.ContainsFunc(keys, isNamed)
}

// onlyDefinitions reports whether the definitions are restored from a backup that selected no queue.
func (c contentsCheck) onlyDefinitions() bool {
	return c.settings.RestoreDefinitions && c.storage.Journal == nil && len(c.manifest.Queues)+len(c.manifest.UnreadVhosts) == 0
}

// shortfallOf continues a sentence about a queue that the backup does not have whole. Otherwise it returns "".
func shortfallOf(recorded *manifest.Queue, journal *timeline.Account) string {
	var parts []string
	switch kept := terminal.Count(recorded.MessageCount, "message"); {
	case !recorded.Status.FallsShort():
	case recorded.Drain != nil:
		parts = append(parts, fmt.Sprintf("was drained only IN PART (%s of %s); the rest stayed in the source queue", kept, terminal.Number(recorded.Drain.Depth)))
	case recorded.Status == manifest.Truncated:
		parts = append(parts, fmt.Sprintf("was read only IN PART (%s): %s", kept, firstSentence(recorded.Reason)))
	default:
		parts = append(parts, "was NOT READ, so none of its messages is restored: "+firstSentence(recorded.Reason))
	}
	if recorded.Stream != nil && len(recorded.Stream.Gaps) > 0 {
		parts = append(parts, "lacks entries that retention removed before the backup read them")
	}
	if journal != nil {
		for _, shortfall := range journal.Shortfalls {
			parts = append(parts, shortfall.Text)
		}
	}
	return strings.Join(parts, "; and it ")
}

// firstSentence drops the remedy from a recorded reason, because it is for the next backup.
func firstSentence(reason string) string {
	cause, _, _ := strings.Cut(reason, ". ")
	return cause
}

// ruleNotes names the settings that let a restore do what it refuses by default.
func ruleNotes(settings config.Restore) (notes []string) {
	add := func(applies bool, note string) {
		if applies {
			notes = append(notes, note)
		}
	}
	add(settings.PublishMode == config.PublishReplay, "each message goes wherever the target routes it, so other queues may get copies")
	add(settings.OnNonemptyQueue == config.NonemptyAppend, "the messages go behind any that the target's queues hold, which may include the same ones")
	add(settings.OnConflict == config.ConflictOverwrite, "the target's policies and parameters are overwritten where they differ")
	add(settings.OnConflict == config.ConflictKeep, "the target's definitions stay as they are where they differ")
	add(settings.OverwriteUsers, "the target's passwords and permissions are overwritten where they differ")
	add(settings.RestoreLinks, "shovels and federation are restored, and connect to other brokers at once")
	add(settings.StreamEnabled != nil && !*settings.StreamEnabled, "streams are converted to AMQP 0-9-1, which loses consumers' offsets")
	return notes
}

// userNotes keeps the count of users from promising that each gets the backup's password.
func (c contentsCheck) userNotes() []string {
	if d := c.storage.Prepared.Summary; c.settings.OverwriteUsers || !c.settings.RestoreDefinitions || d.Users == 0 {
		return nil
	}
	return []string{"a user that the target has already keeps the target's password and tags"}
}

func (c contentsCheck) queueNotes(queues []*Queue) (notes []string) {
	if c.onlyDefinitions() {
		notes = append(notes, "the backup has only definitions, so NO MESSAGE is restored")
	}
	if text, fallsShort := c.unrecorded(); text != "" && !fallsShort {
		notes = append(notes, text)
	}
	if slices.ContainsFunc(queues, func(q *Queue) bool { return q.Journal != nil && q.Journal.Basis == timeline.FromStart }) {
		notes = append(notes, "a queue that begins at time_window_start lacks any older message that was still being retried or waited behind higher priorities")
	}
	if next := c.manifest.ContinuedAs; next != "" && c.storage.Journal == nil {
		notes = append(notes, fmt.Sprintf("newer messages are in backup %q, or in a later cycle", next))
	}
	return notes
}
