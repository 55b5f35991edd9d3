package restore

import (
	"context"
	"errors"
	"fmt"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// maxNamesInWarning keeps a warning about thousands of queues readable.
const maxNamesInWarning = 20

// restore is a plan, with all that is needed to execute it.
type restore struct {
	job      config.Job
	settings config.Restore
	options  Options
	store    storage.Store
	observer event.Observer

	backup    *archive.Backup
	window    archive.Window
	prepared  *topology.Prepared
	transfers []*transfer
	// readable means that the selected segments are in storage, and can be decrypted.
	readable bool
	// lacksDefinitions has been refused, as the definitions to restore are unreadable.
	lacksDefinitions bool

	// unmark lets the backup be deleted again. It is nil in a dry run.
	unmark func()

	// These are nil for a job with no target.
	target  *target
	journal *journal

	plan Plan
}

// NewPlan works out what [Run] would do, and writes nothing anywhere. Reasons
// to refuse the restore are in the plan; an error means that there is no plan.
// A job with no target gets the checks that need none.
func NewPlan(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*Plan, error) {
	r := newRestore(job, store, observer, options)
	if err := errors.Join(r.makePlan(ctx, readOnly), r.close(ctx)); err != nil {
		return nil, err
	}
	return &r.plan, nil
}

func newRestore(job config.Job, store storage.Store, observer event.Observer, options Options) *restore {
	return &restore{
		job: job, settings: job.Restore, options: options, store: store, observer: observer,
		window: archive.Window{Field: job.Restore.TimeField, Start: job.Restore.TimeWindowStart, End: job.Restore.TimeWindowEnd},
		plan:   Plan{Backup: Origin{ID: job.BackupID}, PublishMode: job.Restore.PublishMode, Window: windowOf(job.Restore)},
	}
}

// makePlan is the one way to a plan, for a dry run and a real one alike.
func (r *restore) makePlan(ctx context.Context, access journalAccess) (err error) {
	if err := r.openBackup(ctx); err != nil {
		return err
	}
	if access == readWrite {
		if r.unmark, err = r.backup.MarkInUse(ctx, r.observer.Log()); err != nil {
			return err
		}
	}
	if err := r.readContents(ctx); err != nil {
		return err
	}
	r.checkSettings()
	if r.job.Target == nil {
		r.plan.Changes = r.prepared.Changes
		r.skip("everything about the target, as none is given")
		return nil
	}
	if r.lacksDefinitions {
		r.skip("everything about the target, without the definitions that would set it up")
		return nil
	}
	if r.target, err = newTarget(*r.job.Target); err != nil {
		return err
	}
	r.plan.Target = &Cluster{Address: r.job.Target.Address()}
	cluster, err := identifyCluster(ctx, r.target.endpoint.Management)
	if err != nil {
		return r.refuseTarget(ctx, err)
	}
	r.target.fitUserLimits(ctx)
	// The checkpoint is read under the claim, since another machine may be adding to it until then.
	if err := r.claimQueues(ctx, access); err != nil {
		return r.refuseTarget(ctx, err)
	}
	if r.journal, err = r.openJournal(ctx, r.backup.Checksum, cluster, access); err != nil {
		return err
	}
	return r.refuseTarget(ctx, r.checkTarget(ctx))
}

// refuseTarget makes a failure to check the target one of the plan's problems.
func (r *restore) refuseTarget(ctx context.Context, err error) error {
	if err != nil && ctx.Err() == nil {
		r.refuse("target", err.Error(), "")
	}
	return context.Cause(ctx)
}

func (r *restore) openBackup(ctx context.Context) error {
	backups, err := archive.New(r.store, r.job.Encryption)
	if err != nil {
		return err
	}
	r.backup, err = backups.Open(ctx, archive.Ref{ID: r.job.BackupID, Labels: r.job.Labels, Checksum: r.job.ManifestChecksum})
	if err != nil {
		return err
	}
	if r.backup.Caveat != "" {
		r.warn("%s", r.backup.Caveat)
	}
	manifest := r.backup.Manifest
	r.plan.Backup = Origin{
		ID: r.backup.ID, ManifestChecksum: r.backup.Checksum, Status: manifest.Status, CreatedAt: manifest.CreatedAt,
		Source: Cluster{Name: manifest.SourceCluster, Version: manifest.RabbitMQVersion},
	}
	return nil
}

// checkSettings warns of settings that a restore overrides.
func (r *restore) checkSettings() {
	if err := archive.CheckSpool(r.settings.SpoolDir); err != nil {
		r.refuse("restore.spool_dir", err.Error(), "")
	}
	if !r.settings.PublisherConfirms {
		r.warn("publisher_confirms: false is overridden, since progress is recorded only past confirmed messages")
	}
	if r.backup.Manifest.Status == archive.Running {
		r.warn("the backup is still running: this restores it up to its last stored segment, and cannot be resumed once it has grown")
	}
	if next := r.backup.Manifest.ContinuedAs; next != "" {
		r.warn("this cycle of a continuous backup has ended: newer messages are in %q, or in a later cycle", next)
	}
	if r.settings.PublishMode == config.PublishReplay && r.settings.Verify == config.VerifyContent {
		r.warn("verify: content has no effect with publish_mode: replay, where the target decides which queues get what")
	}
	offsets := r.job.OffsetStorage
	switch {
	case offsets != nil && offsets.Backend == config.CheckpointMemory:
		r.warn("offset_storage.backend: memory is overridden, since a restore always keeps its checkpoint")
	case offsets != nil && offsets.DBPath != "" && r.settings.CheckpointState != "":
		r.warn("offset_storage.db_path has no effect, since restore.checkpoint_state is set")
	}
}

func (r *restore) close(ctx context.Context) error {
	if r.unmark != nil {
		defer r.unmark()
	}
	if r.target != nil {
		// The claims end last, so that the next run finds the checkpoint as this one left it.
		defer r.target.close(ctx)
	}
	if r.journal == nil {
		return nil
	}
	return r.journal.close(ctx)
}

func (r *restore) refuse(setting, cause, remedy string) {
	r.plan.Problems = append(r.plan.Problems, Problem{Setting: setting, Cause: cause, Remedy: remedy})
}

func (r *restore) warn(format string, args ...any) {
	r.plan.Warnings = append(r.plan.Warnings, fmt.Sprintf(format, args...))
}

// warnOf gives one warning for all the queues that it applies to.
func (r *restore) warnOf(queues []QueueName, warning string) {
	if len(queues) > 0 {
		r.warn("%s: %s", warning, enumerate(queues))
	}
}

// skip records a check that cannot be made.
func (r *restore) skip(check string) { r.plan.Unchecked = append(r.plan.Unchecked, check) }

// adopt takes over the findings about definitions.
func (r *restore) adopt(problems []topology.Problem, warnings []string) {
	for _, problem := range problems {
		r.refuse(problem.Path, problem.Cause, problem.Remedy)
	}
	r.plan.Warnings = append(r.plan.Warnings, warnings...)
}

func enumerate(queues []QueueName) string { return config.FirstFew(queues, maxNamesInWarning) }
