// Package plan decides what a restore will do, and whether it may. It does no
// I/O: package inspect reads the facts, and package restore executes the result.
package plan

import (
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// MaxNames keeps a sentence about thousands of queues readable.
const MaxNames = 20

// Settings are what the user and the front end ask of a restore.
type Settings struct {
	config.Restore

	OffsetStorage *config.OffsetStorage
	// Restart ignores the progress of earlier runs, and Adopt takes a finished job as done.
	Restart, Adopt bool
	// RestartWith names, for remedies, the front end's way to start a job again.
	RestartWith string
	// PlanOnly means that nothing waited for other restores, as nothing will be executed.
	PlanOnly bool
}

// Build returns the plan for a restore. It changes none of its arguments, and
// gives the same plan for the same arguments.
func Build(manifest *manifest.Manifest, settings Settings, facts Facts, progress Progress) Plan {
	work := &Work{Mapping: facts.Storage.Prepared.Mapping, Connections: math.MaxInt}
	plan := Plan{
		Backup:      OriginOf(manifest, facts.Storage.ID, facts.Storage.Checksum),
		PublishMode: settings.PublishMode, Window: WindowOf(settings.Restore), Filter: settings.Messages,
		Work: work, LastGoodCopies: facts.Storage.LastGoodCopies,
	}
	if journal := facts.Storage.Journal; journal != nil {
		work.Pin = &journal.Pin
		plan.Window.End = instant(journal.Pin.End)
	}
	found := &plan.Findings
	contents := contentsCheck{found, manifest, settings.Restore, &facts.Storage}
	plan.Contents = contents.run(work)
	plan.Caveats = contents.caveats(work.Queues)
	checkSettings(found, manifest, settings, facts.Storage.SpoolErr)
	switch {
	case facts.Target == nil:
		plan.Changes = facts.Storage.Prepared.Changes
		found.skip("everything about the target, as the job names no target")
	case work.LacksDefinitions:
		found.skip("everything about the target, as the backup's definitions cannot be read")
	default:
		planTarget(&plan, targetCheck{found, settings, facts.Target, work}, progress)
	}
	return plan
}

// targetCheck is what every check of the target reads. Each check is a type of its own with these fields.
type targetCheck struct {
	*Findings

	settings Settings
	target   *Target
	work     *Work
}

// planTarget adds the part of the plan that depends on the live broker.
func planTarget(plan *Plan, c targetCheck, progress Progress) {
	work, target := c.work, c.target
	plan.Target, plan.Login, work.Definitions = new(target.Cluster), target.User, target.Definitions.Writes
	work.Version, _ = broker.ParseVersion(target.Cluster.Version) // It is missing only if the target could not be inspected.
	_, limitsChannels := target.UserLimits.Values["max-channels"]
	work.Connections, work.ChannelsToSpare = target.UserLimits.Budget(), target.UserLimits.Known && !limitsChannels
	work.MayWiden = c.settings.MaxConcurrentQueues == 0 && target.UserLimits.Known && len(target.UserLimits.Values) == 0
	destinations, resume := destinationCheck(c), resumeCheck(c)
	if !destinations.run() {
		return
	}
	plan.ResumedMessages = resume.run(progress)
	if plan.AlreadyFinished = resume.checkFinished(); plan.AlreadyFinished {
		return
	}
	plan.Changes = target.Definitions.Changes
	c.addDiff(target.Definitions.Diff)
	if err := target.RollbackErr; err != nil {
		c.refuse("restore.rollback_path", "the snapshot of the target's definitions cannot be saved: "+err.Error(),
			"to save it elsewhere, set rollback_path to a writable local directory")
	}
	destinations.checkURLVhost()
	destinations.listUnchecked()
	checkClaims(c.Findings, target.Claims, work.Queues, work.Queues, c.settings.PlanOnly)
	depthCheck(c).run()
	pending := Filter(work.Queues, (*Queue).Pending)
	streamCheck(c).run(pending)
	amqp10Check(c).run(pending)
	plan.MayFindMore = doubtCheck(c).run(pending)
	limitCheck(c).run(pending)
	rightsCheck(c).run(Filter(pending, func(q *Queue) bool { return !q.Start.ViaStreamProtocol }))
}

// Recheck checks queues that could be claimed or counted only after some of the
// definitions were written. claims is of the vhosts that were claimed then.
// It also returns a copy of each counted queue, with only its new notes.
func Recheck(planned *Work, settings Settings, user string, claims map[string]Claim, counted []*Tally) (found Findings, _ []*Queue) {
	work := *planned
	work.Queues = nil
	for _, t := range counted {
		q := *t.Queue
		q.Before, q.Notes = t.Found, nil
		checkUsable(&found, &q, user)
		work.Queues = append(work.Queues, &q)
	}
	checkClaims(&found, claims, planned.Queues, work.Queues, settings.PlanOnly)
	depthCheck{Findings: &found, settings: settings, work: &work}.run()
	return found, work.Queues
}

// checkSettings warns of settings that a restore overrides.
func checkSettings(found *Findings, backup *manifest.Manifest, settings Settings, spoolErr error) {
	if spoolErr != nil {
		found.refuse("restore.spool_dir", spoolErr.Error(), "")
	}
	if !settings.PublisherConfirms {
		found.warn("publisher_confirms: false is overridden, since progress is recorded only past confirmed messages")
	}
	if backup.Status == manifest.Running && !settings.ReadsJournal() {
		found.warn("the backup is still running. It is restored up to its last stored segment, and the restore cannot be resumed once the backup has grown")
	}
	if next := backup.ContinuedAs; next != "" {
		found.warn("this cycle of a continuous backup has ended: newer messages are in %q, or in a later cycle", next)
	}
	if settings.PublishMode == config.PublishReplay && settings.Verify == config.VerifyContent {
		found.warn("verify: content has no effect with publish_mode: replay, where the target decides which queues get what")
	}
	switch offsets := settings.OffsetStorage; {
	case offsets != nil && offsets.Backend == config.CheckpointMemory:
		found.warn("offset_storage.backend: memory is overridden, since a restore always keeps its checkpoint")
	case offsets != nil && offsets.DBPath != "" && settings.CheckpointState != "":
		found.warn("offset_storage.db_path has no effect, since restore.checkpoint_state is set")
	}
}

func (f *Findings) refuse(setting, cause, remedy string) {
	f.Problems = append(f.Problems, Problem{Setting: setting, Cause: cause, Remedy: remedy})
}

func (f *Findings) warn(format string, args ...any) {
	f.Warnings = append(f.Warnings, fmt.Sprintf(format, args...))
}

// warnOf gives one warning for all the queues that it applies to.
func (f *Findings) warnOf(queues []QueueName, warning string) {
	if len(queues) > 0 {
		f.warn("%s: %s", warning, Enumerate(queues))
	}
}

// skip records a check that cannot be made.
func (f *Findings) skip(check string) { f.Unchecked = append(f.Unchecked, check) }

// addDiff takes over the findings about definitions.
func (f *Findings) addDiff(diff topology.Diff) {
	for _, problem := range diff.Problems {
		f.refuse(problem.Path, problem.Cause, problem.Remedy)
	}
	f.Warnings = append(f.Warnings, diff.Warnings...)
}

// Enumerate names the first few queues in a sentence.
func Enumerate(queues []QueueName) string { return config.FirstFew(queues, MaxNames) }
