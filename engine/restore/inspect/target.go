package inspect

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/lanes"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/topology/brokerio"
)

// Job is what a target is inspected for.
type Job struct {
	Backup   *archive.Backup
	Storage  plan.Storage
	Settings plan.Settings
	Progress plan.Progress
	// LocalFolder is the backup's folder, if that is on this machine's file system.
	LocalFolder string
}

// Target is a broker to inspect.
type Target struct {
	Client  *amqp091.Client
	Pool    *amqp091.Pool
	Log     *slog.Logger
	Streams *stream.Clients
}

// StreamClient returns the client of one vhost's streams.
func (t Target) StreamClient(vhost string) *stream.Client { return t.Streams.Of(vhost) }

// Width returns how many connections a task on small queues uses, if it needs nearby on a local network.
func (t Target) Width(work *plan.Work, nearby int) int {
	least, most := work.Widths(nearby)
	return lanes.Width(t.Client.RoundTrip(), least, most)
}

// Identify learns the restoring user and that user's limits. It fails if the AMQP
// and management URLs lead to different clusters.
func (t Target) Identify(ctx context.Context, facts *plan.Target, queues []*plan.Queue) error {
	err := t.Client.LearnUsername(ctx)
	if err == nil {
		err = t.Client.CheckOneCluster(ctx, slices.Sorted(maps.Keys(plan.ByVhost(queues)))...)
	}
	if facts.User, facts.URLVhost = t.Client.Username, t.Client.Vhost; err == nil && t.Client.Management != nil {
		values, limitsErr := t.Client.Management.UserLimits(ctx, t.Client.Username)
		facts.UserLimits = plan.UserLimits{Known: limitsErr == nil, Values: values}
	}
	return err
}

// Read adds to facts, and returns a counter for later counts. It calls counted as
// soon as every queue is counted.
func (t Target) Read(ctx context.Context, job Job, facts *plan.Target, counted func(context.Context) error) (*Counter, error) {
	facts.Vhosts, facts.Queues = map[string]plan.Vhost{}, map[plan.QueueName]plan.QueueFacts{}
	r := &inspection{target: t, job: job, facts: facts}
	if err := r.readDefinitions(ctx); err != nil {
		return nil, err
	}
	if err := r.openVhosts(ctx, r.draft()); err != nil {
		return nil, err
	}
	work := r.draft()
	if work.Vhosts == nil {
		return nil, nil // The login is refused, and so is the plan.
	}
	r.counter = r.newCounter(work)
	if err := r.countQueues(ctx, work); err != nil {
		return nil, err
	}
	if err := counted(ctx); err != nil {
		return nil, err
	}
	streams := streamTrials{port: r.counter.port, facts: r.facts}
	if err := streams.readSequences(ctx, work); err != nil {
		return nil, err
	}
	work = r.draft()
	if err := r.explainShortfalls(ctx, work); err != nil {
		return nil, err
	}
	if err := streams.tryPublishing(ctx, work); err != nil {
		return nil, err
	}
	return r.counter, rightsTrials{
		pool: r.target.Pool, facts: r.facts, settings: r.job.Settings.Restore, version: r.version,
		source: r.counter.source, readable: r.counter.readable, work: r.draft(),
	}.run(ctx, r.openVhost)
}

// inspection is one pass over a target.
type inspection struct {
	target Target
	job    Job
	facts  *plan.Target

	// openVhost is a vhost that the user can connect to now, or nil if there is none.
	openVhost *string
	version   broker.Version
	counter   *Counter
}

// draft is the plan by the facts so far. It shows which questions are worth asking.
func (r *inspection) draft() *plan.Work {
	facts := plan.Facts{Storage: r.job.Storage, Target: r.facts}
	return plan.Build(r.job.Backup.Manifest, r.job.Settings, facts, r.job.Progress).Work
}

func (r *inspection) readDefinitions(ctx context.Context) error {
	compared, err := brokerio.NewPlan(ctx, r.target.Client, r.job.Storage.Prepared, r.job.Settings.Restore)
	if err != nil {
		return err
	}
	r.facts.Definitions = plan.Definitions{
		Diff: compared.Diff, Before: compared.Before(), After: compared.After(), SeesPermissions: compared.SeesPermissions(), Writes: compared,
	}
	// A backup's volume may be mounted read-only.
	if dir := cmp.Or(r.job.Settings.RollbackPath, r.job.LocalFolder); dir != "" && compared.SavesRollback() {
		r.facts.RollbackErr = writable.Dir(dir)
	}
	return nil
}

func (r *inspection) openVhosts(ctx context.Context, work *plan.Work) error {
	names := slices.Sorted(maps.Keys(work.Vhosts))
	errs := make([]error, len(names))
	group, groupCtx := errgroup.WithContext(ctx)
	group.SetLimit(r.target.Width(work, 1))
	for i, name := range names {
		open := func() error {
			if errs[i] = r.connect(groupCtx, name); amqp091.IsClosedVhost(errs[i]) {
				return nil
			}
			return errs[i]
		}
		// The first vhost that opens tells which broker this is. The others only need to open.
		if r.openVhost != nil {
			group.Go(open)
		} else if err := open(); err != nil {
			return err
		}
	}
	if err := group.Wait(); err != nil {
		return err
	}
	for i, name := range names {
		err := errs[i]
		r.facts.Vhosts[name] = plan.Vhost{Closed: err, LoginRefused: errors.Is(err, amqp091.ErrCredentials), Exchanges: map[string]plan.Exchange{}}
	}
	if r.openVhost == nil && len(names) > 0 {
		// Any vhost will do to learn what the broker takes.
		if err := r.connect(ctx, r.target.Client.Vhost); !amqp091.IsClosedVhost(err) {
			return err
		}
	}
	return r.describeCluster(ctx)
}

// connect opens a vhost, and learns from it which broker this is.
func (r *inspection) connect(ctx context.Context, vhost string) error {
	return r.target.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
		if r.openVhost == nil {
			r.openVhost, r.version = &vhost, conn.Version
			r.facts.Cluster.Name, r.facts.Cluster.Version = conn.Cluster, conn.Version.String()
		}
		return nil
	})
}

// describeCluster asks the management API which broker this is, if no vhost could tell.
func (r *inspection) describeCluster(ctx context.Context) error {
	client := r.target.Client.Management
	if client == nil || r.openVhost != nil {
		return nil
	}
	overview, err := client.Overview(ctx)
	if err != nil {
		return err
	}
	r.facts.Cluster.Name, r.facts.Cluster.Version = overview.ClusterName, overview.RabbitMQVersion
	r.version, err = broker.ParseVersion(overview.RabbitMQVersion)
	return err
}

func (r *inspection) newCounter(work *plan.Work) *Counter {
	port := &streamPort{target: r.target, openVhost: r.openVhost}
	port.required = slices.ContainsFunc(work.Queues, func(q *plan.Queue) bool { return q.Recorded.Protocol == manifest.OverStream })
	return &Counter{
		target: r.target, port: port, work: work, onNonempty: r.job.Settings.OnNonemptyQueue,
		source: records.NewSource(r.job.Backup, r.job.Settings.Restore), readable: r.job.Storage.Readable(),
	}
}

func (r *inspection) countQueues(ctx context.Context, work *plan.Work) error {
	var tallies []*plan.Tally
	for _, q := range work.Queues {
		if q.Before.Presence == plan.NotCounted && !work.Vhosts[q.Target.Vhost].OpensLater {
			tallies = append(tallies, &plan.Tally{Queue: q})
		}
	}
	return r.learnDepths(ctx, tallies, r.counter.CountBeforePublishing)
}

func (r *inspection) explainShortfalls(ctx context.Context, work *plan.Work) error {
	var tallies []*plan.Tally
	for _, q := range work.Queues {
		if q.Started && !q.VerifiedEarlier && !q.Refused {
			tallies = append(tallies, q.Tally())
		}
	}
	return r.learnDepths(ctx, tallies, r.counter.ExplainShortfalls)
}

func (r *inspection) learnDepths(ctx context.Context, tallies []*plan.Tally, count func(context.Context, []*plan.Tally) error) error {
	err := count(ctx, tallies)
	for _, t := range tallies {
		update(r.facts, t.Queue, func(facts *plan.QueueFacts) { facts.Depth = t.Found })
	}
	return err
}

// update changes the facts of one queue.
func update(target *plan.Target, q *plan.Queue, change func(*plan.QueueFacts)) {
	facts := target.Queues[q.Target]
	change(&facts)
	target.Queues[q.Target] = facts
}
