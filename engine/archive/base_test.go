package archive_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/archive"
	at "terraform-provider-rabbitmqbackup/engine/archive/internal/archivetest"
	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/memory"
)

var smallSegments = archive.WriteOptions{MaxBytes: 300}

func TestReferencesNameTheFolderThatHoldsEachSegment(t *testing.T) {
	t.Parallel()
	ctx, store, records := t.Context(), memory.New(), at.Messages(20)
	a := at.Plain(store)
	first := at.WriteBackup(t, a, "first", smallSegments, records[:10])
	at.WriteIncrement(t, a, "second", "first", records[10:15])
	for object, err := range store.List(ctx, "second/") {
		at.NoError(t, err)
		if !strings.HasSuffix(object.Key, manifest.FileName) {
			at.PutKey(t, store, strings.Replace(object.Key, "second", "renamed", 1), at.ReadKey(t, store, object.Key))
		}
	}
	at.PutKey(t, store, "renamed/manifest.json", at.ReadKey(t, store, "second/manifest.json"))

	third := at.WriteIncrement(t, a, "third", "renamed", records[15:])
	at.WantRecords(t, a, "third", records)
	referred := third.Manifest.Referred()
	at.WantEqual(t, "referred", []any{referred.Holders, referred.Messages, third.Manifest.FormatVersion}, []any{[]string{"first", "renamed"}, int64(15), 2})
	at.WantEqual(t, "valid", at.Must(third.Validate(ctx, true)).Valid, true)

	draft := a.NewDraft("fourth", smallSegments)
	at.NoError(t, store.Delete(ctx, "first/"+first.Manifest.Queues[0].Segments[0].Key))
	damage := at.Must(third.Validate(ctx, false)).Damage
	at.WantEqual(t, "damage", []any{len(damage), damage[0].StoredIn}, []any{1, "first"})
	_, err := at.ReadSegments(ctx, third, third.Manifest.Queues[0].Segments)
	at.WantError(t, err, archive.ErrDamaged, `earlier backup "first" is missing`)
	_, err = draft.Commit(ctx, &manifest.Manifest{Status: manifest.Complete, Queues: third.Manifest.Queues})
	if err == nil || !strings.Contains(err.Error(), `earlier backup "first" is missing`) {
		t.Fatalf("committing a lost reference gave %v", err)
	}
}

func TestReferRefusesOrCopiesWhatAReferenceWouldNotProtect(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		of      string
		edit    func(*storage.Object)
		refusal string
	}{
		"resized":         {"first/queues/", func(o *storage.Object) { o.Size++ }, "the manifest says"},
		"rewritten":       {"first/queues/", func(o *storage.Object) { o.Modified = o.Modified.Add(time.Hour) }, "modified after"},
		"archived":        {"first/queues/", func(o *storage.Object) { o.Archived = true }, "archive tier"},
		"expiring":        {"first/queues/", func(o *storage.Object) { o.Expires = true }, ""},
		"new ones expire": {".in-use/", func(o *storage.Object) { o.Expires = true }, ""},
		"new ones locked": {".in-use/", func(o *storage.Object) { o.Lock = "retained" }, ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			store, records := memory.New(), at.Messages(10)
			entry := at.WriteBackup(t, at.Plain(store), "first", smallSegments, records).Manifest.Queues[0]
			a := at.Plain(at.Hooked{Store: store, Describe: func(o *storage.Object) {
				if strings.HasPrefix(o.Key, c.of) {
					c.edit(o)
				}
			}})
			base := at.Must(a.MarkBase(t.Context(), "first", at.DiscardLog))
			defer base.Release(t.Context())
			draft := a.NewDraft("second", smallSegments)
			segments, err := draft.Refer(t.Context(), base, entry)
			if c.refusal != "" {
				if err == nil || !strings.Contains(err.Error(), c.refusal) {
					t.Fatalf("got %v, want %q", err, c.refusal)
				}
				return
			}
			at.NoError(t, err)
			entry.Segments = segments
			second := at.Must(draft.Commit(t.Context(), &manifest.Manifest{Queues: []manifest.Queue{entry}}))
			at.WantEqual(t, "references", second.Manifest.Referred().Segments, 0)
			at.WantRecords(t, a, "second", records)
		})
	}
}

func TestASegmentThatLooksAMomentNewerThanItsManifestIsReused(t *testing.T) {
	t.Parallel()
	store := memory.New()
	at.WriteBackup(t, at.Plain(store), "first", smallSegments, at.Messages(1))
	a := at.Plain(at.Hooked{Store: store, Describe: func(o *storage.Object) {
		if strings.HasPrefix(o.Key, "first/queues/") {
			o.Modified = o.Modified.Add(time.Second)
		}
	}})
	at.WantEqual(t, "references", at.WriteIncrement(t, a, "second", "first", nil).Manifest.Referred().Segments, 1)
}

func TestABackupUnderAUsedIDLeavesWhatOthersReferTo(t *testing.T) {
	t.Parallel()
	ctx, store, records := t.Context(), memory.New(), at.Messages(15)
	a := at.Plain(store)
	at.WriteBackup(t, a, "monday", smallSegments, records[:10])
	tuesday := at.WriteIncrement(t, a, "tuesday", "monday", records[10:])
	at.NoError(t, store.Delete(ctx, "monday/manifest.json"))

	base := at.Must(a.MarkBase(ctx, "tuesday", at.DiscardLog))
	defer base.Release(ctx)
	abandoned := a.NewDraft("monday", smallSegments)
	at.NoError(t, abandoned.Discard(ctx, at.Must(abandoned.Refer(ctx, base, tuesday.Manifest.Queues[0]))))

	public, _ := at.NewKey()
	encrypted := at.Must(archive.New(store, public))
	again := at.WriteBackup(t, encrypted, "monday", smallSegments, records)
	at.NoError(t, encrypted.NewDraft("monday", smallSegments).DiscardUnencrypted(ctx, again))
	at.WantRecords(t, a, "tuesday", records)
	for object := range store.List(ctx, "monday/definitions/") {
		at.WantEqual(t, object.Key+" is encrypted", strings.HasSuffix(object.Key, manifest.AgeExtension), true)
	}
}

// ruledStore is a bucket with rules that show on no object.
type ruledStore struct {
	storage.Store

	rules storage.Rules
	err   error
}

func (s ruledStore) Rules(context.Context) (storage.Rules, error) { return s.rules, s.err }

func TestABucketsRulesDecideBetweenReferencesAndCopies(t *testing.T) {
	t.Parallel()
	expiring := func(prefix string) storage.Rules {
		return storage.Rules{Expires: func(o storage.Object) bool { return strings.HasPrefix(o.Key, prefix) }}
	}
	for name, c := range map[string]struct {
		store  ruledStore
		refers bool
	}{
		"none":               {ruledStore{}, true},
		"other files expire": {ruledStore{rules: expiring("logs/")}, true},
		"the base expires":   {ruledStore{rules: expiring("first/")}, false},
		"locked":             {ruledStore{rules: storage.Rules{Locks: true}}, false},
		"unknown":            {ruledStore{err: storage.ErrDenied}, false},
	} {
		c.store.Store = memory.New()
		a, records := at.Plain(c.store), at.Messages(4)
		at.WriteBackup(t, a, "first", smallSegments, records[:2])
		at.WantEqual(t, name, at.WriteIncrement(t, a, "second", "first", records[2:]).Manifest.Referred().Segments > 0, c.refers)
		at.WantRecords(t, a, "second", records)
	}
}
