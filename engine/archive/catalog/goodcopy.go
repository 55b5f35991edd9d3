package catalog

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// searchTimeout keeps slow storage from delaying a backup's result, or a restore, for long.
const searchTimeout = time.Minute

var errSearchTimeout = fmt.Errorf("the backups could not be read within %v. Check the backups' status instead", searchTimeout)

// LastGoodCopies is [Series.LastGoodCopies] for the series of m.
func LastGoodCopies(ctx context.Context, store storage.Store, m *manifest.Manifest) manifest.LastGoodCopies {
	backups, err := archive.New(store, config.Encryption{})
	if err != nil {
		return newCopySearch(m, nil).result(err)
	}
	return NewSeries(backups, seriesOf(m)).LastGoodCopies(ctx, m)
}

// LastGoodCopies finds the last good copy of each queue that m falls short of. The answer is
// only advice and must fail no job, so a failure of storage is recorded in the entries.
func (s *Series) LastGoodCopies(ctx context.Context, m *manifest.Manifest) manifest.LastGoodCopies {
	search := newCopySearch(m, nil)
	if search.done() {
		return nil
	}
	ctx, cancel := context.WithTimeoutCause(ctx, searchTimeout, errSearchTimeout)
	defer cancel()
	earlier, err := s.walk(ctx)
	if err == nil {
		err = search.run(ctx, s.backups, earlier.unopened)
	}
	if err != nil {
		err = cmp.Or(context.Cause(ctx), err)
	}
	return search.result(err)
}

// copySearch goes through a series until it has a good copy of each wanted queue.
type copySearch struct {
	wanted map[subject]bool
	// unreadVhosts are those whose queues have no names yet. The newest backup that read each supplies them.
	unreadVhosts map[string]bool
	found        manifest.LastGoodCopies
	// encryptedTo is that of the backup which falls short.
	encryptedTo []string
}

// newCopySearch wants the queues that m falls short of, or that have a segment in lost.
func newCopySearch(m *manifest.Manifest, lost map[string]bool) *copySearch {
	s := &copySearch{wanted: map[subject]bool{}, unreadVhosts: map[string]bool{}, encryptedTo: m.EncryptedTo()}
	for _, q := range m.Queues {
		if q.Status.FallsShort() || hasLostSegment(q, lost) {
			s.wanted[subject{q.Vhost, q.Name}] = true
		}
	}
	for _, vhost := range m.UnreadVhosts {
		s.unreadVhosts[vhost.Name] = true
	}
	return s
}

func (s *copySearch) done() bool { return len(s.wanted)+len(s.unreadVhosts) == 0 }

// run takes the finished backups of one series, newest first.
func (s *copySearch) run(ctx context.Context, backups *archive.Archive, series []Entry) error {
	earlier := walk{backups, series}
	for !s.done() {
		backup, err := earlier.next(ctx)
		if backup == nil {
			return err
		}
		s.wantQueuesOfUnreadVhosts(backup.Manifest)
		if err := s.takeFrom(ctx, backup); err != nil {
			return err
		}
	}
	return nil
}

func (s *copySearch) wantQueuesOfUnreadVhosts(m *manifest.Manifest) {
	for _, q := range m.Queues {
		if s.unreadVhosts[q.Vhost] && q.Status != manifest.Skipped {
			s.wanted[subject{q.Vhost, q.Name}] = true
		}
	}
	if c := coverageOf(m, nil); c.listed {
		maps.DeleteFunc(s.unreadVhosts, func(vhost string, _ bool) bool { return !slices.Contains(c.unreadVhosts, vhost) })
	}
}

// takeFrom lists the backup's files only if its manifest promises a wanted copy.
func (s *copySearch) takeFrom(ctx context.Context, backup *archive.Backup) error {
	m := backup.Manifest
	if len(s.wholeIn(m, nil)) == 0 || len(m.Contradictions()) > 0 {
		return nil
	}
	lost, err := lostKeys(ctx, backup)
	if err != nil {
		return err
	}
	for _, q := range s.wholeIn(m, lost) {
		delete(s.wanted, subject{q.Vhost, q.Name})
		s.found = append(s.found, manifest.LastGoodCopy{
			Vhost: q.Vhost, Name: q.Name, BackupID: backup.ID, CreatedAt: m.CreatedAt, MessageCount: q.MessageCount,
			EncryptedTo: m.EncryptedTo(), OtherRecipients: !slices.Equal(m.EncryptedTo(), s.encryptedTo),
		})
	}
	return nil
}

// wholeIn returns the wanted queues that m has whole. A queue that m shows to be gone is not among them.
func (s *copySearch) wholeIn(m *manifest.Manifest, lost map[string]bool) (queues []manifest.Queue) {
	grades := coverageOf(m, lost).grades
	for _, q := range m.Queues {
		if key := (subject{q.Vhost, q.Name}); s.wanted[key] && grades[key] == wholeCopy {
			queues = append(queues, q)
		}
	}
	return queues
}

// result is sorted. If the search failed with err, the queues that are still wanted are unknown.
func (s *copySearch) result(err error) manifest.LastGoodCopies {
	copies := append(manifest.LastGoodCopies{}, s.found...)
	for key := range s.wanted {
		none := manifest.LastGoodCopy{Vhost: key.vhost, Name: key.queue}
		if err != nil {
			none.SearchError = err.Error()
		}
		copies = append(copies, none)
	}
	slices.SortFunc(copies, func(a, b manifest.LastGoodCopy) int {
		return cmp.Or(cmp.Compare(a.Vhost, b.Vhost), cmp.Compare(a.Name, b.Name))
	})
	return copies
}
