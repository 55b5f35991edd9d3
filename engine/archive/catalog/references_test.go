package catalog

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/segment"
	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/message"
	"terraform-provider-rabbitmqbackup/engine/reason"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// nightJob is a backup of the stream "events" and the queue "orders", each with one new segment.
type nightJob struct {
	id string
	// base is the backup whose stream segments the job takes, without the first trimmed of them.
	base    string
	trimmed int
	status  manifest.Status
	// createdAt orders the backups.
	createdAt int64
}

// begin writes everything but the manifest. The caller calls release after any commit.
func (j nightJob) begin(ctx context.Context, a *archive.Archive) (commit func() error, release func(), err error) {
	draft := a.NewDraft(j.id, archive.WriteOptions{Compression: config.NoCompression})
	queues := []manifest.Queue{{Vhost: "/", Name: "events", QueueType: config.Stream}, {Vhost: "/", Name: "orders", QueueType: config.Classic}}
	release, first := func() {}, 0
	if j.base != "" {
		base, err := a.MarkBase(ctx, j.base, at.DiscardLog)
		if err != nil {
			return nil, release, err
		}
		release = func() { base.Release(ctx) }
		earlier, err := a.Find(ctx, j.base)
		if err != nil {
			return nil, release, err
		}
		entry := earlier.Manifest.Queues[0]
		for _, s := range entry.Segments {
			first = max(first, s.Sequence+1)
		}
		entry.Segments = entry.Segments[min(j.trimmed, len(entry.Segments)):]
		if queues[0].Segments, err = draft.Refer(ctx, base, entry); err != nil {
			return nil, release, err
		}
	}
	for i := range queues {
		record := at.Messages(1)[0]
		record.CapturedAt, record.Body = time.Now().UnixMilli(), fmt.Append(nil, j, queues[i].Name)
		if queues[i].QueueType == config.Stream {
			record = message.Message{Kind: message.FromStream, CapturedAt: record.CapturedAt, Offset: int64(first), Body: record.Body}
		}
		w := draft.NewQueueWriter(ctx, "/", queues[i].Name, segment.WriterOptions{FirstSequence: first})
		appendErr := w.Append(&record)
		written, err := w.Close()
		if err := errors.Join(appendErr, err); err != nil {
			return nil, release, err
		}
		queues[i].Segments = append(queues[i].Segments, written...)
	}
	return func() error {
		m := &manifest.Manifest{Status: manifest.Complete, CreatedAt: j.createdAt, Queues: queues}
		if j.status != "" {
			m.Status = j.status
		}
		_, err := draft.Commit(ctx, m)
		return err
	}, release, nil
}

func (j nightJob) run(ctx context.Context, a *archive.Archive) error {
	commit, release, err := j.begin(ctx, a)
	defer release()
	if err != nil {
		return err
	}
	return commit()
}

// chain stores "a", "b" and "c". Each refers to the one before, and "c" no longer to the segment in "a".
func chain(t *testing.T, store storage.Store) *archive.Archive {
	t.Helper()
	a := at.Plain(store)
	for _, job := range []nightJob{{id: "a", createdAt: 1}, {id: "b", base: "a", createdAt: 2}, {id: "c", base: "b", trimmed: 1, createdAt: 3}} {
		at.NoError(t, job.run(t.Context(), a))
	}
	return a
}

// wantWhole validates every listed backup deeply, and returns the keys that they need.
func wantWhole(t *testing.T, a *archive.Archive) map[string]bool {
	t.Helper()
	needed := map[string]bool{}
	for id, status := range statuses(t, a) {
		if status == manifest.Unfinished || status == manifest.Unreadable {
			continue
		}
		backup := at.Must(a.Find(t.Context(), id))
		at.WantEqual(t, "damage of "+id, at.Must(backup.Validate(t.Context(), true)).Damage, nil)
		needed[id+"/"+manifest.FileName] = true
		for _, object := range backup.Manifest.Objects() {
			needed[backup.Folder().KeyOf(object)] = true
		}
	}
	return needed
}

// wantNoWaste also checks that storage holds only what the listed backups need, and markers beside that.
func wantNoWaste(t *testing.T, a *archive.Archive) {
	t.Helper()
	needed := slices.Sorted(maps.Keys(wantWhole(t, a)))
	stored := slices.DeleteFunc(storagetest.Keys(t, a.Store(), ""), func(key string) bool {
		id, isMarker := strings.CutSuffix(key, manifest.DeletionMarker)
		return strings.HasPrefix(key, ".in-use/") || isMarker && slices.ContainsFunc(needed, func(k string) bool { return strings.HasPrefix(k, id) })
	})
	at.WantEqual(t, "stored keys", stored, needed)
}

func bytesUnder(t *testing.T, store storage.Store, prefix string) (total int64) {
	t.Helper()
	for object, err := range store.List(t.Context(), prefix) {
		at.NoError(t, err)
		if !strings.HasPrefix(object.Key, ".in-use/") {
			total += object.Size
		}
	}
	return total
}

// intercepted passes every request to before first, including those that only list.
type intercepted struct {
	at.Hooked

	before func(request, key string) error
}

func intercept(store storage.Store, before func(request, key string) error) *archive.Archive {
	hooked := at.Hooked{Store: store, Before: func(_ context.Context, request, key string) error { return before(request, key) }}
	return at.Plain(intercepted{hooked, before})
}

func (s intercepted) Stat(ctx context.Context, key string) (storage.Object, error) {
	if err := s.before("stat", key); err != nil {
		return storage.Object{}, err
	}
	return s.Store.Stat(ctx, key)
}

func (s intercepted) Folders(ctx context.Context, prefix string) ([]string, error) {
	if err := s.before("folders", prefix); err != nil {
		return nil, err
	}
	return s.Store.Folders(ctx, prefix)
}

func (s intercepted) List(ctx context.Context, prefix string) iter.Seq2[storage.Object, error] {
	if err := s.before("list", prefix); err != nil {
		return func(yield func(storage.Object, error) bool) { yield(storage.Object{}, err) }
	}
	return s.Store.List(ctx, prefix)
}

var (
	keepLast  = KeepPolicy{Last: 1}
	errKilled = errors.New("killed")
)

func TestSharedSegmentsStayUntilTheLastBackupThatRefersToThemGoes(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := chain(t, store)
	before, shared := bytesUnder(t, store, ""), bytesUnder(t, store, "b/queues/%2f/events/")
	var reads atomic.Int64
	counting := intercept(store, func(request, key string) error {
		if request == "open" && key != "c/"+manifest.FileName { // The newest backup is also checked for damage.
			reads.Add(1)
		}
		return nil
	})
	preview, result := at.Must(Prune(t.Context(), a, keepLast, false)), at.Must(Prune(t.Context(), counting, keepLast, true))
	at.WantEqual(t, "space", result.Space, Space{FreedBytes: before - bytesUnder(t, store, ""), SharedBytes: shared})
	at.WantEqual(t, "the dry run's space", preview.Space, result.Space)
	at.WantEqual(t, "manifests read", reads.Load(), 2)
	at.WantEqual(t, "catalog", statuses(t, a), map[string]manifest.Status{"c": manifest.Complete})
	at.WantEqual(t, "referred bytes", at.Must(List(t.Context(), a))[0].ReferredBytes, shared)
	notes := fmt.Sprint(at.Must(CheckStatus(t.Context(), a, nil, DefaultMaxAge)).Notes)
	at.WantEqual(t, "status speaks of an unfinished backup", strings.Contains(notes, "unfinished"), false)
	_, err := a.Open(t.Context(), archive.Ref{ID: "b"})
	at.WantError(t, err, archive.ErrNotFound, "was deleted")
	wantNoWaste(t, a)

	before = bytesUnder(t, store, "")
	at.WantEqual(t, "space", at.Must(Destroy(t.Context(), a, "c", at.Must(a.Find(t.Context(), "c")).Checksum)), Space{FreedBytes: before})
	at.WantEqual(t, "keys", storagetest.Keys(t, store, ""), nil)
}

func TestAnUnreadableManifestKeepsOnlyWhatItCouldReferTo(t *testing.T) {
	t.Parallel()
	for name, text := range map[string]string{"damaged": `{"format_ver`, "newer": `{"format_version": 99}`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			synctest.Test(t, func(t *testing.T) {
				store := memory.New()
				a := at.Plain(store)
				at.NoError(t, nightJob{id: "early"}.run(t.Context(), a))
				at.PutKey(t, store, "unreadable/"+manifest.FileName, []byte(text))
				for _, id := range []string{"late", "newest"} {
					time.Sleep(24 * time.Hour)
					at.NoError(t, nightJob{id: id}.run(t.Context(), a))
				}
				result := wantPruning(t, a, keepLast, []string{"early", "late"}, map[string]reason.Code{"unreadable": reason.Unreadable})
				at.WantEqual(t, "kept", storagetest.Keys(t, store, "early/"), []string{"early/queues/%2f/events/segment-0001", "early/" + manifest.DeletionMarker})
				at.WantEqual(t, "the later backup", storagetest.Keys(t, store, "late/"), nil)
				at.WantEqual(t, "doubtful bytes", result.DoubtfulBytes, bytesUnder(t, store, "early/"))
				at.WantError(t, result.Warnings[0], reason.Reason{Code: reason.Unreadable}, `"unreadable" may refer to them`, "Prune again when")
				at.WantEqual(t, "catalog", statuses(t, a), map[string]manifest.Status{"newest": manifest.Complete, "unreadable": manifest.Unreadable})
				at.WantEqual(t, "the next prune's warnings", at.Must(Prune(t.Context(), a, keepLast, true)).Warnings, result.Warnings)

				at.NoError(t, store.Delete(t.Context(), "unreadable/"+manifest.FileName))
				wantPruning(t, a, keepLast, []string{"early"}, nil)
				wantNoWaste(t, a)
			})
		})
	}
}

func TestDestroyKeepsSegmentsForAManifestThatStorageDoesNotReturn(t *testing.T) {
	t.Parallel()
	for name, failing := range map[string]func(storage.Store) storage.Store{
		"denied": func(store storage.Store) storage.Store {
			return at.Refusing(store, storage.ErrDenied, func(_, key string) bool { return key == "c/"+manifest.FileName })
		},
		"archived": func(store storage.Store) storage.Store {
			return at.Hooked{Store: store, Describe: func(o *storage.Object) { o.Archived = o.Key == "c/"+manifest.FileName }}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store := memory.New()
			a := chain(t, store)
			space := at.Must(Destroy(t.Context(), at.Plain(failing(store)), "b", at.Must(a.Find(t.Context(), "b")).Checksum))
			at.WantError(t, space.Warnings[0], nil, `backup "c" may refer to them`)
			wantNoWaste(t, a)
		})
	}
}

func TestAnIDCanBeUsedAgainWhileItsFolderHasSharedSegments(t *testing.T) {
	t.Parallel()
	for _, finished := range []bool{false, true} {
		for _, goesFirst := range []string{"b", "c"} {
			synctest.Test(t, func(t *testing.T) {
				a := chain(t, memory.New())
				wantPruning(t, a, keepLast, []string{"a", "b"}, nil)
				time.Sleep(time.Second)
				commit, _, err := nightJob{id: "b", createdAt: 4}.begin(t.Context(), a)
				at.NoError(t, err)
				at.NoError(t, nightJob{id: "newest", createdAt: 5}.run(t.Context(), a))
				if finished {
					at.NoError(t, commit())
				} else {
					_, err = deleteIDs(t.Context(), a, []string{"b"})
					at.WantError(t, err, ErrProtected, "may still be writing")
				}
				time.Sleep(25 * time.Hour)
				at.WantEqual(t, "deleted", at.Must(deleteIDs(t.Context(), a, []string{goesFirst})), []string{goesFirst})
				if wantWhole(t, a); finished || goesFirst == "b" {
					wantNoWaste(t, a)
				}
				at.Must(Prune(t.Context(), a, keepLast, true))
				at.WantEqual(t, "folders", at.Must(a.Store().Folders(t.Context(), "")), []string{"newest"})
			})
		}
	}
}

// The prune looks for "d" just before it is stored, and for its base just after another prune has deleted that.
func TestReferencesAreCountedAgainAfterABackupReplacesItsBase(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := chain(t, store)
	commit, release, err := nightJob{id: "d", base: "c", createdAt: 4}.begin(t.Context(), a)
	at.NoError(t, err)
	var recounting atomic.Bool
	lookedForD := make(chan struct{})
	var once, replaced sync.Once
	racing := afterStat{Store: intercept(store, func(request, key string) error {
		if request == "delete" && key == "b/"+manifest.FileName {
			recounting.Store(true)
		}
		if request == "stat" && key == "c/"+manifest.FileName && recounting.Load() {
			<-lookedForD
			replaced.Do(func() {
				err = commit()
				release()
				err = errors.Join(err, store.Delete(t.Context(), key))
			})
		}
		return nil
	}).Store(), then: func(key string) {
		if key == "d/"+manifest.FileName && recounting.Load() {
			once.Do(func() { close(lookedForD) })
		}
	}}
	at.Must(deleteIDs(t.Context(), at.Plain(racing), []string{"b"}))
	at.NoError(t, err)
	at.WantEqual(t, "d's segment in b is needed", wantWhole(t, a)["b/queues/%2f/events/segment-0002"], true)
}

type afterStat struct {
	storage.Store

	then func(key string)
}

func (s afterStat) Stat(ctx context.Context, key string) (storage.Object, error) {
	defer s.then(key)
	return s.Store.Stat(ctx, key)
}

// A role that may only delete cannot keep a restore from beginning, so it must keep what that restore needs.
func TestARestoreOfAJustDeletedBackupKeepsTheSegmentsThatItRefersTo(t *testing.T) {
	t.Parallel()
	store := memory.New()
	a := chain(t, store)
	b := at.Must(a.Find(t.Context(), "b"))
	release := func() {}
	_, err := deleteIDs(t.Context(), intercept(store, func(request, key string) error {
		if request == "put" {
			return storage.ErrDenied
		}
		if request == "delete" && key == "b/"+manifest.FileName {
			release = at.Must(b.MarkInUse(t.Context(), at.DiscardLog))
		}
		return nil
	}), []string{"a", "b"})
	at.WantError(t, err, errDeletedInPart, "a restore began")
	at.WantEqual(t, "damage", at.Must(b.Validate(t.Context(), true)).Damage, nil)
	at.Must(Prune(t.Context(), a, keepLast, true))
	at.WantEqual(t, "damage after another prune", at.Must(b.Validate(t.Context(), true)).Damage, nil)
	release()
}
