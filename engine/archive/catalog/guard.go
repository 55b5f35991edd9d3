package catalog

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

// abandonedAfter is how long after its last write an unfinished backup counts as abandoned.
const abandonedAfter = 24 * time.Hour

// ErrProtected means that a rule of retention forbids a deletion.
var ErrProtected = errors.New("protected backup")

var errRunning = reason.Running.Because("it is a running continuous backup. Stop its job first. If the job was killed, start it again and then stop it")

// guard knows the backups that no policy and no list may delete.
type guard struct {
	now time.Time
	// newest has the newest complete backup of each series.
	newest map[string]Entry
	// accepted has each series' newest backup with only accepted shortfalls, unless a complete one is newer.
	accepted   map[string]Entry
	lastCopies map[string]reason.Reason
	// encryptedTo has the recipients of each series' newest finished backup.
	encryptedTo map[string][]string
}

// newGuard returns a guard that can judge chosen, which are among entries.
func newGuard(ctx context.Context, backups *archive.Archive, entries, chosen []Entry) (guard, error) {
	g := guard{
		now: time.Now(), newest: map[string]Entry{}, accepted: map[string]Entry{}, lastCopies: map[string]reason.Reason{}, encryptedTo: map[string][]string{},
	}
	for name, series := range finishedBySeries(entries) {
		g.encryptedTo[name] = series[0].EncryptedTo
		if i := slices.IndexFunc(series, func(e Entry) bool { return e.Status == manifest.Complete }); i >= 0 {
			g.newest[name] = series[i]
		}
		if i := slices.IndexFunc(series, func(e Entry) bool { return e.completeness() > lacksAnything }); i >= 0 && series[i].Accepted {
			g.accepted[name] = series[i]
		}
		if series[0].FormatVersion == 0 || !slices.ContainsFunc(chosen, func(e Entry) bool { return e.Series == name }) {
			continue
		}
		holders, err := lastCopies(ctx, backups, series)
		if err != nil {
			return guard{}, fmt.Errorf("look for the last whole copy of each queue: %w", err)
		}
		maps.Copy(g.lastCopies, holders)
	}
	return g, nil
}

// successor returns the backup that takes the place of a series' older ones: the newest whose job succeeded.
// It may lack accepted queues, because the guard keeps the last whole copies of those.
func (g guard) successor(series string) (Entry, bool) {
	if accepted, found := g.accepted[series]; found {
		return accepted, true
	}
	complete, found := g.newest[series]
	return complete, found
}

// protection says why the backup must stay, or is zero.
func (g guard) protection(entry Entry) reason.Reason {
	why := g.cause(entry)
	if why.Code != "" && entry.Finished() && !entry.Drained && !slices.Equal(entry.EncryptedTo, g.encryptedTo[entry.Series]) {
		why.Text += ". Unlike the newest of its series, this backup " + manifest.OtherRecipientsRemark(entry.EncryptedTo)
	}
	return why
}

func (g guard) cause(entry Entry) reason.Reason {
	abandoned := time.UnixMilli(entry.ModifiedAt).Add(abandonedAfter)
	switch {
	case g.newest[entry.Series].ID == entry.ID:
		return reason.NewestComplete.Because("it is the newest complete backup of its cluster, selection and labels. Take a newer backup first")
	case g.accepted[entry.Series].ID == entry.ID:
		return reason.NewestAccepted.Because("it is the newest backup of its cluster, selection and labels in which only queues named in allow_partial_queues fall short. Take a newer backup first")
	case entry.Status == manifest.Running:
		return errRunning
	case entry.Status == manifest.Unreadable && !entry.Damaged:
		return reason.Unreadable.Because("it cannot be read, so it may be running or the newest of its series: %s", entry.Problem)
	case entry.Status == manifest.Unfinished && !entry.Deleting && g.now.Before(abandoned):
		return reason.Unfinished.Because("it is unfinished, and its job may still be writing. It can be deleted after %s, a day after its last write",
			abandoned.UTC().Format(time.RFC3339))
	}
	return g.lastCopies[entry.ID]
}

// ProtectedError is the refusal to delete one backup. It is an ErrProtected.
type ProtectedError struct {
	ID     string
	Reason reason.Reason
}

func (e *ProtectedError) Error() string {
	return fmt.Sprintf("backup %q cannot be deleted: %s", e.ID, e.Reason.Text)
}

func (e *ProtectedError) Unwrap() []error { return []error{ErrProtected, e.Reason} }

// maxNamesInReason keeps a reason about thousands of queues readable.
const maxNamesInReason = 3

// copyGrade is how good a backup's copy of a queue or of the definitions is.
type copyGrade int

const (
	noCopy copyGrade = iota
	partCopy
	// unconfirmedCopy was read to its end, in a backup that could not be compared with the broker.
	unconfirmedCopy
	// wholeCopy is also the grade of what a backup shows to be gone from the broker.
	wholeCopy
)

// subject is a queue or, if zero, the definitions.
type subject struct{ vhost, queue string }

func (s subject) String() string {
	if s == (subject{}) {
		return "the definitions"
	}
	return fmt.Sprintf("queue %q in vhost %q", s.queue, s.vhost)
}

// coverage is the best that some backups hold of each subject.
type coverage struct {
	grades map[subject]copyGrade
	// listed means that the list of queues is confirmed, so a queue with no grade is gone, unless its vhost is unread.
	listed       bool
	unreadVhosts []string
}

func (c *coverage) grade(s subject) copyGrade {
	if grade, found := c.grades[s]; found {
		return grade
	}
	if c.listed && !slices.Contains(c.unreadVhosts, s.vhost) {
		return wholeCopy
	}
	return noCopy
}

// add makes c the better of itself and other, for each subject.
func (c *coverage) add(other coverage) {
	for s, grade := range other.grades {
		c.grades[s] = max(c.grade(s), grade)
	}
	for s, grade := range c.grades {
		c.grades[s] = max(grade, other.grade(s))
	}
	switch {
	case other.listed && c.listed:
		c.unreadVhosts = slices.DeleteFunc(c.unreadVhosts, func(vhost string) bool { return !slices.Contains(other.unreadVhosts, vhost) })
	case other.listed:
		c.listed, c.unreadVhosts = true, other.unreadVhosts
	}
}

// coverageOf grades what a manifest names. An object whose key is in lost is no part of a copy.
func coverageOf(m *manifest.Manifest, lost map[string]bool) coverage {
	// A code from a later release could concern anything.
	confirmed := !slices.ContainsFunc(m.Lacks, func(lack reason.Reason) bool {
		return lack.Code != reason.DefinitionsMissing && lack.Code != reason.BindingUncertain
	})
	c := coverage{grades: make(map[subject]copyGrade, len(m.Queues)+1), listed: confirmed}
	for _, vhost := range m.UnreadVhosts {
		c.unreadVhosts = append(c.unreadVhosts, vhost.Name)
	}
	for _, q := range m.Queues {
		s := subject{q.Vhost, q.Name}
		switch {
		case q.Status == manifest.Skipped: // The queue counts as gone, if the listing is confirmed.
		case q.Status == manifest.Unread, hasLostSegment(q, lost):
			c.grades[s] = noCopy
		case q.Status == manifest.Captured && confirmed:
			c.grades[s] = wholeCopy
		case q.Status == manifest.Captured:
			c.grades[s] = unconfirmedCopy
		case len(q.Segments) > 0:
			c.grades[s] = partCopy
		default:
			c.grades[s] = noCopy
		}
	}
	c.grades[subject{}] = gradeDefinitions(m, lost)
	return c
}

func hasLostSegment(q manifest.Queue, lost map[string]bool) bool {
	return slices.ContainsFunc(q.Segments, func(s manifest.Segment) bool { return lost[s.Key] })
}

func lostKeys(ctx context.Context, backup *archive.Backup) (map[string]bool, error) {
	damage, err := backup.LostObjects(ctx)
	return keysOf(damage), err
}

func keysOf(damage []manifest.Damage) map[string]bool {
	keys := make(map[string]bool, len(damage))
	for _, d := range damage {
		keys[d.Key] = true
	}
	return keys
}

func gradeDefinitions(m *manifest.Manifest, lost map[string]bool) copyGrade {
	switch {
	case m.Definitions != nil && lost[m.Definitions.Key]:
		return noCopy
	case len(m.Lacks) == 0:
		return wholeCopy // If there are none, the job did not ask for them.
	case m.Definitions == nil:
		return noCopy
	default:
		return partCopy
	}
}

// betterCopies names what m holds a better copy of than newer does.
func betterCopies(m *manifest.Manifest, lost map[string]bool, newer *coverage) []subject {
	var subjects []subject
	for _, q := range m.Queues {
		subjects = append(subjects, subject{q.Vhost, q.Name})
	}
	if m.Definitions != nil {
		subjects = append(subjects, subject{})
	}
	own := coverageOf(m, lost)
	return slices.DeleteFunc(subjects, func(s subject) bool { return own.grades[s] <= newer.grade(s) })
}

// lastCopies finds the backups that hold a better copy of something than every newer
// backup. It takes the finished backups of one series, newest first.
func lastCopies(ctx context.Context, backups *archive.Archive, series []Entry) (map[string]reason.Reason, error) {
	holders, newer := map[string]reason.Reason{}, coverage{grades: map[subject]copyGrade{}}
	if i := slices.IndexFunc(series, func(e Entry) bool { return e.completeness() > lacksAnything }); i >= 0 && !series[i].Accepted {
		series = series[:i] // This complete backup is kept, and nothing is deleted while it is damaged.
	}
	for earlier := (walk{backups, series}); ; {
		backup, err := earlier.next(ctx)
		if backup == nil {
			return holders, err
		}
		// Older copies will be deleted in favour of these, so their files must really be stored.
		var lost map[string]bool
		if len(betterCopies(backup.Manifest, nil, &newer)) > 0 {
			if lost, err = lostKeys(ctx, backup); err != nil {
				return nil, err
			}
		}
		isNewest := len(newer.grades) == 0
		if better := betterCopies(backup.Manifest, lost, &newer); len(better) > 0 && !isNewest {
			holders[backup.ID] = reason.LastCopy.Because("no newer backup has an equally complete copy of %s. First take a backup that has a whole copy",
				config.FirstFew(better, maxNamesInReason))
		}
		if backup.Manifest.Status == manifest.Complete && len(lost) == 0 {
			return holders, nil // No older backup can have a better copy.
		}
		newer.add(coverageOf(backup.Manifest, lost))
	}
}
