package provider

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hashicorp/terraform-plugin-framework/diag"

	"terraform-provider-rabbitmqbackup/engine"
	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup"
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
	// backupScope names the arguments that decide which queues are read.
	backupScope = []string{"queues", "force_queues", "max_held_bytes", "requeue_strategy", "stream_enabled", "spool_dir"}
	// backupIdentity names the others that decide whether a stored backup is this job's.
	backupIdentity = []string{
		"backup_id", "labels", "triggers", "include_definitions", "stop_at_current_depth", "stream_consumers", "allow_partial",
	}
)

// backupSettings are the arguments that the resource and the action share.
type backupSettings struct {
	config.Backup

	Queues       config.Selection  `json:"queues"        job:"defines" doc:"The queues to back up. Defaults to all."`
	Labels       map[string]string `json:"labels"        job:"defines" doc:"Labels to record in the backup, to find it and to keep it by."`
	AllowPartial bool              `json:"allow_partial" doc:"Accept a backup that had to leave some queues unread. Otherwise it fails the apply, but is kept."`
}

// backupJob is one backup to plan or take.
type backupJob struct {
	backupSettings

	// id is nil if one is to be generated.
	id       *string
	triggers map[string]string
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
	var continuous error
	if !b.StopAtCurrentDepth {
		continuous = &config.FieldError{Path: "backup.stop_at_current_depth", Problem: "a continuous backup never ends, " +
			"so neither would the apply; run it with the executor, rabbitmq-backup"}
	}
	return errors.Join(continuous, checkArguments(b.job(config.Default(), config.Broker{})))
}

func (b backupJob) request(c *client) (engine.BackupRequest, error) {
	if c.settings.Source == (config.Broker{}) {
		return engine.BackupRequest{}, missingBroker(sourceSection)
	}
	job := b.job(c.settings.job(), c.settings.Source)
	checkpoints := c.settings.Checkpoints
	// A generated id is never used again, so nothing could resume from the copy.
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

// dryRun makes the checks that can be made yet, and lists what would be read.
func (b backupJob) dryRun(ctx context.Context, c *client, unknown binding.Unknown, diags *diag.Diagnostics) (adopts bool) {
	if diags.HasError() {
		return false
	}
	if awaited := slices.Concat(c.unknownSettings(sourceSection), unknown.Only(backupScope...)); len(awaited) > 0 {
		postpone(diags, "The backup is planned and checked", awaited)
		return false
	}
	request, err := b.request(c)
	if report(diags, backupRefused, err) {
		return false
	}
	if awaited := unknown.Only(backupIdentity...); len(awaited) > 0 {
		if b.id != nil || awaited.Touches("backup_id") {
			postpone(diags, "Whether the backup's id is free is checked", awaited)
		}
		request.Job.BackupID, request.SavedID = newBackupID(), nil
	}
	ctx, cancel := b.readTimeout.limit(ctx, "read")
	defer cancel()
	plan, err := call(ctx, c, remote.PlanBackup, request)
	if report(diags, backupRefused, blameID(err)) {
		return false
	}
	warnIgnored(diags, request.Job)
	if plan.Finished != nil {
		c.handovers.plan(plan.Finished.Checksum, toBeAdopted, diags)
		b.judge(plan.Finished, diags)
		return true
	}
	b.warnOfPlan(plan, request.Job.Source.Address(), diags)
	return false
}

// blameID makes an id that is taken a fault of that attribute.
func blameID(err error) error {
	if errors.Is(err, archive.ErrFinished) {
		return &config.FieldError{Path: "backup_id", Problem: err.Error()}
	}
	return err
}

func (b backupJob) warnOfPlan(plan *backup.Plan, address string, diags *diag.Diagnostics) {
	var read []string
	for _, q := range plan.Queues {
		if q.Status == manifest.Captured {
			read = append(read, describePlanned(q))
		}
	}
	if len(read) > 0 {
		diags.AddWarning("The backup will read these queues", fmt.Sprintf("From cluster %q at %s:\n%s", plan.SourceCluster, address, listed(read)))
	}
	warnOf(diags, "The backup will not read these queues", engine.NotRead(plan))
	if len(plan.Refused())+len(plan.UnreadVhosts) > 0 && !b.AllowPartial {
		diags.AddWarning("The backup will be partial", "It will be stored, but the apply will fail. "+
			"Remove the causes, leave those queues out, or set allow_partial = true.")
	}
	warnOf(diags, aboutBackup, plan.Warnings)
}

func describePlanned(q backup.PlannedQueue) string {
	text := fmt.Sprintf("%q in vhost %q (%s): ", q.Name, q.Vhost, q.QueueType)
	switch {
	case q.Messages == nil:
		return text + "not counted until it is read"
	case q.QueueType == config.Stream:
		return text + fmt.Sprintf("up to %d ready", *q.Messages)
	}
	text += fmt.Sprintf("%d ready", *q.Messages)
	switch {
	case q.Unacknowledged == nil:
		return text + "; consumers hold an unknown number, which no backup can read"
	case *q.Unacknowledged > 0:
		return text + fmt.Sprintf("; consumers hold %d, which no backup can read", *q.Unacknowledged)
	default:
		return text
	}
}

// take returns the finished backup, or nil if it failed or is not acceptable.
func (b backupJob) take(ctx context.Context, c *client, show func(line string), diags *diag.Diagnostics) *archive.Backup {
	request, err := b.request(c)
	if report(diags, backupFailed, err) {
		return nil
	}
	result, err := runJob(ctx, c, remote.Backup, request, b.stall, show)
	if report(diags, backupFailed, blameID(err)) {
		return nil
	}
	if b.judge(result, diags); diags.HasError() {
		return nil
	}
	c.handovers.claim(result.Checksum)
	return &archive.Backup{ID: *cmp.Or(b.id, &result.Manifest.BackupID), Manifest: result.Manifest, Checksum: result.Checksum}
}

// judge says what the user must know of a finished backup.
func (b backupJob) judge(result *backup.Result, diags *diag.Diagnostics) {
	m := result.Manifest
	warnOf(diags, "The backup affected its source", m.Effects())
	warnOf(diags, "Some messages could not be read", m.UnseenRemarks())
	short := m.Shortfalls()
	if m.Status == manifest.Partial && !b.AllowPartial {
		remedy := "set allow_partial = true. Otherwise remove the causes, and take another under a new backup_id"
		if b.id == nil {
			remedy = "set allow_partial = true and apply within a day. Otherwise remove the causes, and apply again"
		}
		diags.Append(locate(diag.NewErrorDiagnostic(backupPartial, fmt.Sprintf(
			"Backup %q is stored, but is not whole:\n%s\n\nTo accept it as it is, %s.", m.BackupID, listed(short), remedy)), "allow_partial"))
		return
	}
	if result.AlreadyFinished {
		diags.AddWarning("Backup adopted", fmt.Sprintf("This job already took backup %q, of cluster %q at %s, so no new one is taken. "+
			"For a new one, use another backup_id.", m.BackupID, m.SourceCluster, timestamp(m.CreatedAt)))
	}
	warnOf(diags, backupPartial, short)
	warnOf(diags, aboutBackup, m.Warnings)
}
