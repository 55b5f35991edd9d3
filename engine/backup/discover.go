package backup

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/broker/management"
	"terraform-provider-rabbitmqbackup/engine/config"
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
	slices.SortFunc(queues, func(a, b queue) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	return queues, nil
}

func (s *source) selects(q queue) bool {
	return q.Name != broker.LockQueue && s.job.Source.Queues.Matches(q.Vhost, q.Name, q.Type)
}

// listVhosts returns every vhost, and all the queues of the selected ones.
func (s *source) listVhosts(ctx context.Context) (vhosts []string, queues []queue, err error) {
	if vhosts, err = s.endpoint.Management.Vhosts(ctx); err != nil {
		return nil, nil, fmt.Errorf("list vhosts: %w", err)
	}
	selected := s.job.Source.Queues.Vhosts
	queues, err = s.listQueues(ctx, slices.DeleteFunc(slices.Clone(vhosts), func(vhost string) bool {
		return len(selected) > 0 && !slices.Contains(selected, vhost)
	}))
	return vhosts, queues, err
}

// listQueues records a vhost that the user sees but may not enter as unread. If
// the job names it, that is an error.
func (s *source) listQueues(ctx context.Context, vhosts []string) ([]queue, error) {
	listings, user := make([][]queue, len(vhosts)), s.endpoint.Management.Username
	named := len(s.job.Source.Queues.Vhosts) > 0
	var closed atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentListings)
	for i, vhost := range vhosts {
		group.Go(func() (err error) {
			listings[i], err = s.catalogue.list(ctx, vhost)
			switch {
			case management.IsDenied(err) && !named:
				closed.Add(1)
				s.closedVhosts.LoadOrStore(vhost, s.watching)
			case err == nil:
				// One that was closed only to the search for new streams has cost nothing.
				s.closedVhosts.CompareAndDelete(vhost, true)
			case !management.IsNotFound(err): // Not found was deleted since it was listed.
				return fmt.Errorf("list the queues of vhost %q: %w", vhost, err)
			}
			return nil
		})
	}
	err := group.Wait()
	if err == nil && !named && closed.Load() == int64(len(vhosts)) {
		err = fmt.Errorf("user %q has permissions on no vhost; grant some with `rabbitmqctl set_permissions`", user)
	}
	return slices.Concat(listings...), err
}

func (s *source) unreadVhosts() (unread []archive.UnreadVhost) {
	reason := fmt.Sprintf("user %q has no permissions on it; grant some with `rabbitmqctl set_permissions`, "+
		"or name the vhosts to back up in %s.vhosts", s.endpoint.Management.Username, selectionPath)
	for vhost := range s.closedVhosts.Range {
		unread = append(unread, archive.UnreadVhost{Name: fmt.Sprint(vhost), Reason: reason})
	}
	slices.SortFunc(unread, func(a, b archive.UnreadVhost) int { return cmp.Compare(a.Name, b.Name) })
	return unread
}
