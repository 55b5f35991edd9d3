package companion

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	// A vhost whose check takes longer than slowCheck is then left alone for restFactor times as long.
	slowCheck  = time.Second
	restFactor = 3
	// idleRest is how long a vhost with nothing to journal is left alone, where the job has more than fewVhosts.
	idleRest  = 30 * time.Second
	fewVhosts = 8
)

// Keeper keeps one job's companions in step with their queues. It is for one goroutine at a time.
type Keeper struct {
	broker *discover.Broker
	config Config
	vhosts map[string]*checkedVhost
}

// checkedVhost is a vhost with the outcome of its last check.
type checkedVhost struct {
	keeper    *vhostKeeper
	states    []State
	nextCheck time.Time
}

// NewKeeper makes no request.
func NewKeeper(b *discover.Broker, c Config) *Keeper {
	return &Keeper{broker: b, config: c, vhosts: map[string]*checkedVhost{}}
}

// Sync gives each journaled queue a companion with the same bindings, and unbinds every other
// companion. It returns the states by vhost. With an error, it returns those of the vhosts that answered.
func (k *Keeper) Sync(ctx context.Context) (states []State, _ error) {
	err := k.eachVhost(ctx, func(v *checkedVhost, cluster clusterFacts) error {
		if began := time.Now(); began.After(v.nextCheck) {
			checked, err := v.keeper.sync(ctx, cluster)
			if err != nil {
				return err
			}
			v.states = checked
			switch took := time.Since(began); {
			case len(checked) == 0 && len(k.vhosts) > fewVhosts:
				v.nextCheck = time.Now().Add(idleRest)
			case took > slowCheck && !slices.ContainsFunc(checked, func(s State) bool { return s.Rebound }):
				v.nextCheck = time.Now().Add(restFactor * took)
			}
		}
		states = append(states, v.states...)
		for i := range v.states {
			v.states[i].Created, v.states[i].Rebound = false, false
		}
		return nil
	})
	return states, err
}

// Listed reports whether the broker had a queue, journaled or not, when [Keeper.Sync] last checked its vhost.
func (k *Keeper) Listed(vhost, queue string) (found bool) {
	if v := k.vhosts[vhost]; v != nil {
		_, found = slices.BinarySearch(v.keeper.listed, queue)
	}
	return found
}

// eachVhost visits the selected vhosts in order. It passes over those that are deleted or closed to the user.
func (k *Keeper) eachVhost(ctx context.Context, visit func(*checkedVhost, clusterFacts) error) error {
	cluster, err := k.readCluster(ctx)
	if err != nil {
		return err
	}
	names := k.config.Selection.Vhosts
	if len(names) == 0 {
		if names, err = k.broker.Client.Management.Vhosts(ctx); err != nil {
			return fmt.Errorf("list vhosts: %w", err)
		}
	}
	for _, name := range names {
		if k.vhosts[name] == nil {
			k.vhosts[name] = &checkedVhost{keeper: &vhostKeeper{
				config: k.config, reader: reader{client: k.broker.Client.Management, vhost: name}, writer: writer{broker: k.broker, id: k.config.ID, vhost: name},
				rejected: map[string]reason.Reason{},
			}}
		}
	}
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(k.vhosts)) {
		v := k.vhosts[name]
		err := visit(v, cluster)
		closed := management.IsNotFound(err) || management.IsDenied(err)
		switch {
		case closed && errors.Is(k.broker.ProbeVhost(ctx, name), broker.ErrNotFound):
			delete(k.vhosts, name)
		case closed && len(v.states) == 0 && len(k.config.Selection.Vhosts) == 0:
			v.nextCheck = time.Now().Add(idleRest) // The backup reports it as unread.
		case err != nil:
			errs = append(errs, fmt.Errorf("could not check the journal's companion queues in vhost %q: %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (k *Keeper) readCluster(ctx context.Context) (clusterFacts, error) {
	client := k.broker.Client.Management
	me, err := client.Whoami(ctx)
	if err != nil {
		return clusterFacts{}, err
	}
	f := clusterFacts{version: k.broker.Version, login: client.Login, setsPolicies: me.Has(management.TagAdministrator) || me.Has(management.TagPolicymaker)}
	if me.Has(management.TagAdministrator) || me.Has("monitoring") {
		f.nodes, err = client.NodeNames(ctx)
	}
	return f, err
}
