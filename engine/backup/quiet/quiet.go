// Package quiet shows, for backup.require_quiet, that nothing else used the selected queues during a backup.
//
// Consumers and depths come from the queues themselves. An equal depth hides a message
// that came while another went, so the broker's counters must have stood still too.
package quiet

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/backup/capture"
	"terraform-provider-rabbitmqbackup/engine/backup/discover"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/terminal"
)

// maxFindings keeps an error about thousands of queues readable.
const maxFindings = 20

// Watch compares the queues at the end of a backup with how they were at its start. A nil Watch requires nothing.
type Watch struct {
	observer observer
	log      *slog.Logger
	queues   []discover.Queue
	start    map[string]sample
	began    time.Time
}

// NewWatch makes the checks that need no waiting, which are also those of a dry run.
// isDrained says which queues the job empties.
func NewWatch(ctx context.Context, b *discover.Broker, selected []discover.Queue, settings capture.Settings, isDrained func(discover.Queue) bool, log *slog.Logger) (*Watch, error) {
	// No backup reads an exclusive queue.
	queues := slices.DeleteFunc(slices.Clone(selected), func(q discover.Queue) bool { return q.Exclusive })
	w := &Watch{observer: observer{broker: b, workers: settings.QueuesAtOnce()}, log: log, began: time.Now()}
	var err error
	if w.observer.hasCounters, err = b.Client.Management.CountsTraffic(ctx); err != nil {
		return nil, unproven(err)
	}
	if w.start, err = w.observer.look(ctx, queues); err != nil {
		return nil, unproven(err)
	}
	w.queues = slices.DeleteFunc(queues, func(q discover.Queue) bool {
		s, exists := w.start[q.Key()]
		return !exists || s.ready+s.unacknowledged < settings.MinMessages
	})
	// A drained queue needs no counters: whatever was published to it is in the backup, or still in the queue.
	if !w.observer.hasCounters && slices.ContainsFunc(w.queues, func(q discover.Queue) bool { return !isDrained(q) }) {
		return nil, &config.FieldError{Path: "backup.require_quiet", Problem: "the broker keeps no message statistics, so nothing could show that its queues stay unchanged. " +
			"Turn on its metrics collector with a rates_mode other than none, or name every selected queue in backup.drain"}
	}
	return w, w.judge(ctx, w.start, func(discover.Queue, sample) string { return "" })
}

// Start waits until the counters have all that happened before the backup, and takes them as the baseline.
// A client that is active meanwhile fails the job before any message is read.
func (w *Watch) Start(ctx context.Context) error {
	if w == nil {
		return nil
	}
	now, err := w.lookSettled(ctx)
	if err != nil {
		return err
	}
	before := w.start
	w.start = now
	return w.judge(ctx, now, func(q discover.Queue, s sample) string {
		// A stream's depth lags, so the first one may have been old.
		if was := before[q.Key()].ready; s.ready != was && !q.IsStream() {
			return fmt.Sprintf("went from %d to %s", was, terminal.Count(s.ready, "message"))
		}
		return ""
	})
}

// End fails unless the queues are as the backup's entries leave them, and no other client has used them.
func (w *Watch) End(ctx context.Context, entries []manifest.Queue) error {
	if w == nil {
		return nil
	}
	now, err := w.lookSettled(ctx)
	if err != nil {
		return err
	}
	unwatched := map[string]manifest.Queue{}
	for _, entry := range entries {
		unwatched[discover.KeyOf(entry)] = entry
	}
	byKey := maps.Clone(unwatched)
	for _, q := range w.queues {
		delete(unwatched, q.Key())
	}
	var appeared []string
	for _, key := range slices.Sorted(maps.Keys(unwatched)) {
		entry := unwatched[key]
		// A queue that an earlier run drained may be gone by now, or below min_messages.
		if first := entry.FirstMessageTimestamp; entry.Status == manifest.Captured && (first == nil || *first >= w.began.UnixMilli()) {
			appeared = append(appeared, manifest.AboutQueue(entry.Vhost, entry.Name, "appeared during the backup"))
		}
	}
	return w.judge(ctx, now, func(q discover.Queue, s sample) string { return change(w.start[q.Key()], s, byKey[q.Key()]) }, appeared...)
}

// change describes what happened to a queue beyond the backup's own doing, or returns "".
func change(start, end sample, entry manifest.Queue) string {
	isWhole := entry.Status == manifest.Captured
	// A message on its last delivery is published again, and its first copy acknowledged.
	ownPublishes, ownAcks, left := entry.RepublishedMessages, entry.RepublishedMessages, start.ready
	if entry.Drained {
		ownAcks, left = start.ready, 0
	}
	published, removed := end.traffic.Published-start.traffic.Published, end.traffic.Removed()-start.traffic.Removed()
	switch {
	case published > ownPublishes:
		return "got " + terminal.Count(published-ownPublishes, "new message")
	case removed > ownAcks:
		return "lost " + terminal.Count(removed-ownAcks, "message") + " to a consumer"
	case published < 0 || removed < 0:
		return "was declared again, or its node restarted"
	case end.ready != left && (isWhole || !entry.Drained):
		return fmt.Sprintf("has %s, and should have %d", terminal.Count(end.ready, "message"), left)
	case !isWhole || entry.QueueType == config.Stream:
		return ""
	case entry.MessageCount < start.ready, entry.MessageCount > start.ready && !entry.Drained: // A drain's count includes its earlier runs.
		return fmt.Sprintf("had %s, and the backup read %d", terminal.Count(start.ready, "message"), entry.MessageCount)
	}
	return ""
}

func (w *Watch) lookSettled(ctx context.Context) (map[string]sample, error) {
	if len(w.queues) == 0 {
		return nil, nil
	}
	w.log.Info("waiting for the broker's statistics, to see that the queues are quiet")
	if err := w.observer.awaitStatistics(ctx, w.queues); err != nil {
		return nil, unproven(err)
	}
	settled := w.observer
	settled.isSettled = true
	now, err := settled.look(ctx, w.queues)
	return now, unproven(err)
}

// judge returns the error for the queues that are in use, or that changed describes.
func (w *Watch) judge(ctx context.Context, now map[string]sample, changed func(discover.Queue, sample) string, findings ...string) error {
	var changedIn []string
	for _, q := range w.queues {
		s, exists := now[q.Key()]
		finding := s.usage()
		if !exists {
			finding = "was deleted"
		} else if finding == "" {
			if finding = changed(q, s); finding == "" {
				continue
			}
			changedIn = append(changedIn, q.Vhost)
		}
		findings = append(findings, manifest.AboutQueue(q.Vhost, q.Name, finding))
	}
	if len(findings) == 0 {
		return nil
	}
	slices.Sort(changedIn)
	return errors.New(strings.Join(slices.Concat(
		[]string{"require_quiet is set, and the queues are not quiet: " + strings.Join(config.Capped(findings, maxFindings), "; ")},
		w.observer.describePublishers(ctx, slices.Compact(changedIn)),
		[]string{"Stop the publishers and consumers, let any TTL run out, and run the job again"},
	), ". "))
}

func unproven(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("require_quiet is set, but nothing could show that the queues are quiet: %w", err)
}
