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
	b := &builder{manifest: manifest, settings: settings, storage: &facts.Storage, target: facts.Target}
	b.plan = Plan{
		Backup:      OriginOf(manifest, facts.Storage.ID, facts.Storage.Checksum),
		PublishMode: settings.PublishMode, Window: WindowOf(settings.Restore), Work: &b.work,
	}
	b.work = Work{Mapping: facts.Storage.Prepared.Mapping, Connections: math.MaxInt}
	b.planContents()
	b.checkSettings()
	switch {
	case facts.Target == nil:
		b.plan.Changes = facts.Storage.Prepared.Changes
		b.skip("everything about the target, as none is given")
	case b.work.LacksDefinitions:
		b.skip("everything about the target, without the definitions that would set it up")
	default:
		b.planTarget(progress)
	}
	return b.plan
}

// Recheck judges queues that could be claimed or counted only after some of the
// definitions were written. counted has their tallies, and claims is of the vhosts
// that were claimed then. The result has the findings, and the counted queues.
func Recheck(planned *Work, settings Settings, user string, claims map[string]Claim, counted []*Tally) Plan {
	b := &builder{settings: settings, target: &Target{User: user, Claims: claims}, work: *planned}
	b.plan.Work, b.work.Queues = &b.work, nil
	for _, t := range counted {
		q := *t.Queue
		q.Before, q.Notes = t.Found, nil
		b.checkUsable(&q)
		b.work.Queues = append(b.work.Queues, &q)
	}
	b.checkClaims(planned.Queues)
	b.checkDepths()
	return b.plan
}

// builder is a plan in the making.
type builder struct {
	manifest *manifest.Manifest
	settings Settings
	storage  *Storage
	target   *Target

	plan Plan
	work Work
}

// checkSettings warns of settings that a restore overrides.
func (b *builder) checkSettings() {
	if b.storage.SpoolFault != nil {
		b.refuse("restore.spool_dir", b.storage.SpoolFault.Error(), "")
	}
	if !b.settings.PublisherConfirms {
		b.warn("publisher_confirms: false is overridden, since progress is recorded only past confirmed messages")
	}
	if b.manifest.Status == manifest.Running {
		b.warn("the backup is still running: this restores it up to its last stored segment, and cannot be resumed once it has grown")
	}
	if next := b.manifest.ContinuedAs; next != "" {
		b.warn("this cycle of a continuous backup has ended: newer messages are in %q, or in a later cycle", next)
	}
	if b.settings.PublishMode == config.PublishReplay && b.settings.Verify == config.VerifyContent {
		b.warn("verify: content has no effect with publish_mode: replay, where the target decides which queues get what")
	}
	switch offsets := b.settings.OffsetStorage; {
	case offsets != nil && offsets.Backend == config.CheckpointMemory:
		b.warn("offset_storage.backend: memory is overridden, since a restore always keeps its checkpoint")
	case offsets != nil && offsets.DBPath != "" && b.settings.CheckpointState != "":
		b.warn("offset_storage.db_path has no effect, since restore.checkpoint_state is set")
	}
}

func (b *builder) refuse(setting, cause, remedy string) {
	b.plan.Problems = append(b.plan.Problems, Problem{Setting: setting, Cause: cause, Remedy: remedy})
}

func (b *builder) warn(format string, args ...any) {
	b.plan.Warnings = append(b.plan.Warnings, fmt.Sprintf(format, args...))
}

// warnOf gives one warning for all the queues that it applies to.
func (b *builder) warnOf(queues []QueueName, warning string) {
	if len(queues) > 0 {
		b.warn("%s: %s", warning, Enumerate(queues))
	}
}

// skip records a check that cannot be made.
func (b *builder) skip(check string) { b.plan.Unchecked = append(b.plan.Unchecked, check) }

// adopt takes over the findings about definitions.
func (b *builder) adopt(diff topology.Diff) {
	for _, problem := range diff.Problems {
		b.refuse(problem.Path, problem.Cause, problem.Remedy)
	}
	b.plan.Warnings = append(b.plan.Warnings, diff.Warnings...)
}

// Enumerate names the first few queues in a sentence.
func Enumerate(queues []QueueName) string { return config.FirstFew(queues, MaxNames) }
