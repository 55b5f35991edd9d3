package discover

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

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

// Finder lists the queues that a job selects. Only UnreadVhosts may be called during another call.
type Finder struct {
	broker    *Broker
	selection config.Selection
	warn      func(string)
	// knownVhosts are the selected vhosts that any listing has shown.
	knownVhosts []string
	// deniedVhosts has the name of each vhost that the user may not enter, and
	// the value of onlyStreams when that was first seen.
	deniedVhosts sync.Map
	onlyStreams  bool
	// found has the queues that Find selected, with those that it left to other shards.
	found []config.QueueRef
}

// NewFinder makes no request.
func NewFinder(b *Broker, selection config.Selection, warn func(string)) *Finder {
	return &Finder{broker: b, selection: selection, warn: warn}
}

// Find returns the selected queues, sorted by vhost and name. A selected name that the
// broker lacks is an error, unless the job has run before: then it is no typing mistake.
func (f *Finder) Find(ctx context.Context, hasRunBefore bool) ([]Queue, error) {
	vhosts, queues, err := f.list(ctx, f.broker.Catalog.list)
	if err != nil {
		return nil, err
	}
	refs := make([]config.QueueRef, len(queues))
	for i, q := range queues {
		refs[i] = config.QueueRef{Vhost: q.Vhost, Name: q.Name, Type: q.Type}
	}
	missing := f.selection.Check(selectionPath, vhosts, refs)
	if missing != nil && !hasRunBefore {
		return nil, missing
	}
	for _, unmatched := range append(config.FieldErrors(missing), config.FieldErrors(f.selection.CheckExclude(selectionPath, refs))...) {
		f.warn(unmatched.Error())
	}
	unsharded := f.selection
	unsharded.Shard = ""
	f.found = slices.DeleteFunc(refs, func(q config.QueueRef) bool { return !unsharded.Matches(q.Vhost, q.Name, q.Type) })
	queues = slices.DeleteFunc(queues, f.excludes)
	slices.SortFunc(queues, compareQueues)
	return queues, nil
}

// HasFound reports whether a pattern matches a selected queue. A queue of another shard counts, since all shards have the same settings.
func (f *Finder) HasFound(pattern string) bool {
	return slices.ContainsFunc(f.found, func(q config.QueueRef) bool { return config.MatchAny([]string{pattern}, q.Name) })
}

// MatchingOtherShards returns the patterns that match a selected queue which is left to another shard.
func (f *Finder) MatchingOtherShards(patterns []string) []string {
	return slices.DeleteFunc(slices.Clone(patterns), func(pattern string) bool {
		return !slices.ContainsFunc(f.found, func(q config.QueueRef) bool {
			return config.MatchAny([]string{pattern}, q.Name) && !f.selection.Matches(q.Vhost, q.Name, q.Type)
		})
	})
}

// FindByTotals is the second route: it asks the queues themselves, where Find asks the metadata
// store. The answers are newer than oldest. The queues have no rules until [Catalog.Describe] adds them.
func (f *Finder) FindByTotals(ctx context.Context, oldest time.Time) ([]Queue, error) {
	_, queues, err := f.list(ctx, func(ctx context.Context, vhost string) ([]Queue, error) {
		return f.broker.Catalog.listFromTotals(ctx, vhost, oldest)
	})
	return slices.DeleteFunc(queues, f.excludes), err
}

// FindStreams returns the selected streams, from new listings.
func (f *Finder) FindStreams(ctx context.Context) ([]Queue, error) {
	f.broker.Catalog.listings.Clear()
	_, queues, err := f.list(ctx, f.broker.Catalog.list)
	return slices.DeleteFunc(queues, func(q Queue) bool { return !q.IsStream() || f.excludes(q) }), err
}

// MarkQueuesCaptured says that later listings only look for new streams. A vhost
// whose queues were missed then stays unread, even if the user is given access.
func (f *Finder) MarkQueuesCaptured() { f.onlyStreams = true }

func (f *Finder) excludes(q Queue) bool {
	isOurs := q.Exclusive && strings.HasPrefix(q.Name, broker.OwnPrefix) || strings.HasPrefix(q.Name, broker.LockQueue)
	return isOurs || !f.selection.Matches(q.Vhost, q.Name, q.Type)
}

// isCompanion reports whether a queue belongs to a journal, of this job or another. No selection sees those.
func isCompanion(q Queue) bool { return strings.HasPrefix(q.Name, broker.JournalPrefix) }

type lister func(ctx context.Context, vhost string) ([]Queue, error)

// list returns every vhost, and all the queues of the selected vhosts.
func (f *Finder) list(ctx context.Context, listVhost lister) (vhosts []string, queues []Queue, err error) {
	if vhosts, err = f.broker.Client.Management.Vhosts(ctx); err != nil {
		return nil, nil, fmt.Errorf("list vhosts: %w", err)
	}
	selected := f.selection.Vhosts
	if len(selected) == 0 {
		selected = slices.Concat(vhosts, f.knownVhosts)
	} else if f.knownVhosts == nil { // Find reports a name that matches nothing.
		selected = slices.DeleteFunc(slices.Clone(selected), func(vhost string) bool { return !slices.Contains(vhosts, vhost) })
	}
	// A vhost that is missing from a later listing may still exist.
	f.knownVhosts = slices.Compact(slices.Sorted(slices.Values(selected)))
	queues, err = f.listQueues(ctx, f.knownVhosts, listVhost)
	return vhosts, queues, err
}

// listQueues records a vhost that the user sees but may not enter as unread. If
// the job names that vhost, it is an error.
func (f *Finder) listQueues(ctx context.Context, vhosts []string, listVhost lister) ([]Queue, error) {
	listings, login := make([][]Queue, len(vhosts)), f.broker.Client.Management.Login
	named := len(f.selection.Vhosts) > 0
	var denied atomic.Int64
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(concurrentListings)
	for i, vhost := range vhosts {
		group.Go(func() (err error) {
			listings[i], err = listVhost(ctx, vhost)
			switch refused := management.IsDenied(err) || management.IsNotFound(err); {
			case err == nil && f.onlyStreams:
				// Nothing was missed in a vhost that was denied only to the search for new streams.
				f.deniedVhosts.CompareAndDelete(vhost, true)
			case err == nil, refused && errors.Is(f.broker.ProbeVhost(ctx, vhost), broker.ErrNotFound):
				// In later releases only AMQP tells a deleted vhost from a denied one.
				f.deniedVhosts.Delete(vhost)
			case !refused:
				return fmt.Errorf("list the queues of vhost %q: %w", vhost, err)
			case named:
				return fmt.Errorf("could not list the queues of vhost %q: %w. To back it up, %s", vhost, err, login.GrantRemedy(vhost))
			default:
				denied.Add(1)
				f.deniedVhosts.LoadOrStore(vhost, f.onlyStreams)
			}
			return nil
		})
	}
	err := group.Wait()
	if err == nil && !named && denied.Load() == int64(len(vhosts)) {
		example := f.broker.Client.Vhost
		if len(vhosts) > 0 && !slices.Contains(vhosts, example) {
			example = vhosts[0]
		}
		err = fmt.Errorf("%s has permissions on no vhost. For each vhost to back up, %s", login, login.GrantRemedy(example))
	}
	return slices.DeleteFunc(slices.Concat(listings...), isCompanion), err
}

// UnreadVhosts returns the vhosts whose queues could not be listed, sorted.
func (f *Finder) UnreadVhosts() (unread []manifest.UnreadVhost) {
	for vhost := range f.deniedVhosts.Range {
		name := fmt.Sprint(vhost)
		text := "the management API refused to list the vhost's queues. Name the vhosts to back up in source.queues.vhosts, or " +
			f.broker.Client.Management.Login.GrantRemedy(name)
		unread = append(unread, manifest.UnreadVhost{Name: name, Reason: text, ReasonCode: reason.Denied})
	}
	slices.SortFunc(unread, func(a, b manifest.UnreadVhost) int { return cmp.Compare(a.Name, b.Name) })
	return unread
}
