// Package plan decides what a restore will do, and whether it may. It does no
// I/O: package inspect reads the facts, and package restore executes the result.
package plan

import (
	"fmt"
	"math"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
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
		PublishMode: settings.PublishMode, Window: WindowOf(settings.Restore), Work: work,
	}
	found := new(findings)
	plan.Contents = contentsCheck{found, manifest, settings.Restore, &facts.Storage}.run(work)
	checkSettings(found, manifest, settings, facts.Storage.SpoolErr)
	switch {
	case facts.Target == nil:
		plan.Changes = facts.Storage.Prepared.Changes
		found.skip("everything about the target, as the job names no target")
	case work.LacksDefinitions:
		found.skip("everything about the target, as the backup's definitions cannot be read")
	default:
		planTarget(found, &plan, settings, facts.Target, progress)
	}
	return found.addTo(plan)
}

// planTarget adds the part of the plan that depends on the live broker.
func planTarget(found *findings, plan *Plan, settings Settings, target *Target, progress Progress) {
	work, limits := plan.Work, target.UserLimits
	plan.Target, work.Definitions = new(target.Cluster), target.Definitions.Writes
	work.Connections, work.ChannelsToSpare = limits.Budget(), limits.Known && limits.Channels == nil
	destinations := destinationCheck{found, target, work}
	if !destinations.run() {
		return
	}
	resume := resumeCheck{found, settings, target, work}
	plan.ResumedMessages = resume.run(progress)
	if plan.AlreadyFinished = resume.checkFinished(); plan.AlreadyFinished {
		return
	}
	plan.Changes = target.Definitions.Changes
	found.addDiff(target.Definitions.Diff)
	if err := target.RollbackErr; err != nil {
		found.refuse("restore.rollback_path", "the snapshot of the target's definitions cannot be saved: "+err.Error(),
			"to save it elsewhere, set rollback_path to a writable local directory")
	}
	destinations.checkURLVhost()
	destinations.listUnchecked(settings.PublishMode)
	checkClaims(found, target.Claims, work.Queues, work.Queues, settings.PlanOnly)
	depthCheck{found, settings, work}.run()
	pending := Filter(work.Queues, (*Queue).Pending)
	streamCheck{found, settings.Restore, target, work.Vhosts}.run(pending)
	limitCheck{found, settings}.run(pending)
	rightsCheck{found, settings.Restore, target, work.Mapping}.run(Filter(pending, func(q *Queue) bool { return !q.Start.ViaStreamProtocol }))
}

// Recheck checks queues that could be claimed or counted only after some of the
// definitions were written. claims is of the vhosts that were claimed then.
// The result has the findings, and a copy of each counted queue with only its new notes.
func Recheck(planned *Work, settings Settings, user string, claims map[string]Claim, counted []*Tally) Plan {
	found, work := new(findings), *planned
	work.Queues = nil
	for _, t := range counted {
		q := *t.Queue
		q.Before, q.Notes = t.Found, nil
		checkUsable(found, &q, user)
		work.Queues = append(work.Queues, &q)
	}
	checkClaims(found, claims, planned.Queues, work.Queues, settings.PlanOnly)
	depthCheck{found, settings, &work}.run()
	return found.addTo(Plan{Work: &work})
}

// checkSettings warns of settings that a restore overrides.
func checkSettings(found *findings, backup *manifest.Manifest, settings Settings, spoolErr error) {
	if spoolErr != nil {
		found.refuse("restore.spool_dir", spoolErr.Error(), "")
	}
	if !settings.PublisherConfirms {
		found.warn("publisher_confirms: false is overridden, since progress is recorded only past confirmed messages")
	}
	if backup.Status == manifest.Running {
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

// findings collects what the checks of a plan find.
type findings struct {
	problems            []Problem
	warnings, unchecked []string
}

func (f *findings) addTo(plan Plan) Plan {
	plan.Problems, plan.Warnings, plan.Unchecked = f.problems, f.warnings, f.unchecked
	return plan
}

func (f *findings) refuse(setting, cause, remedy string) {
	f.problems = append(f.problems, Problem{Setting: setting, Cause: cause, Remedy: remedy})
}

func (f *findings) warn(format string, args ...any) {
	f.warnings = append(f.warnings, fmt.Sprintf(format, args...))
}

// warnOf gives one warning for all the queues that it applies to.
func (f *findings) warnOf(queues []QueueName, warning string) {
	if len(queues) > 0 {
		f.warn("%s: %s", warning, Enumerate(queues))
	}
}

// skip records a check that cannot be made.
func (f *findings) skip(check string) { f.unchecked = append(f.unchecked, check) }

// addDiff takes over the findings about definitions.
func (f *findings) addDiff(diff topology.Diff) {
	for _, problem := range diff.Problems {
		f.refuse(problem.Path, problem.Cause, problem.Remedy)
	}
	f.warnings = append(f.warnings, diff.Warnings...)
}

// Enumerate names the first few queues in a sentence.
func Enumerate(queues []QueueName) string { return config.FirstFew(queues, MaxNames) }
