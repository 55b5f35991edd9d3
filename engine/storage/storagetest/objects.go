package storagetest

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

func roundTrip(t *testing.T, store storage.Store) {
	for _, size := range []int{0, 1, 1<<20 + 1} {
		key, data := fmt.Sprintf("sizes/%d", size), Bytes(1, size+7)
		if err := store.Create(t.Context(), key, bytes.NewReader(data), int64(size)); err != nil {
			t.Fatal(err)
		}
		WantContent(t, store, key, data[:size])

		object, err := store.Stat(t.Context(), key)
		if err != nil || object.Key != key || object.Size != int64(size) || object.Archived ||
			time.Since(object.Modified).Abs() > 10*time.Minute {
			t.Errorf("Stat(%q) = %+v, %v", key, object, err)
		}
	}
	_, err := storage.ReadAll(t.Context(), store, "sizes/1", 0)
	WantClass(t, err, storage.ErrTooLarge)
}

func createNeverReplaces(t *testing.T, store storage.Store) {
	Create(t, store, "key", []byte("first"))
	for _, again := range [][]byte{[]byte("second"), []byte("first"), nil, Bytes(1, 2<<20)} {
		WantClass(t, storage.CreateBytes(t.Context(), store, "key", again), storage.ErrExists)
	}
	WantContent(t, store, "key", []byte("first"))
}

func racingCreates(t *testing.T, store storage.Store) {
	const rounds, writers, size = 10, 4, 32 << 10
	for round := range rounds {
		key := fmt.Sprintf("race/%d/key", round)
		var results [writers]error
		var group sync.WaitGroup
		for writer := range byte(writers) {
			group.Go(func() { results[writer] = storage.CreateBytes(t.Context(), store, key, Bytes(writer, size)) })
		}
		group.Wait()

		winners := 0
		for writer := range byte(writers) {
			if results[writer] != nil {
				WantClass(t, results[writer], storage.ErrExists)
				continue
			}
			winners++
			WantContent(t, store, key, Bytes(writer, size))
		}
		if winners != 1 {
			t.Fatalf("%d writers created %q, want 1", winners, key)
		}
	}
}

func putReplaces(t *testing.T, store storage.Store) {
	for _, content := range []string{"the first, and longest", "second", ""} {
		if err := storage.PutBytes(t.Context(), store, "a/key", []byte(content)); err != nil {
			t.Fatal(err)
		}
		WantContent(t, store, "a/key", []byte(content))
	}
}

// failingData calls fail in place of any read that reaches its second half.
type failingData struct {
	*bytes.Reader
	fail func() error
}

func (d failingData) ReadAt(p []byte, offset int64) (int, error) {
	if offset+int64(len(p)) > d.Size()/2 {
		if err := d.fail(); err != nil {
			return 0, err
		}
	}
	return d.Reader.ReadAt(p, offset)
}

func failedWritesLeaveNothing(t *testing.T, store storage.Store) {
	Create(t, store, "old", []byte("kept"))
	data := bytes.NewReader(Bytes(1, 2<<20))
	errBroken := errors.New("broken spool")

	for key, write := range map[string]func(context.Context, string, io.ReaderAt, int64) error{
		"new/key": store.Create,
		"old":     store.Put,
	} {
		WantClass(t, write(t.Context(), key, failingData{data, func() error { return errBroken }}, data.Size()), errBroken)
		WantClass(t, write(t.Context(), key, data, data.Size()+1), io.ErrUnexpectedEOF)

		ctx, cancel := context.WithCancel(t.Context())
		WantClass(t, write(ctx, key, failingData{data, func() error { cancel(); return nil }}, data.Size()), context.Canceled)
		cancel()
	}
	wantNames(t, "keys", Keys(t, store, ""), "old")
	wantNames(t, "folders", folders(t, store, ""))
	WantContent(t, store, "old", []byte("kept"))
}

func missing(t *testing.T, store storage.Store) {
	wantMissing := func(key string) {
		_, err := store.Open(t.Context(), key)
		WantClass(t, err, storage.ErrNotFound)
		_, err = store.Stat(t.Context(), key)
		WantClass(t, err, storage.ErrNotFound)
		if message := fmt.Sprint(err); !strings.Contains(message, key) || !strings.Contains(message, store.String()) {
			t.Errorf("error %q does not name the key and the store", message)
		}
		if err := store.Delete(t.Context(), key); err != nil {
			t.Error(err)
		}
		wantNames(t, "keys", Keys(t, store, "absent/"))
		wantNames(t, "folders", folders(t, store, "absent/"))
	}
	wantMissing("in/an/empty/store")

	Create(t, store, "folder/key", []byte("x"))
	for _, key := range []string{"folder", "folder/ke", "folder/key/below"} {
		wantMissing(key)
	}
	WantContent(t, store, "folder/key", []byte("x"))
}

func cancelled(t *testing.T, store storage.Store) {
	data := Bytes(1, 1<<20)
	Create(t, store, "key", data)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	body, err := store.Open(ctx, "key")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = body.Close() }()

	cancel()
	_, err = io.Copy(io.Discard, body)
	WantClass(t, err, context.Canceled)
	for _, err := range tryEverything(ctx, store, "key") {
		WantClass(t, err, context.Canceled)
	}
	WantContent(t, store, "key", data)
}

func deletion(t *testing.T, store storage.Store) {
	Create(t, store, "a/b/c", []byte("x"))
	Create(t, store, "d/e", []byte("y"))
	for range 2 {
		if err := store.Delete(t.Context(), "a/b/c"); err != nil {
			t.Fatal(err)
		}
	}
	wantNames(t, "keys", Keys(t, store, ""), "d/e")
	wantNames(t, "folders", folders(t, store, ""), "d")

	Create(t, store, "a/b/c", []byte("again"))
	WantContent(t, store, "a/b/c", []byte("again"))
}

// tryEverything returns the error of each method, by name.
func tryEverything(ctx context.Context, store storage.Store, key string) map[string]error {
	results := map[string]error{"List": nil}
	_, results["Stat"] = store.Stat(ctx, key)
	_, results["Open"] = storage.ReadAll(ctx, store, key, 1<<30)
	_, results["Folders"] = store.Folders(ctx, key+"/")
	for _, err := range store.List(ctx, key+"/") {
		results["List"] = err
	}
	results["Create"] = storage.CreateBytes(ctx, store, key, []byte("x"))
	results["Put"] = storage.PutBytes(ctx, store, key, []byte("x"))
	results["Delete"] = store.Delete(ctx, key)
	return results
}
