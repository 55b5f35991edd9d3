package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/checkpoint"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/remote"
	"terraform-provider-rabbitmqbackup/provider/binding"
)

const (
	backupRefused = "Backup refused"
	backupFailed  = "Backup failed"
	backupPartial = "The backup is partial"
	backupKept    = "The stored backup was not deleted"
	aboutBackup   = "About this backup"

	// acceptPartialWithin keeps an old partial backup from being adopted in place of a new one.
	acceptPartialWithin = 24 * time.Hour
)

var (
	// backupScope names the arguments that decide which queues are read, and which must be.
	backupScope = []string{"queues", "force_queues", "amqp10_queues", "allow_partial_queues", "max_held_bytes", "requeue_strategy", "stream_enabled", "spool_dir", "require_quiet", "incremental"}
	// backupIdentity names the other arguments that decide whether this job took a stored backup.
	backupIdentity = []string{
		"backup_id", "labels", "triggers", "include_definitions", "stop_at_current_depth", "stream_consumers", "allow_partial",
	}
)

// backupSettings are the arguments that the resource and the action share.
type backupSettings struct {
	config.Backup

	Queues       config.Selection  `json:"queues"        job:"defines" doc:"The queues to back up. Defaults to all."`
	Labels       map[string]string `json:"labels"        job:"defines" doc:"Labels to record in the backup, for finding it and for keep rules."`
	AllowPartial bool              `json:"allow_partial" doc:"Accept a partial backup, whatever it lacks. Otherwise such a backup is stored, but the apply fails, unless allow_partial_queues names every queue that falls short."`
}

// backupJob is one backup to plan or take.
type backupJob struct {
	backupSettings

	// id is nil if the provider generates the id.
	id       *string
	triggers map[string]string
	// scheduled means that nobody reads the plan, so that only what needs action is a warning.
	scheduled bool
	// repeats means that only the id differs from the last backup of a series.
	repeats bool
	// readTimeout limits the dry run, and stall the time without progress.
	readTimeout, stall duration
}

func (b backupJob) job(job config.Job, source config.Broker) config.Job {
	job.Mode, job.Backup, job.Labels, job.Triggers = config.ModeBackup, b.Backup, b.Labels, b.triggers
	job.Source = &config.Source{Broker: source, Queues: b.Queues}
	job.BackupID = *cmp.Or(b.id, new(newBackupID()))
	return job
}

// newBackupID sorts by time, and differs between jobs that start together.
func newBackupID() string {
	const randomLength = 6
	return "backup-" + time.Now().UTC().Format("20060102T150405Z") + "-" + strings.ToLower(rand.Text()[:randomLength])
}

func (b backupJob) check() error {
	if b.Journal.IsSet() {
		return &config.FieldError{Path: "backup.journal", Problem: "is set, but a journal is kept by a continuous backup, which never ends. " +
			"Remove journal here, and run that job with the executor, rabbitmq-backup"}
	}
	var continuous error
	if !b.StopAtCurrentDepth {
		continuous = &config.FieldError{Path: "backup.stop_at_current_depth", Problem: "is false, but a continuous backup never ends, " +
			"so the apply would never finish. Run continuous backups with the executor, rabbitmq-backup"}
	}
	return errors.Join(continuous, b.checkDrain(), checkArguments(b.job(config.Default(), config.Broker{})))
}

func (b backupJob) request(c *client) (engine.BackupRequest, error) {
	if c.settings.Source == (config.Broker{}) {
		return engine.BackupRequest{}, missingBroker(sourceSection)
	}
	job := b.job(c.settings.job(), c.settings.Source)
	checkpoints := c.settings.Checkpoints
	// A generated id is never used again, so nothing could resume from a checkpoint in storage.
	if b.id != nil && checkpoints.Backend == config.CheckpointSQLite && checkpoints.S3Key == "" {
		checkpoints.S3Key = checkpoint.DefaultRemoteKey
		job.OffsetStorage = &checkpoints
	}
	request := engine.BackupRequest{Job: job, Adopt: true}
	// A failed apply leaves no state. Only the saved id lets the next apply accept a partial backup.
	if b.id == nil {
		request.SavedID = &engine.SavedID{SaveIfPartial: !b.AllowPartial, Reuse: b.AllowPartial, MaxAge: acceptPartialWithin}
	}
	return request, nil
}

// dryRun makes the checks whose values are known, and lists what would be read.
func (b backupJob) dryRun(ctx context.Context, c *client, unknown binding.Unknown, diags *diag.Diagnostics) (adopts bool) {
	if diags.HasError() || reportError(diags, backupRefused, b.checkDrainIsKnown(unknown)) {
		return false
	}
	if notKnown := slices.Concat(c.unknownSettings(sourceSection), unknown.Only(backupScope...)); len(notKnown) > 0 {
		warnPostponed(diags, "The backup will be planned and checked", notKnown)
		b.warnOfUncountedDrain(diags)
		return false
	}
	request, err := b.request(c)
	if reportError(diags, backupRefused, err) {
		return false
	}
	if notKnown := unknown.Only(backupIdentity...); len(notKnown) > 0 {
		if b.id != nil || notKnown.Touches("backup_id") {
			warnPostponed(diags, "Whether the backup_id is free will be checked", notKnown)
		}
		request.Job.BackupID, request.SavedID = newBackupID(), nil
	}
	ctx, cancel := b.readTimeout.limit(ctx, "read")
	defer cancel()
	plan, err := call(ctx, c, remote.PlanBackup, request)
	if reportError(diags, backupRefused, pointAtBackupID(err)) {
		return false
	}
	warnIgnored(diags, request.Job)
	if plan.Finished != nil {
		c.jobOwners.plan(plan.Finished.Checksum, toBeAdopted, diags)
		b.reportResult(plan.Finished, diags)
		return true
	}
	b.reportPlan(plan, request.Job.Source.Address(), diags)
	return false
}

// pointAtBackupID points the error for an id that is taken at the backup_id attribute.
func pointAtBackupID(err error) error {
	if errors.Is(err, archive.ErrFinished) {
		return &config.FieldError{Path: "backup_id", Problem: err.Error()}
	}
	return err
}

// takenBackup is a finished backup, with what only its job's result says.
type takenBackup struct {
	*archive.Backup
	recordedCopies
}

// take returns the finished backup, or nil if it failed or is not acceptable.
func (b backupJob) take(ctx context.Context, c *client, show func(line string), diags *diag.Diagnostics) *takenBackup {
	request, err := b.request(c)
	if reportError(diags, backupFailed, err) {
		return nil
	}
	result, err := runJob(ctx, c, remote.Backup, request, b.stall, show)
	if reportError(diags, backupFailed, pointAtBackupID(err)) {
		return nil
	}
	if b.reportResult(result, diags); diags.HasError() {
		return nil
	}
	c.jobOwners.claim(result.Checksum)
	return &takenBackup{
		Backup:         &archive.Backup{ID: *cmp.Or(b.id, &result.Manifest.BackupID), Manifest: result.Manifest, Checksum: result.Checksum},
		recordedCopies: recordedCopies{LastGoodCopies: each(result.LastGoodCopies, newLastGoodCopy)},
	}
}
