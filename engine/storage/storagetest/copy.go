package storagetest

import (
	"slices"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

func copying(t *testing.T, store storage.Store) {
	copier, ok := store.(storage.Copier)
	if !ok {
		t.Fatalf("%T cannot copy", store)
	}
	// A queue's folder has percent signs, which a service must not decode.
	const from, to = "old/%2f/a+b c~1/segment", "new/%2f/a+b c~1/segment"
	data := Bytes(1, 1<<20+1)
	Create(t, store, from, data)
	Create(t, store, "taken", []byte("first"))
	if err := copier.Copy(t.Context(), from, to); err != nil {
		t.Fatal(err)
	}

	WantClass(t, copier.Copy(t.Context(), from, "taken"), storage.ErrExists)
	WantContent(t, store, "taken", []byte("first"))
	WantClass(t, copier.Copy(t.Context(), "missing", "nothing"), storage.ErrNotFound)
	WantClass(t, copier.Copy(t.Context(), from, "../outside"), storage.ErrBadKey)
	WantClass(t, copier.Copy(t.Context(), "../outside", "nothing"), storage.ErrBadKey)

	if err := storage.PutBytes(t.Context(), store, from, []byte("replaced")); err != nil {
		t.Fatal(err)
	}
	if err := store.Delete(t.Context(), from); err != nil {
		t.Fatal(err)
	}
	WantContent(t, store, to, data)
	if keys := Keys(t, store, ""); !slices.Equal(keys, []string{to, "taken"}) {
		t.Errorf("the store holds %q", keys)
	}
}
