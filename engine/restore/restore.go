// Package restore claims a restore's queues, has it planned, executes that plan,
// and checks the result.
package restore

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/claim"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/route"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

var errNoTarget = &config.FieldError{Path: "target", Problem: "a restore needs a broker to restore into; set target.amqp_url"}

// restore is one run: what it has opened, its plan, and how far it has got.
type restore struct {
	job      config.Job
	settings plan.Settings
	options  Options
	store    storage.Store
	observer event.Observer

	backup  *archive.Backup
	records records.Source
	// unmark lets the backup be deleted again. It is nil in a dry run.
	unmark func()

	// These are nil for a job with no target.
	target  *inspect.Target
	claims  *claim.Set
	journal *journal
	counter *inspect.Counter

	// plan is not changed once makePlan has returned.
	plan      plan.Plan
	transfers []*transfer
	vhosts    map[string]*route.Vhost
	// warnings and unchecked are the plan's, and those that the run adds.
	warnings, unchecked []string
}

// NewPlan works out what [Run] would do, and writes nothing anywhere. Reasons
// to refuse the restore are in the plan; an error means that there is no plan.
// A job with no target gets the checks that need none.
func NewPlan(ctx context.Context, job config.Job, store storage.Store, observer event.Observer, options Options) (*plan.Plan, error) {
	r := newRestore(job, store, observer, options)
	r.settings.PlanOnly = true
	if err := errors.Join(r.makePlan(ctx), r.close(ctx)); err != nil {
		return nil, err
	}
	return r.plan.WithoutWork(), nil
}

func newRestore(job config.Job, store storage.Store, observer event.Observer, options Options) *restore {
	return &restore{
		job: job, options: options, store: store, observer: observer,
		settings: plan.Settings{
			Restore: job.Restore, OffsetStorage: job.OffsetStorage, PlanOnly: job.Restore.DryRun || job.Restore.DefinitionsDryRun,
			Restart: options.Restart, Adopt: options.Adopt, RestartWith: options.restartWith(),
		},
		plan: plan.Plan{Backup: plan.Origin{ID: job.BackupID}, Window: plan.WindowOf(job.Restore), Work: new(plan.Work)},
	}
}

// makePlan is the one way to a plan, for a dry run and a real one alike.
func (r *restore) makePlan(ctx context.Context) (err error) {
	if err := r.openBackup(ctx); err != nil {
		return err
	}
	if !r.settings.PlanOnly {
		if r.unmark, err = r.backup.MarkInUse(ctx, r.observer.Log()); err != nil {
			return err
		}
	}
	var facts plan.Facts
	if facts.Storage, err = inspect.Storage(ctx, r.backup, r.settings, r.job.Target != nil); err != nil {
		return err
	}
	if r.job.Target != nil {
		facts.Target = &plan.Target{Cluster: plan.Cluster{Address: r.job.Target.Address()}}
	}
	var progress plan.Progress
	contents := plan.Build(r.backup.Manifest, r.settings, plan.Facts{Storage: facts.Storage}, progress).Work
	if facts.Target != nil && !contents.LacksDefinitions {
		if facts.Target, progress, err = r.inspectTarget(ctx, facts, contents.Queues); err != nil {
			return err
		}
	}
	r.plan = plan.Build(r.backup.Manifest, r.settings, facts, progress)
	return context.Cause(ctx)
}

// inspectTarget claims the queues, and then reads the checkpoint and the broker:
// until the claim, another restore may be changing both. A fault of the broker
// is one of the facts.
func (r *restore) inspectTarget(ctx context.Context, facts plan.Facts, queues []*plan.Queue) (_ *plan.Target, progress plan.Progress, _ error) {
	endpoint, err := amqp091.NewClient(*r.job.Target)
	if err != nil {
		return nil, progress, err
	}
	r.target = &inspect.Target{Endpoint: endpoint, Pool: endpoint.NewPool(), Log: r.observer.Log(), Leaders: new(stream.Leaders)}
	known := *facts.Target
	cluster, err := identifyCluster(ctx, endpoint.Management)
	if err == nil {
		err = endpoint.LearnUsername(ctx)
	}
	if err == nil {
		err = endpoint.CheckOneCluster(ctx, targetVhosts(queues)...)
	}
	if known.User, known.URLVhost, known.Fault = endpoint.Username, endpoint.Vhost, err; err == nil {
		known.UserLimits = r.target.UserLimits(ctx)
		known.Claims, known.Fault = r.claim(ctx, queues, known.UserLimits)
	}
	if known.Fault != nil {
		return &known, progress, context.Cause(ctx)
	}
	if r.journal, err = r.openJournal(ctx, r.backup.Checksum, cluster, journalAccess(r.settings.PlanOnly)); err != nil {
		return nil, progress, err
	}
	if progress, err = r.journal.load(); err != nil {
		return nil, progress, err
	}
	job := inspect.Job{Backup: r.backup, Storage: facts.Storage, Settings: r.settings, Progress: progress}
	if r.job.Storage.Backend == config.BackendFilesystem {
		job.LocalFolder = filepath.Join(r.job.Storage.Path, r.backup.ID)
	}
	facts.Target, r.counter = r.target.Read(ctx, job, known, func() error { return r.claims.AdmitBackups(ctx) })
	return facts.Target, progress, context.Cause(ctx)
}

func targetVhosts(queues []*plan.Queue) (names []string) {
	for _, q := range queues {
		names = appendNew(names, q.Target.Vhost)
	}
	return names
}

// claim takes the queues that get messages. A dry run only looks.
func (r *restore) claim(ctx context.Context, queues []*plan.Queue, limits plan.UserLimits) (map[string]plan.Claim, error) {
	wanted := map[string][]string{}
	for _, q := range queues {
		if q.Messages > 0 {
			wanted[q.Target.Vhost] = append(wanted[q.Target.Vhost], q.Target.Name)
		}
	}
	r.claims = claim.NewSet(r.target.Endpoint, r.target.Pool, wanted, max(1, limits.Budget()/2), r.observer.Log())
	if r.settings.PlanOnly {
		return r.claims.Look(ctx)
	}
	return r.claims.Take(ctx)
}

func (r *restore) openBackup(ctx context.Context) error {
	backups, err := archive.New(r.store, r.job.Encryption)
	if err != nil {
		return err
	}
	r.backup, err = catalog.Open(ctx, backups, archive.Ref{ID: r.job.BackupID, Labels: r.job.Labels, Checksum: r.job.ManifestChecksum})
	if err != nil {
		return err
	}
	r.records, r.plan.Backup = records.NewSource(r.backup, r.job.Restore), plan.OriginOf(r.backup.Manifest, r.backup.ID, r.backup.Checksum)
	return nil
}

// close ends the claims after the checkpoint, so that the next run finds that as this one left it.
func (r *restore) close(ctx context.Context) (err error) {
	if r.journal != nil {
		err = r.journal.close(ctx)
	}
	if patience := stopPatience; r.claims != nil {
		if ctx.Err() != nil {
			patience = superviseInterval // An interrupted job has waited long enough for a silent broker.
		}
		r.claims.Close(patience)
	}
	if r.target != nil {
		r.target.Pool.Close()
		r.target.Endpoint.Close()
	}
	if r.unmark != nil {
		r.unmark()
	}
	return err
}

func (r *restore) warn(format string, args ...any) {
	r.warnings = appendNew(r.warnings, fmt.Sprintf(format, args...))
}
