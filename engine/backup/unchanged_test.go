package backup_test

import (
	"context"
	"errors"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"filippo.io/age"
	amqp "github.com/rabbitmq/amqp091-go"

	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/broker"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
	"terraform-provider-rabbitmqbackup/tools/testbed"
	"terraform-provider-rabbitmqbackup/tools/testbed/proxy"
)

var noteToken = regexp.MustCompile(`,"token":"\w+"`)

// removeToken makes the ledger note of "q" what an earlier release wrote, so that the next backup has to read the queue.
func (f *fixture) removeToken(t *testing.T) {
	t.Helper()
	for _, note := range f.ledgerNotes(t) {
		if old := noteToken.ReplaceAllString(note, ""); old != note {
			must(t, f.Broker.WithChannel(f.Name, func(ch *amqp.Channel) error {
				return errors.Join(ch.QueueBind("q", old, broker.LedgerExchange, false, nil), ch.QueueUnbind("q", note, broker.LedgerExchange, nil))
			}))
		}
	}
}

// backUpParked takes a backup that reads "q" and records its position.
func (f *fixture) backUpParked(t *testing.T) *manifest.Manifest {
	t.Helper()
	m := f.backUp(t)
	if entry := entryOf(t, m, "q"); entry.Position == nil || entry.UnchangedSince != "" {
		t.Fatalf("the queue was not read, or has no position: %+v", entry)
	}
	return m
}

// wantUnchanged checks that m has messages 0 to count-1 of "q", from the read of an earlier backup.
func (f *fixture) wantUnchanged(t *testing.T, m, since *manifest.Manifest, count int) {
	t.Helper()
	if entry := entryOf(t, m, "q"); entry.UnchangedSince != since.BackupID || entry.HoldMillis != 0 {
		t.Fatalf("the queue is not unchanged since %q: %+v\n%s", since.BackupID, entry, f.log.String())
	}
	f.wantCaptured(t, m, "q", count)
}

// wantRead checks that m has read "q" itself, and found those messages.
func (f *fixture) wantRead(t *testing.T, m *manifest.Manifest, numbers []int) {
	t.Helper()
	if entry := entryOf(t, m, "q"); entry.UnchangedSince != "" || entry.Status != manifest.Captured {
		t.Fatalf("the queue was not read: %+v", entry)
	}
	wantSequence(t, "the backup", f.stored(t, m, "q"), numbers)
}

func TestAnUnchangedQueueIsReadOnce(t *testing.T) {
	t.Parallel()
	testbed.EveryVersion(t, func(t *testing.T, b *testbed.Broker) {
		for name, args := range map[string]amqp.Table{
			// A second read would be refused, where reads count.
			"limited":       {"x-delivery-limit": 2},
			"single active": {"x-delivery-limit": 2, "x-single-active-consumer": true},
		} {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				testReadOnce(t, b, args)
			})
		}
	})
}

func testReadOnce(t *testing.T, b *testbed.Broker, args amqp.Table) {
	const depth = 200
	f := newFixture(t, b)
	f.job.Backup.SegmentMaxBytes = 4000
	f.Declare(t, "q", testbed.Quorum, args)
	f.Fill(t, "q", depth)
	if !b.AtLeast(3, 13) { // These releases do not give the log's position.
		if entry := entryOf(t, f.backUp(t), "q"); entry.Status != manifest.Captured || entry.Position != nil {
			t.Errorf("the entry is %+v", entry)
		}
		wantUnread(t, f.backUp(t), "q", "limit of 2")
		return
	}
	first := f.backUpParked(t)
	notes := strings.Join(f.ledgerNotes(t), " ")

	if planned := f.plan(t).Queues[0]; planned.Status != manifest.Captured || planned.UnchangedSince != first.BackupID {
		t.Errorf("the plan has %+v", planned)
	}
	for range 3 {
		began := time.Now().UnixMilli()
		m := f.backUp(t)
		f.wantUnchanged(t, m, first, depth)
		if m.Status != manifest.Complete || m.CreatedAt < began {
			t.Errorf("the backup is %s, and dated %d ms before it began", m.Status, began-m.CreatedAt)
		}
		_, err := catalog.Prune(t.Context(), f.archive(t), catalog.KeepPolicy{Last: 1}, true)
		must(t, err)
		f.wantCaptured(t, m, "q", depth)
	}

	if now := strings.Join(f.ledgerNotes(t), " "); now != notes {
		t.Errorf("the ledger went from %s to %s", notes, now)
	}
	if returnsAreFree(b) {
		f.wantDeliveryCount(t, depth, 0)
	} else {
		f.wantDeliveryCount(t, depth, 1)
	}
}

func TestAChangedQueueIsNeverTakenForUnchanged(t *testing.T) {
	t.Parallel()
	refill := func(t *testing.T, f *fixture) []int {
		f.Publish(t, "", "q", 3, testbed.Numbered(10, 0))
		return []int{10, 11, 12}
	}
	purge := func(t *testing.T, f *fixture) {
		_, err := f.Channel(t).QueuePurge("q", false)
		must(t, err)
	}
	// Each case takes the first backup, and returns what the queue has afterwards.
	cases := map[string]func(*testing.T, *fixture) []int{
		"purged and refilled": func(t *testing.T, f *fixture) []int {
			f.backUpParked(t)
			purge(t, f)
			return refill(t, f)
		},
		"published to during the read": func(t *testing.T, f *fixture) []int {
			f.whileHeld(func() { f.Publish(t, "", "q", 1, testbed.Numbered(3, 0)) })
			wantNoPosition(t, f.backUp(t))
			return sequence(4)
		},
		"purged and refilled during the read": func(t *testing.T, f *fixture) []int {
			// The read holds the first message by now, and ends with as many as it expected.
			f.whileHeld(func() {
				purge(t, f)
				f.Publish(t, "", "q", 2, testbed.Numbered(10, 0))
			})
			wantNoPosition(t, f.backUp(t))
			return []int{0, 10, 11}
		},
		"declared again, and brought to the same position": func(t *testing.T, f *fixture) []int {
			first := entryOf(t, f.backUpParked(t), "q").Position
			_, err := f.Channel(t).QueueDelete("q", false, false, false)
			must(t, err)
			f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 20})
			numbers := refill(t, f)
			f.job.Labels = map[string]string{"series": "other"}
			if again := entryOf(t, f.backUpParked(t), "q").Position; again.Index != first.Index || again.Term != first.Term {
				t.Fatalf("the new queue is at %+v, and the old one was at %+v", again, first)
			}
			f.job.Labels = nil
			return numbers
		},
	}
	testbed.EachVersion(t, func(t *testing.T, b *testbed.Broker) {
		for name, change := range cases {
			t.Run(name, func(t *testing.T) {
				t.Parallel()
				f := newFixture(t, b)
				f.Declare(t, "q", testbed.Quorum, amqp.Table{"x-delivery-limit": 20})
				f.Fill(t, "q", 3)
				numbers := change(t, f)
				f.wantRead(t, f.backUp(t), numbers)
			})
		}
	})
}

func wantNoPosition(t *testing.T, m *manifest.Manifest) {
	t.Helper()
	if position := entryOf(t, m, "q").Position; position != nil {
		t.Errorf("the entry has the position %+v", position)
	}
}

// unlistableStore cannot name its backups.
type unlistableStore struct{ storage.Store }

func (unlistableStore) Folders(context.Context, string) ([]string, error) {
	return nil, storage.ErrDenied
}

func TestAnUnchangedQueueIsReadOnAnyDoubt(t *testing.T) {
	t.Parallel()
	newKey := func(t *testing.T, f *fixture) {
		key, err := age.GenerateHybridIdentity()
		must(t, err)
		f.job.Encryption = config.Encryption{Recipients: []string{key.Recipient().String()}, Identity: config.Secret(key.String())}
	}
	emptyAnswerTo := func(path string) func(*testing.T, *fixture, string) {
		return func(t *testing.T, f *fixture, _ string) {
			api := proxy.NewManagement(t, f.Broker.ManagementPort)
			api.SetRule(func(_ int, request *http.Request) proxy.Fault {
				if strings.HasSuffix(request.URL.Path, path) {
					return proxy.EmptyList
				}
				return proxy.Pass
			})
			f.job.Source.ManagementURL = api.URL()
		}
	}
	for name, spoil := range map[string]func(t *testing.T, f *fixture, segment string){
		"a damaged segment": func(t *testing.T, f *fixture, segment string) {
			data, err := storage.ReadAll(t.Context(), f.store, segment, 1<<20)
			must(t, err)
			data[len(data)/2]++
			must(t, storage.PutBytes(t.Context(), f.store, segment, data))
		},
		"a segment that a prune has just deleted": func(t *testing.T, f *fixture, segment string) { must(t, f.store.Delete(t.Context(), segment)) },
		"other keys":                func(t *testing.T, f *fixture, _ string) { newKey(t, f) },
		"no keys":                   func(_ *testing.T, f *fixture, _ string) { f.job.Encryption = config.Encryption{} },
		"no Raft members":           emptyAnswerTo("/q/status"),
		"a note that has just gone": emptyAnswerTo("/q/q"),
		"no listing":                func(_ *testing.T, f *fixture, _ string) { f.store = unlistableStore{f.store} },
		"a note without a token":    func(t *testing.T, f *fixture, _ string) { f.removeToken(t) },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := limitedToTwenty(t, testbed.Source(t))
			f.job.Backup.SegmentMaxBytes = 2000
			f.Publish(t, "", "q", 3, testbed.Numbered(0, 1500))
			newKey(t, f)
			first := f.backUpParked(t)
			spoil(t, f, first.BackupID+"/"+entryOf(t, first, "q").Segments[2].Key)

			if planned := f.plan(t).Queues[0]; planned.UnchangedSince != "" {
				t.Errorf("the plan has %+v", planned)
			}
			m := f.backUp(t)

			f.wantRead(t, m, sequence(3))
			if keys := storagetest.Keys(t, f.store, m.BackupID+"/queues/"); len(keys) != m.TotalSegments {
				t.Errorf("the folder has %q", keys)
			}
		})
	}
}

func TestAJobThatCopiedAnUnchangedQueueResumes(t *testing.T) {
	t.Parallel()
	f := limitedToTwenty(t, testbed.Legacy(t))
	f.job.Backup.SegmentMaxBytes = 2000
	f.Publish(t, "", "q", 3, testbed.Numbered(0, 1500))
	first := f.backUpParked(t)

	// The store that failAt uses cannot copy, so these runs read and write the segments.
	for id, checkpoint := range map[string]*config.OffsetStorage{"checkpointed": nil, "forgotten": {Backend: config.CheckpointMemory}} {
		f.job.BackupID, f.job.OffsetStorage = id, checkpoint
		began := time.Now().UnixMilli()
		f.failAt(t, manifest.FileName)
		failed := time.Now().UnixMilli()

		m := f.backUp(t)

		f.wantUnchanged(t, m, first, 3)
		if m.CreatedAt < began || checkpoint == nil && m.CreatedAt > failed {
			t.Errorf("%q is dated %d, and its first run lasted from %d to %d", id, m.CreatedAt, began, failed)
		}
	}
	f.wantDeliveryCount(t, 3, 1)
}

// hookedFiles is a hookedStore that can still make hard links.
type hookedFiles struct {
	*filesystem.Store

	beforeManifest func()
}

func (s hookedFiles) Create(ctx context.Context, key string, data io.ReaderAt, size int64) error {
	if strings.HasSuffix(key, manifest.FileName) {
		s.beforeManifest()
	}
	return s.Store.Create(ctx, key, data, size)
}

func TestAPruneLeavesARunningBackupWhoseSegmentsAreOldLinks(t *testing.T) {
	t.Parallel()
	f, dir := limitedToTwenty(t, testbed.Source(t)), t.TempDir()
	files, err := filesystem.New(dir)
	must(t, err)
	f.store = files
	f.Fill(t, "q", 3)
	first := f.backUpParked(t)
	key := entryOf(t, first, "q").Segments[0].Key
	must(t, os.Chtimes(filepath.Join(dir, first.BackupID, key), time.Time{}, time.Now().AddDate(0, 0, -7)))
	f.store = hookedFiles{Store: files, beforeManifest: func() {
		_, err := catalog.Prune(t.Context(), f.archive(t), catalog.KeepPolicy{Last: 1}, true)
		must(t, err)
	}}

	m := f.backUp(t)

	f.wantUnchanged(t, m, first, 3)
	original, err := os.Stat(filepath.Join(dir, first.BackupID, key))
	must(t, err)
	link, err := os.Stat(filepath.Join(dir, m.BackupID, key))
	must(t, err)
	if keys := storagetest.Keys(t, files, m.BackupID+"/queues/"); !os.SameFile(original, link) || len(keys) != 1 {
		t.Errorf("the folder has %q, and its segment is a link: %v", keys, os.SameFile(original, link))
	}
}
