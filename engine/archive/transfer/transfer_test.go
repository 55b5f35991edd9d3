package transfer

import (
	"bytes"
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"

	"terraform-provider-rabbitmqbackup/engine/archive"
	"terraform-provider-rabbitmqbackup/engine/archive/catalog"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/filesystem"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

const (
	manifestKey = "b/manifest.json"
	// objects is how many a source has: five segments and the definitions.
	objects = 6
)

var errFault = errors.New("the test's fault")

// newSource returns a store with the backup "b", which has a segment for each of five records.
func newSource(t *testing.T, edits ...func(*manifest.Manifest)) storage.Store {
	t.Helper()
	store := memory.New()
	at.WriteBackup(t, at.Plain(store), "b", archive.WriteOptions{MaxBytes: 1}, at.Messages(objects-1), edits...)
	return store
}

func open(t *testing.T, store storage.Store) *archive.Backup {
	t.Helper()
	return at.Must(at.Plain(store).Find(t.Context(), "b"))
}

func segmentKey(t *testing.T, store storage.Store, i int) string {
	t.Helper()
	return "b/" + open(t, store).Manifest.Queues[0].Segments[i].Key
}

func run(t *testing.T, from, to storage.Store) (*Result, error) {
	t.Helper()
	return Copy(t.Context(), open(t, from), to, t.TempDir(), at.DiscardLog)
}

func files(t *testing.T, store storage.Store) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, key := range storagetest.Keys(t, store, "") {
		all[key] = string(at.ReadKey(t, store, key))
	}
	return all
}

// wantCopy copies, and checks the counts of copied, replaced and skipped objects, and every stored byte.
func wantCopy(t *testing.T, from, to storage.Store, want [3]int) *Result {
	t.Helper()
	result, err := run(t, from, to)
	at.NoError(t, err)
	at.WantEqual(t, "counts", [3]int{result.Copied.Objects, result.Replaced.Objects, result.Skipped.Objects}, want)
	at.WantEqual(t, "files", files(t, to), files(t, from))
	return result
}

func wantRefusal(t *testing.T, from, to storage.Store, class error, phrases ...string) {
	t.Helper()
	before := files(t, to)
	_, err := run(t, from, to)
	at.WantError(t, err, class, phrases...)
	at.WantEqual(t, "files", files(t, to), before)
}

// beforeCreating calls do once, before the first create of key.
func beforeCreating(store storage.Store, key string, do func()) storage.Store {
	once := sync.OnceFunc(do)
	return at.Hooked{Store: store, Before: func(_ context.Context, request, asked string) error {
		if request == "create" && asked == key {
			once()
		}
		return nil
	}}
}

func TestTheManifestKeepsItsBytes(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	at.PutKey(t, from, manifestKey, bytes.Replace(at.ReadKey(t, from, manifestKey), []byte("{"), []byte(`{"of_a_later_release":1,`), 1))
	result := wantCopy(t, from, memory.New(), [3]int{objects, 0, 0})
	at.WantEqual(t, "checksum", result.ManifestChecksum, open(t, from).Checksum)
}

func TestACopyThatFailsAtAnyWriteIsNoBackupAndResumes(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	for allowed := range int64(objects + 1) {
		to := memory.New()
		var creates atomic.Int64
		_, err := run(t, from, at.Refusing(to, errFault, func(request, _ string) bool { return request == "create" && creates.Add(1) > allowed }))
		at.WantError(t, err, errFault, "in the destination")
		_, err = at.Plain(to).Find(t.Context(), "b")
		at.WantError(t, err, archive.ErrNotFound)
		stored := len(files(t, to))
		at.WantEqual(t, "already there", wantCopy(t, from, to, [3]int{objects - stored, 0, stored}).AlreadyThere, false)
	}
}

func TestWrongObjectsAreReplaced(t *testing.T) {
	t.Parallel()
	for _, finished := range []bool{true, false} {
		from, to := newSource(t), memory.New()
		wantCopy(t, from, to, [3]int{objects, 0, 0})
		at.FlipBit(t, to, segmentKey(t, from, 0), 77)
		at.PutKey(t, to, segmentKey(t, from, 1), []byte("short"))
		at.NoError(t, to.Delete(t.Context(), segmentKey(t, from, 2)))
		if !finished {
			at.NoError(t, to.Delete(t.Context(), manifestKey))
		}
		at.WantEqual(t, "already there", wantCopy(t, from, to, [3]int{1, 2, objects - 3}).AlreadyThere, finished)
		wantCopy(t, from, to, [3]int{0, 0, objects})
	}
}

func TestAnotherBackupUnderTheIDIsLeftAlone(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	// The other backup has the same definitions. It has fewer segments, or more.
	for _, records := range [][]message.Message{at.Messages(3)[1:], at.Messages(9)} {
		to := memory.New()
		at.WriteBackup(t, at.Plain(to), "b", archive.WriteOptions{MaxBytes: 1}, records)
		wantRefusal(t, from, to, ErrTaken, "different manifest", "another prefix")
		at.NoError(t, to.Delete(t.Context(), manifestKey))
		wantRefusal(t, from, to, ErrTaken, "unfinished backup", "another prefix")
	}
}

func TestAWriterThatComesFirstKeepsItsFile(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	for _, key := range []string{segmentKey(t, from, 2), manifestKey} {
		to := memory.New()
		_, err := run(t, from, beforeCreating(to, key, func() { at.PutKey(t, to, key, []byte("other")) }))
		at.WantError(t, err, ErrTaken)
		at.WantEqual(t, key, files(t, to)[key], "other")

		to = memory.New()
		wantCopy(t, from, beforeCreating(to, key, func() { at.PutKey(t, to, key, at.ReadKey(t, from, key)) }), [3]int{objects, 0, 0})
	}
}

func TestAnObjectThatIsDeletedDuringTheCopyStopsTheManifest(t *testing.T) {
	t.Parallel()
	from, to := newSource(t), memory.New()
	first := segmentKey(t, from, 0)
	at.PutKey(t, to, first, at.ReadKey(t, from, first))
	_, err := run(t, from, beforeCreating(to, segmentKey(t, from, 1), func() { at.NoError(t, to.Delete(t.Context(), first)) }))
	at.WantError(t, err, nil, "is missing", "Copy the backup again")
	at.WantEqual(t, "manifest", files(t, to)[manifestKey], "")
	wantCopy(t, from, to, [3]int{1, 0, objects - 1})
}

func TestADamagedSourceIsRefused(t *testing.T) {
	t.Parallel()
	from, to := newSource(t), memory.New()
	key := segmentKey(t, from, 3)
	at.FlipBit(t, from, key, 77)
	_, err := run(t, from, to)
	at.WantError(t, err, archive.ErrDamaged, "in the source", "segment-0004", "does not match its checksum")
	at.WantEqual(t, "the damaged object and the manifest", files(t, to)[key]+files(t, to)[manifestKey], "")

	at.NoError(t, from.Delete(t.Context(), key))
	wantRefusal(t, from, memory.New(), archive.ErrDamaged, "in the source", "is missing")
	from = newSource(t)
	at.RewriteManifest(t, from, "b", func(m *manifest.Manifest) { m.TotalMessages++ })
	wantRefusal(t, from, memory.New(), archive.ErrDamaged, "has totals of")
}

func TestOnlyAFinishedBackupOfThisToolIsCopied(t *testing.T) {
	t.Parallel()
	from := newSource(t, func(m *manifest.Manifest) { m.Status = manifest.Running })
	wantRefusal(t, from, memory.New(), ErrRunning, "stop its job")
	at.PutKey(t, from, manifestKey, []byte(`{"backup_id":"b","created_at":1,"queues":[]}`))
	wantRefusal(t, from, memory.New(), manifest.ErrFormat, "another tool")
	wantCopy(t, newSource(t, func(m *manifest.Manifest) { m.Status = manifest.Partial }), memory.New(), [3]int{objects, 0, 0})
}

func TestAManifestThatChangesAfterItWasCheckedIsRefused(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	checked := open(t, from)
	at.RewriteManifest(t, from, "b", func(m *manifest.Manifest) { m.SourceCluster = "other" })
	_, err := Copy(t.Context(), checked, memory.New(), "", at.DiscardLog)
	at.WantError(t, err, archive.ErrChecksum)
}

func TestTheSourceIsRecognisedUnderAnotherName(t *testing.T) {
	t.Parallel()
	dir, link := t.TempDir(), filepath.Join(t.TempDir(), "link")
	at.NoError(t, os.Symlink(dir, link))
	from := at.Must(filesystem.New(dir))
	wantCopy(t, newSource(t), from, [3]int{objects, 0, 0})
	wantRefusal(t, from, at.Must(filesystem.New(link)), ErrSameStorage)
}

func TestTheSourceIsMarkedWhereItCanBe(t *testing.T) {
	t.Parallel()
	from := newSource(t)
	var pruned error
	to := beforeCreating(memory.New(), manifestKey, func() { _, pruned = catalog.Destroy(t.Context(), at.Plain(from), "b", open(t, from).Checksum) })
	wantCopy(t, from, to, [3]int{objects, 0, 0})
	at.WantError(t, pruned, catalog.ErrProtected, "being copied")

	readOnly := at.Refusing(from, storage.ErrDenied, func(request, _ string) bool { return request != "open" })
	wantCopy(t, readOnly, memory.New(), [3]int{objects, 0, 0})
	wantCopy(t, readOnly, to, [3]int{0, 0, objects})
}

func TestAnArchivedObjectIsNeitherReplacedNorCalledVerified(t *testing.T) {
	t.Parallel()
	from, to := newSource(t), memory.New()
	wantCopy(t, from, to, [3]int{objects, 0, 0})
	key := segmentKey(t, from, 0)
	cold := at.Refusing(to, storage.ErrArchived, func(_, asked string) bool { return asked == key })
	result := at.Must(run(t, from, cold))
	at.WantEqual(t, "archived and skipped", [2]int{result.Archived.Objects, result.Skipped.Objects}, [2]int{1, objects - 1})

	at.NoError(t, to.Delete(t.Context(), manifestKey))
	_, err := run(t, from, cold)
	at.WantError(t, err, nil, "in the destination", "back online")
}

func largeRecords(count, size int) []message.Message {
	records := at.Messages(count)
	for i := range records {
		records[i].Body = at.Noise(size + i)
	}
	return records
}

func TestLargeObjectsAreSentAFewAtATime(t *testing.T) {
	t.Parallel()
	from := memory.New()
	at.WriteBackup(t, at.Plain(from), "b", archive.WriteOptions{MaxBytes: 1}, largeRecords(3*segment.TransfersAtOnce, spool.SmallBytes))
	synctest.Test(t, func(t *testing.T) {
		var waiting, atOnce atomic.Int64
		proceed := make(chan struct{})
		to := at.Hooked{Store: memory.New(), Before: func(_ context.Context, request, key string) error {
			if request == "create" && strings.Contains(key, "segment-") {
				waiting.Add(1)
				<-proceed
			}
			return nil
		}}
		go func() {
			synctest.Wait()
			atOnce.Store(waiting.Load())
			close(proceed)
		}()
		wantCopy(t, from, to, [3]int{3*segment.TransfersAtOnce + 1, 0, 0})
		at.WantEqual(t, "uploads at once", atOnce.Load(), segment.TransfersAtOnce)
	})
}

func TestALargeObjectIsNotHeldInMemory(t *testing.T) { //nolint:paralleltest // It counts the process's allocations.
	from, to := at.Must(filesystem.New(t.TempDir())), at.Must(filesystem.New(t.TempDir()))
	records := largeRecords(24, 1<<20)
	at.WriteBackup(t, at.Plain(from), "b", archive.WriteOptions{Compression: config.NoCompression}, records)
	if allocated := at.AllocatedBy(func() { at.Must(run(t, from, to)) }); allocated > 6<<20 {
		t.Errorf("copying a segment of 24 MiB allocated %d bytes", allocated)
	}
	at.WantRecords(t, at.Plain(to), "b", records)
}
