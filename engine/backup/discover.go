package backup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/reason"
)

const (
	selectionPath      = "source.queues"
	concurrentListings = 8
)

// discover returns the selected queues, sorted by vhost and name.
func (s *source) discover(ctx context.Context) ([]queue, error) {
	selection := s.job.Source.Queues
	vhosts, queues, err := s.listVhosts(ctx)
	if err != nil {
		return nil, err
	}

	refs := make([]config.QueueRef, len(queues))
	for i, q := range queues {
		refs[i] = config.QueueRef{Vhost: q.Vhost, Name: q.Name, Type: q.Type}
	}
	missing := selection.Check(selectionPath, vhosts, refs)
	if missing != nil && !s.cycle.continues {
		return nil, missing
	}
	for _, unmatched := range append(config.FieldErrors(missing), config.FieldErrors(selection.CheckExclude(selectionPath, refs))...) {
		s.warn(unmatched.Error())
	}

	queues = slices.DeleteFunc(queues, func(q queue) bool { return !s.selects(q) })
	for _, pattern := range s.job.Backup.ForceQueues {
		if !slices.ContainsFunc(queues, func(q queue) bool { return config.MatchAny([]string{pattern}, q.Name) }) {
			s.warn(fmt.Sprintf("backup.force_queues: %q matches no selected queue; correct it or remove it", pattern))
		}
	}
	slices.SortFunc(queues, compareQueues)
	return queues, nil
}

func (s *source) selects(q queue) bool {
	isOwn := q.Exclusive && strings.HasPrefix(q.Name, broker.OwnPrefix)
	return !isOwn && s.job.Source.Queues.Matches(q.Vhost, q.Name, q.Type)
}

// listVhosts returns every vhost, and all the queues of the selected ones.
func (s *source) listVhosts(ctx context.Context) (vhosts []string, queues []queue, err error) {
	return s.listVhostsBy(ctx, s.catalogue.list)
}

type lister func(ctx context.Context, vhost string) ([]queue, error)

func (s *source) listVhostsBy(ctx context.Context, list lister) (vhosts []string, queues []queue, err error) {
	if vhosts, err = s.endpoint.Management.Vhosts(ctx); err != nil {
		return nil, nil, fmt.Errorf("list vhosts: %w", err)
	}
	selected := s.job.Source.Queues.Vhosts
	if len(selected) == 0 {
		selected = slices.Concat(vhosts, s.knownVhosts)
	} else if s.knownVhosts == nil { // The caller reports a name that matches nothing.
		selected = slices.DeleteFunc(slices.Clone(selected), func(vhost string) bool { return !slices.Contains(vhosts, vhost) })
	}
	// A vhost that drops out of the listing is not taken for deleted.
	s.knownVhosts = slices.Compact(slices.Sorted(slices.Values(selected)))
	queues, err = s.listQueues(ctx, s.knownVhosts, list)
	return vhosts, queues, err
}

// listQueues records a vhost that the user sees but may not enter as unread. If
// the job names it, that is an error.
func (s *source) listQueues(ctx context.Context, vhosts []string, list lister) ([]queue, error) {
	listings, login := make([][]queue, len(vhosts)), s.endpoint.Management.Login
	named := len(s.job.Source.Queues.Vhosts) > 0
	var closed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentListings)
	for i, vhost := range vhosts {
		group.Go(func() (err error) {
			listings[i], err = list(ctx, vhost)
			switch refused := management.IsDenied(err) || management.IsNotFound(err); {
			case err == nil && s.watching:
				// One that was closed only to the search for new streams has cost nothing.
				s.closedVhosts.CompareAndDelete(vhost, true)
			case err == nil, refused && s.vhostIsGone(ctx, vhost):
				s.closedVhosts.Delete(vhost)
			case !refused:
				return fmt.Errorf("list the queues of vhost %q: %w", vhost, err)
			case named:
				return fmt.Errorf("list the queues of vhost %q: %w; %s", vhost, err, login.GrantRemedy(vhost))
			default:
				closed.Add(1)
				s.closedVhosts.LoadOrStore(vhost, s.watching)
			}
			return nil
		})
	}
	err := group.Wait()
	if err == nil && !named && closed.Load() == int64(len(vhosts)) {
		example := s.endpoint.Vhost
		if len(vhosts) > 0 && !slices.Contains(vhosts, example) {
			example = vhosts[0]
		}
		err = fmt.Errorf("%s has permissions on no vhost; for each vhost to back up, %s", login, login.GrantRemedy(example))
	}
	return slices.Concat(listings...), err
}

// vhostIsGone asks over AMQP. Later releases' management API gives the same answer
// for a vhost that is closed to the user as for one that was deleted.
func (s *source) vhostIsGone(ctx context.Context, vhost string) bool {
	conn, err := s.endpoint.Dial(ctx, vhost)
	if err == nil {
		conn.Close()
	}
	return errors.Is(err, broker.ErrNotFound)
}

func (s *source) unreadVhosts() (unread []manifest.UnreadVhost) {
	for vhost := range s.closedVhosts.Range {
		name := fmt.Sprint(vhost)
		text := fmt.Sprintf("the management API does not list its queues; name the vhosts to back up in %s.vhosts, or %s",
			selectionPath, s.endpoint.Management.Login.GrantRemedy(name))
		unread = append(unread, manifest.UnreadVhost{Name: name, Reason: text, ReasonCode: reason.Denied})
	}
	slices.SortFunc(unread, func(a, b manifest.UnreadVhost) int { return cmp.Compare(a.Name, b.Name) })
	return unread
}
