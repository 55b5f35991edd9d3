package catalog

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Holding is a backup, with those of its queues that a search asked for.
type Holding struct {
	Entry

	Queues []HeldQueue `json:"queues"`
}

// HeldQueue is what a backup has of one queue.
type HeldQueue struct {
	Vhost string `json:"vhost"`
	Name  string `json:"name"`
	// Snapshot is nil for a queue that is only in the journal.
	Snapshot *manifest.Depth `json:"snapshot"`
	// JournaledMessages arrived during the backup's cycle. It is nil for a queue that is not journaled.
	JournaledMessages *int64 `json:"journaled_messages,omitempty"`
}

// QueueSearch is what [FindQueues] found.
type QueueSearch struct {
	// Holdings are newest first, and so are the Unreadable backups, which may hold anything.
	Holdings   []Holding
	Unreadable []Entry
	// Names are those of all the queues in the backups that were searched, sorted.
	Names []string
}

// FindQueues searches the backups that have the labels for queues that match one of the patterns.
func FindQueues(ctx context.Context, backups *archive.Archive, labels map[string]string, patterns []string) (*QueueSearch, error) {
	var mu sync.Mutex
	search, names := new(QueueSearch), map[string]bool{}
	_, err := readManifests(ctx, backups, wholeManifest, func(string, storage.Object) bool { return false }, func(read manifestRead) error {
		mu.Lock()
		defer mu.Unlock()
		switch {
		case read.absent():
		case read.unreadable():
			search.Unreadable = append(search.Unreadable, describeUnreadable(read))
		case read.err != nil:
			return read.err
		default:
			holding := Holding{Entry: describe(read)}
			if !holding.HasLabels(labels) {
				return nil
			}
			for _, q := range heldQueues(read.whole) {
				if names[q.Name] = true; config.MatchAny(patterns, q.Name) {
					holding.Queues = append(holding.Queues, q)
				}
			}
			if len(holding.Queues) > 0 {
				search.Holdings = append(search.Holdings, holding)
			}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("list backups: %w", err)
	}
	slices.SortFunc(search.Holdings, func(a, b Holding) int { return newestFirst(a.Entry, b.Entry) })
	slices.SortFunc(search.Unreadable, newestFirst)
	search.Names = slices.Sorted(maps.Keys(names))
	return search, nil
}

// heldQueues returns the queues of the snapshot, and then those that only the journal has.
func heldQueues(m *manifest.Manifest) (held []HeldQueue) {
	places := map[[2]string]int{}
	for i := range m.Queues {
		q := &m.Queues[i]
		held, places[[2]string{q.Vhost, q.Name}] = append(held, HeldQueue{Vhost: q.Vhost, Name: q.Name, Snapshot: q.Depth()}), i
	}
	if m.Journal == nil {
		return held
	}
	for _, q := range m.Journal.Queues {
		place, inSnapshot := places[[2]string{q.Vhost, q.Name}]
		if !inSnapshot {
			place, held = len(held), append(held, HeldQueue{Vhost: q.Vhost, Name: q.Name})
		}
		held[place].JournaledMessages = new(q.MessageCount)
	}
	return held
}
