package inspect

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/amqp091"
	"terraform-provider-rabbitmqbackup/engine/broker/stream"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
	"terraform-provider-rabbitmqbackup/engine/restore/plan"
	"terraform-provider-rabbitmqbackup/engine/restore/records"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

// Job is what a target is inspected for.
type Job struct {
	Backup   *archive.Backup
	Storage  plan.Storage
	Settings plan.Settings
	Progress plan.Progress
	// LocalFolder is the backup's, if it is on this machine's file system.
	LocalFolder string
}

// Target is a broker to inspect.
type Target struct {
	Endpoint *amqp091.Client
	Pool     *amqp091.Pool
	Log      *slog.Logger
	Leaders  *stream.Leaders
}

// StreamClient returns a client of one vhost's streams.
func (t Target) StreamClient(vhost string) *stream.Client {
	client := stream.NewClient(t.Endpoint, vhost, t.Log)
	client.Leaders = t.Leaders
	return client
}

// UserLimits reads the restoring user's limits, where the management API shows them.
func (t Target) UserLimits(ctx context.Context) plan.UserLimits {
	if t.Endpoint.Management == nil {
		return plan.UserLimits{}
	}
	values, err := t.Endpoint.Management.UserLimits(ctx, t.Endpoint.Username)
	limits := plan.UserLimits{Known: err == nil}
	if most, limited := values["max-connections"]; limited {
		limits.Connections = &most
	}
	if most, limited := values["max-channels"]; limited {
		limits.Channels = &most
	}
	return limits
}

// Read adds to the facts that are known already, and returns them with a
// counter for later counts. It calls counted as soon as every queue is counted.
// A failure is the facts' Fault.
func (t Target) Read(ctx context.Context, job Job, known plan.Target, counted func() error) (*plan.Target, *Counter) {
	r := &reading{target: t, job: job, facts: known}
	r.facts.Vhosts, r.facts.Queues = map[string]plan.Vhost{}, map[plan.QueueName]plan.QueueFacts{}
	r.facts.Fault = r.readAll(ctx, counted)
	return &r.facts, r.counter
}

// reading is one pass over a target.
type reading struct {
	target Target
	job    Job
	facts  plan.Target

	// openVhost is one that the user can connect to now, or nil if there is none.
	openVhost *string
	version   broker.Version
	counter   *Counter
}

// draft is the plan by the facts so far. It shows which questions are worth asking.
func (r *reading) draft() *plan.Work {
	facts := plan.Facts{Storage: r.job.Storage, Target: &r.facts}
	return plan.Build(r.job.Backup.Manifest, r.job.Settings, facts, r.job.Progress).Work
}

// learn changes the facts of one queue.
func (r *reading) learn(q *plan.Queue, change func(*plan.QueueFacts)) {
	facts := r.facts.Queues[q.Target]
	change(&facts)
	r.facts.Queues[q.Target] = facts
}

func (r *reading) readAll(ctx context.Context, counted func() error) error {
	if err := r.readDefinitions(ctx); err != nil {
		return err
	}
	if err := r.openVhosts(ctx, slices.Sorted(maps.Keys(r.draft().Vhosts))); err != nil {
		return err
	}
	work := r.draft()
	if work.Vhosts == nil {
		return nil // The login is refused.
	}
	r.counter = r.newCounter(work)
	if err := r.countQueues(ctx, work); err != nil {
		return err
	}
	if err := counted(); err != nil {
		return err
	}
	if err := r.readSequences(ctx, work); err != nil {
		return err
	}
	work = r.draft()
	if err := r.explainShortfalls(ctx, work); err != nil {
		return err
	}
	if err := r.tryStreams(ctx, work); err != nil {
		return err
	}
	return r.tryRights(ctx, r.draft())
}

func (r *reading) readDefinitions(ctx context.Context) error {
	compared, err := topology.NewPlan(ctx, r.target.Endpoint, r.job.Storage.Prepared, r.job.Settings.Restore)
	if err != nil {
		return err
	}
	r.facts.Definitions = plan.Definitions{
		Diff: compared.Diff, Before: compared.Before(), After: compared.After(), SeesPermissions: compared.SeesPermissions(), Writes: compared,
	}
	// A backup's volume may be mounted read-only.
	if dir := cmp.Or(r.job.Settings.RollbackPath, r.job.LocalFolder); dir != "" && compared.SavesRollback() {
		r.facts.RollbackFault = writable.Dir(dir)
	}
	return nil
}

func (r *reading) openVhosts(ctx context.Context, names []string) error {
	for _, name := range names {
		err := r.connect(ctx, name)
		if err != nil && !amqp091.IsClosedVhost(err) {
			return err
		}
		r.facts.Vhosts[name] = plan.Vhost{Closed: err, LoginRefused: errors.Is(err, amqp091.ErrCredentials)}
	}
	if r.openVhost == nil && len(names) > 0 {
		// Any vhost will do to learn what the broker takes.
		if err := r.connect(ctx, r.target.Endpoint.Vhost); !amqp091.IsClosedVhost(err) {
			return err
		}
	}
	return r.describeCluster(ctx)
}

// connect opens a vhost, and learns from it which broker this is.
func (r *reading) connect(ctx context.Context, vhost string) error {
	return r.target.Pool.Use(ctx, vhost, func(conn *amqp091.Conn) error {
		if r.openVhost == nil {
			r.openVhost, r.version = &vhost, conn.Version
			r.facts.Cluster.Name, r.facts.Cluster.Version = conn.Cluster, conn.Version.String()
		}
		return nil
	})
}

// describeCluster asks the management API which broker this is, if no vhost could tell.
func (r *reading) describeCluster(ctx context.Context) error {
	client := r.target.Endpoint.Management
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

func (r *reading) newCounter(work *plan.Work) *Counter {
	port := &streamPort{target: r.target, openVhost: r.openVhost}
	port.persistent = slices.ContainsFunc(work.Queues, func(q *plan.Queue) bool { return q.Recorded.Protocol == manifest.OverStream })
	return &Counter{
		target: r.target, port: port, vhosts: work.Vhosts, connections: work.Connections,
		source: records.NewSource(r.job.Backup, r.job.Settings.Restore), readable: r.job.Storage.Readable(),
	}
}

func (r *reading) countQueues(ctx context.Context, work *plan.Work) error {
	var tallies []*plan.Tally
	for _, q := range work.Queues {
		if q.Before.Presence == plan.Unseen && !work.Vhosts[q.Target.Vhost].OpensLater {
			tallies = append(tallies, &plan.Tally{Queue: q})
		}
	}
	err := r.counter.Count(ctx, tallies)
	if err == nil {
		err = r.counter.CountHeld(ctx, tallies, r.job.Settings.OnNonemptyQueue)
	}
	r.learnDepths(tallies)
	return err
}

func (r *reading) explainShortfalls(ctx context.Context, work *plan.Work) error {
	var tallies []*plan.Tally
	for _, q := range work.Queues {
		if q.Started && !q.Settled && !q.Refused {
			tallies = append(tallies, q.Tally())
		}
	}
	err := r.counter.ExplainShortfalls(ctx, tallies)
	r.learnDepths(tallies)
	return err
}

func (r *reading) learnDepths(tallies []*plan.Tally) {
	for _, t := range tallies {
		r.learn(t.Queue, func(facts *plan.QueueFacts) { facts.Depth = t.Found })
	}
}
