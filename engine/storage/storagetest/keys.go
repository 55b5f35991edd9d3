package storagetest

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

func oddKeys(t *testing.T, store storage.Store) {
	names := []string{
		"%2f", "%2F%25", "%", "%2e%2e", "a b", "a+b", "a%20b", "a&b=c;d", "#1", "it's", "[x]{y}", "~$@!,", ".hidden", "a..b",
		"größe-注文-🐇", strings.Repeat("n", storage.MaxNameBytes),
	}
	slices.Sort(names)
	for _, name := range names {
		key := "odd/" + name + "/" + name
		Create(t, store, key, []byte(name))
		WantContent(t, store, key, []byte(name))
		wantNames(t, "keys", Keys(t, store, "odd/"+name+"/"), key)
	}
	wantNames(t, "folders", folders(t, store, "odd/"), names...)

	long := strings.Repeat(strings.Repeat("k", 199)+"/", 4) + "end"
	Create(t, store, long, []byte("long"))
	WantContent(t, store, long, []byte("long"))

	for _, key := range Keys(t, store, "") {
		if err := store.Delete(t.Context(), key); err != nil {
			t.Error(err)
		}
	}
	wantNames(t, "keys", Keys(t, store, ""))
}

func badKeys(t *testing.T, store storage.Store) {
	for _, key := range []string{
		"", ".", "..", "../outside", "a/../../outside", "/absolute", "a//b", "a/", "a/./b", `a\b`, "a\x00b", "a\nb", "\xff",
		strings.Repeat("n", storage.MaxNameBytes+1), strings.Repeat("k/", storage.MaxKeyBytes/2) + "k",
	} {
		for _, err := range tryEverything(t.Context(), store, key) {
			WantClass(t, err, storage.ErrBadKey)
		}
	}
	_, err := store.Folders(t.Context(), "no-slash")
	WantClass(t, err, storage.ErrBadKey)
	wantNames(t, "keys", Keys(t, store, ""))
}

func listing(t *testing.T, store storage.Store) {
	keys := []string{"a-b/one", "a.txt", "a/b/deep", "a/c/deep", "a/one", "ab/one", "top"}
	for _, key := range slices.Backward(keys) {
		Create(t, store, key, []byte(key))
	}
	wantNames(t, "keys", Keys(t, store, ""), keys...)
	wantNames(t, "keys", Keys(t, store, "a/"), "a/b/deep", "a/c/deep", "a/one")
	wantNames(t, "folders", folders(t, store, ""), "a", "a-b", "ab")
	wantNames(t, "folders", folders(t, store, "a/"), "b", "c")
	wantNames(t, "folders", folders(t, store, "a/b/"))

	for object, err := range store.List(t.Context(), "a/") {
		if err != nil || object.Size != int64(len(object.Key)) || object.Modified.IsZero() || object.Archived {
			t.Errorf("List yielded %+v, %v", object, err)
		}
		if object.Key == "a/c/deep" {
			break // A listing that went on would panic.
		}
	}
}

// longListing needs more than one page from every service.
func longListing(t *testing.T, store storage.Store) {
	var keys, names []string
	var group errgroup.Group
	group.SetLimit(16)
	for i := range 1010 {
		name := fmt.Sprintf("%04d", i)
		key := "many/" + name + "/key"
		keys, names = append(keys, key), append(names, name)
		group.Go(func() error { return storage.CreateBytes(t.Context(), store, key, nil) })
	}
	if err := group.Wait(); err != nil {
		t.Fatal(err)
	}
	wantNames(t, "keys", Keys(t, store, "many/"), keys...)
	wantNames(t, "folders", folders(t, store, "many/"), names...)
}

func folders(t *testing.T, store storage.Store, prefix string) []string {
	t.Helper()
	names, err := store.Folders(t.Context(), prefix)
	if err != nil {
		t.Fatal(err)
	}
	return names
}

func wantNames(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got %d %s %q, want %d: %q", len(got), what, got[:min(len(got), 20)], len(want), want[:min(len(want), 20)])
	}
}
