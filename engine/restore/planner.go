package restore

import (
	"cmp"
	"context"
	"path/filepath"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/history"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest/timeline"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/event"
	"terraform-provider-rabbitmqbackup/engine/restore/claim"
	"terraform-provider-rabbitmqbackup/engine/restore/inspect"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/progress"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// resources are opened to make the plan, and stay open so that the plan is still true when it is executed.
type resources struct {
	store  storage.Store
	backup *archive.Backup
	// unmarkInUse lets the backup be deleted again. It is nil in a dry run.
	unmarkInUse func()
	// history has composed backup, in a restore from the journal.
	history *history.History
	// These are nil for a job with no target.
	target     *inspect.Target
	claims     *claim.Set
	checkpoint *progress.Checkpoint
	counter    *inspect.Counter
}

// planner makes the plan, for a dry run and a real run alike.
type planner struct {
	resources

	job           config.Job
	settings      plan.Settings
	observer      event.Observer
	syncByDefault bool
	// pin is set once an earlier run is known to have chosen other messages from the journal.
	pin *timeline.Pin

	// plan names the backup even if makePlan fails.
	plan plan.Plan
}

func newPlanner(job config.Job, store storage.Store, observer event.Observer, options Options) *planner {
	return &planner{
		resources: resources{store: store}, job: job, observer: observer, syncByDefault: options.SyncByDefault,
		settings: plan.Settings{
			Restore: job.Restore, OffsetStorage: job.OffsetStorage, PlanOnly: job.Restore.DryRun || job.Restore.DefinitionsDryRun,
			Restart: options.Restart, Adopt: options.Adopt, RestartWith: cmp.Or(options.RestartWith, "--restart"),
		},
		plan: plan.Plan{Backup: plan.Origin{ID: job.BackupID}, Window: plan.WindowOf(job.Restore), Work: new(plan.Work)},
	}
}

func openBackup(ctx context.Context, job config.Job, store storage.Store) (*archive.Backup, error) {
	backups, err := archive.New(store, job.Encryption)
	if err != nil {
		return nil, err
	}
	return catalog.Open(ctx, backups, archive.Ref{ID: job.BackupID, Labels: job.Labels, Checksum: job.ManifestChecksum})
}

// open finds the backup, and keeps it from being deleted during a real run.
func (p *planner) open(ctx context.Context) (_ *plan.Journal, err error) {
	if p.settings.ReadsJournal() {
		return p.openHistory(ctx)
	}
	if p.backup, err = openBackup(ctx, p.job, p.store); err == nil && !p.settings.PlanOnly {
		p.unmarkInUse, err = p.backup.MarkInUse(ctx, p.observer.Log())
	}
	return nil, err
}

func (p *planner) makePlan(ctx context.Context) error {
	journal, err := p.open(ctx)
	if p.backup != nil {
		p.plan.Backup = plan.OriginOf(p.backup.Manifest, p.backup.ID, p.backup.Checksum)
	}
	if err != nil {
		return err
	}
	var facts plan.Facts
	if facts.Storage, err = inspect.Storage(ctx, p.backup, p.settings, p.job.Target != nil); err != nil {
		return err
	}
	facts.Storage.Journal = journal
	facts.Storage.LastGoodCopies = inspect.LastGoodCopies(ctx, p.store, p.backup.Manifest, facts.Storage.Prepared)
	var earlier plan.Progress
	if p.job.Target != nil {
		contents := plan.Build(p.backup.Manifest, p.settings, facts, earlier).Work
		facts.Target = &plan.Target{Cluster: plan.Cluster{Address: p.job.Target.Address()}}
		if !contents.LacksDefinitions {
			if earlier, err = p.inspectTarget(ctx, facts, contents.Queues); err != nil {
				return err
			}
		}
	}
	p.plan = plan.Build(p.backup.Manifest, p.settings, facts, earlier)
	if p.needsPin() {
		return p.planPinned(ctx)
	}
	return context.Cause(ctx)
}

// inspectTarget fills in facts.Target, where a failure of the broker is one of the facts.
// It claims the queues first: until then, another restore may be changing them and the checkpoint.
func (p *planner) inspectTarget(ctx context.Context, facts plan.Facts, queues []*plan.Queue) (earlier plan.Progress, _ error) {
	client, err := amqp091.NewClient(*p.job.Target)
	if err != nil {
		return earlier, err
	}
	p.target = &inspect.Target{Client: client, Pool: client.NewPool(), Log: p.observer.Log(), Streams: stream.NewClients(client, p.observer.Log())}
	cluster, err := progress.IdentifyCluster(ctx, client.Management)
	if err == nil {
		err = p.target.Identify(ctx, facts.Target, queues)
	}
	if err == nil {
		p.claims = claim.NewSet(client, p.target.Pool, queues, max(1, facts.Target.UserLimits.Budget()/2), p.observer.Log())
		claimQueues := p.claims.Take
		if p.settings.PlanOnly {
			claimQueues = p.claims.Look
		}
		facts.Target.Claims, err = claimQueues(ctx)
	}
	if facts.Target.Err = err; err != nil {
		return earlier, context.Cause(ctx)
	}
	key := p.backup.Checksum
	if p.history != nil {
		key = journalKey(p.backup.ID)
	}
	p.checkpoint, err = progress.Open(ctx, p.job, p.store, progress.Options{
		ManifestChecksum: key, Cluster: cluster, ReadOnly: p.settings.PlanOnly, SyncByDefault: p.syncByDefault, Log: p.observer.Log(),
	})
	if err != nil {
		return earlier, err
	}
	if earlier, err = p.checkpoint.Load(); err != nil {
		return earlier, err
	}
	job := inspect.Job{Backup: p.backup, Storage: facts.Storage, Settings: p.settings, Progress: earlier}
	if p.job.Storage.Backend == config.BackendFilesystem {
		job.LocalFolder = filepath.Join(p.job.Storage.Path, p.backup.ID)
	}
	p.counter, facts.Target.Err = p.target.Read(ctx, job, facts.Target, p.claims.AdmitBackups)
	return earlier, context.Cause(ctx)
}

// close ends the claims after the checkpoint, so that the next run finds the checkpoint as this run left it.
func (r *resources) close(ctx context.Context) (err error) {
	if r.checkpoint != nil {
		err = r.checkpoint.Close(ctx)
	}
	if r.claims != nil {
		r.claims.Close(ctx)
	}
	if r.target != nil {
		r.target.Pool.Close()
		r.target.Client.Close()
	}
	if r.unmarkInUse != nil {
		r.unmarkInUse()
	}
	if r.history != nil {
		r.history.Close()
	}
	return err
}
