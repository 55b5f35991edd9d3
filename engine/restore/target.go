package restore

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"sync"

	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/definitions"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
	"terraform-provider-rabbitmqbackup/engine/restore/claim"
	"terraform-provider-rabbitmqbackup/engine/restore/topology"
)

var errNoTarget = &config.FieldError{Path: "target", Problem: "a restore needs a broker to restore into; set target.amqp_url"}

// target is the live broker, as far as a plan has learned it.
type target struct {
	endpoint *broker.Endpoint
	pool     *broker.Pool
	topology *topology.Plan
	// vhosts are those that get queues.
	vhosts map[string]*vhost
	// door is a vhost that the restoring user can open now, if there is one.
	door    *vhost
	version broker.Version
	// connections is how many may be used side by side for one task.
	connections int
	// channelsToSpare means that the user is known to have no limit on channels.
	channelsToSpare bool
	claims          *claim.Set
	// rivals is what else was at work in each vhost when it was last claimed.
	rivals map[string]claim.Finding
	dryRun bool
	// alarmed means that an alarm has blocked a trial.
	alarmed bool

	streamPort      sync.Once
	streamPortFault error
	// largestEntry is a size that the stream port is known to take.
	largestEntry int64
}

func newTarget(settings config.Broker) (*target, error) {
	endpoint, err := broker.NewEndpoint(settings)
	if err != nil {
		return nil, err
	}
	return &target{endpoint: endpoint, pool: endpoint.NewPool(), vhosts: map[string]*vhost{}, connections: math.MaxInt}, nil
}

func (t *target) close(ctx context.Context) {
	if patience := stopPatience; t.claims != nil {
		if ctx.Err() != nil {
			patience = superviseInterval // An interrupted job has waited long enough for a silent broker.
		}
		t.claims.Close(patience)
	}
	t.pool.Close()
	t.endpoint.Close()
}

// checkTarget makes the part of the plan that depends on the live broker.
func (r *restore) checkTarget(ctx context.Context) (err error) {
	if err := r.target.endpoint.LearnUsername(ctx); err != nil {
		return err
	}
	if r.target.topology, err = topology.NewPlan(ctx, r.target.endpoint, r.prepared, r.settings); err != nil {
		return err
	}
	if err := r.openVhosts(ctx); err != nil {
		return err
	}
	if err := r.describeCluster(ctx); err != nil {
		return err
	}
	if err := r.survey(ctx, r.transfers); err != nil {
		return err
	}
	if err := r.target.claims.AdmitBackups(ctx); err != nil {
		return err
	}
	if err := r.recall(ctx); err != nil {
		return err
	}
	if r.checkFinished() {
		return nil
	}
	r.plan.Changes = r.target.topology.Changes
	r.adopt(r.target.topology.Problems, r.target.topology.Warnings)
	r.checkRollbackDir()
	r.checkURLVhost()
	r.listUnchecked()
	r.checkClaims(r.transfers)
	return r.checkQueues(ctx, r.transfers)
}

// checkQueues makes every check that concerns single queues.
func (r *restore) checkQueues(ctx context.Context, transfers []*transfer) error {
	transfers = filter(transfers, func(t *transfer) bool { return t.presence != unusable && !t.settled })
	if err := r.checkDepths(ctx, transfers); err != nil {
		return err
	}
	pending := filter(transfers, func(t *transfer) bool { return t.remaining() > 0 })
	if err := r.planStreams(ctx, pending); err != nil {
		return err
	}
	r.checkLimits(pending)
	return r.checkRights(ctx, pending)
}

func (r *restore) openVhosts(ctx context.Context) error {
	for _, t := range r.transfers {
		if r.target.vhosts[t.Target.Vhost] == nil {
			v := r.target.newVhost(t.Target.Vhost)
			r.target.vhosts[v.name] = v
			r.fitConnections(v)
			if err := r.admitVhost(ctx, v); err != nil {
				return err
			}
		}
	}
	if r.target.door == nil && len(r.transfers) > 0 {
		// Any vhost will do to learn what the broker takes.
		if err := r.knock(ctx, r.target.newVhost(r.target.endpoint.Vhost)); !isClosedVhost(err) {
			return err
		}
	}
	return nil
}

// knock opens a vhost, and learns from it which broker this is.
func (r *restore) knock(ctx context.Context, v *vhost) error {
	return r.target.pool.Use(ctx, v.name, func(conn *broker.Conn) error {
		v.open = true
		if r.target.door == nil {
			r.target.door, r.target.version = v, conn.Version
			r.plan.Target.Name, r.plan.Target.Version = conn.Cluster, conn.Version.String()
		}
		return nil
	})
}

func isClosedVhost(err error) bool {
	return errors.Is(err, broker.ErrDenied) || errors.Is(err, broker.ErrNotFound)
}

// admitVhost refuses a vhost that is closed to us, and that the definitions
// will not open.
func (r *restore) admitVhost(ctx context.Context, v *vhost) error {
	err := r.knock(ctx, v)
	if !isClosedVhost(err) {
		return err
	}
	before, after := r.target.topology.Before(), r.target.topology.After()
	creates := func(key definitions.Key) bool { return after != nil && after.Has(key) && !before.Has(key) }
	user := definitions.UserKey(v.user)
	grant := definitions.Permission{Vhost: v.name, User: v.user}.Object().Key()
	switch {
	case errors.Is(err, amqp.ErrCredentials) && !creates(user):
		return err
	case creates(grant), creates(definitions.VhostKey(v.name)) && !after.Has(user):
		// A login from LDAP or OAuth has its rights from there.
	case after != nil && !after.HasVhost(v.name) && r.target.topology.SeesPermissions():
		v.refused = true
		r.refuse("restore.vhost_mapping", fmt.Sprintf("vhost %q is missing on the target", v.name),
			"create it, restore the definitions too, or map it to another with vhost_mapping")
	default:
		v.refused = true
		r.refuse("target.amqp_url", err.Error(), "")
	}
	return nil
}

// describeCluster asks the management API which broker this is, if no vhost could tell.
func (r *restore) describeCluster(ctx context.Context) error {
	client := r.target.endpoint.Management
	if client == nil || r.target.door != nil {
		return nil
	}
	overview, err := client.Overview(ctx)
	if err != nil {
		return err
	}
	r.plan.Target.Name, r.plan.Target.Version = overview.ClusterName, overview.RabbitMQVersion
	r.target.version, err = broker.ParseVersion(overview.RabbitMQVersion)
	return err
}

// checkRollbackDir refuses a local place for the snapshot that cannot be written,
// such as a backup's volume that is mounted read-only.
func (r *restore) checkRollbackDir() {
	dir := r.settings.RollbackPath
	if dir == "" && r.job.Storage.Backend == config.BackendFilesystem {
		dir = filepath.Join(r.job.Storage.Path, r.backup.ID)
	}
	if dir == "" || !r.target.topology.SavesRollback() {
		return
	}
	if err := writable.Dir(dir); err != nil {
		r.refuse("restore.rollback_path", "the snapshot of the target's definitions cannot be saved: "+err.Error(),
			"set rollback_path to a writable local directory")
	}
}

// checkURLVhost catches the belief that the URL's vhost is where messages go.
func (r *restore) checkURLVhost() {
	named := r.target.endpoint.Vhost
	if named == "/" || len(r.transfers) == 0 || r.target.vhosts[named] != nil {
		return
	}
	destinations := slices.Sorted(maps.Keys(r.target.vhosts))
	r.refuse("restore.vhost_mapping",
		fmt.Sprintf("the target's URL names vhost %q, but the messages would go to %q", named, destinations[:min(len(destinations), maxNamesInWarning)]),
		fmt.Sprintf("set vhost_mapping: {%q: %q} to restore there, or take the vhost out of the URL", r.transfers[0].Source.Vhost, named))
}

func (r *restore) listUnchecked() {
	if len(r.transfers) > 0 && r.target.topology.After() == nil {
		r.skip("the target queues' types, limits and policies, without management access; those in the backup are assumed")
		if r.settings.PublishMode == config.PublishExchange {
			r.skip("the target's bindings, without management access; messages that came by an exchange go by a private one")
		}
	}
	var unseen []QueueName
	for _, t := range filter(r.transfers, func(t *transfer) bool { return t.presence == hidden }) {
		unseen = append(unseen, t.Target)
	}
	if len(unseen) > 0 {
		r.skip("the depths of queues that the restoring user cannot see until the definitions are restored: " + enumerate(unseen))
	}
}
