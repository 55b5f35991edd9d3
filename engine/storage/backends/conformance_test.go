package backends_test

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestConformance(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		storagetest.Run(t, func(t *testing.T) storage.Store {
			settings := newBucket(t, backend)
			settings.Prefix = "cluster one/prod"
			store, err := backends.Open(t.Context(), settings)
			must(t, err)
			return store
		})
	})
}

func TestPrefixIsAFolderHoweverItIsTyped(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		bucket := open(t, settings)
		storagetest.Create(t, bucket, "prod/key", []byte("inside"))
		storagetest.Create(t, bucket, "production/key", []byte("beside"))
		for _, settings.Prefix = range []string{"prod", "prod/", "/prod/"} {
			store := open(t, settings)
			storagetest.WantContent(t, store, "key", []byte("inside"))
			if keys := storagetest.Keys(t, store, ""); !slices.Equal(keys, []string{"key"}) {
				t.Errorf("prefix %q holds %q", settings.Prefix, keys)
			}
		}
		tooLong := strings.Repeat("k/", storage.MaxKeyBytes/2-1) + "k"
		storagetest.WantClass(t, storage.CreateBytes(t.Context(), open(t, settings), tooLong, nil), storage.ErrBadKey)
	})
}

func TestRacingUploadsOfManyPartsHaveOneWinner(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		store := open(t, newBucket(t, backend))
		contents := [][]byte{storagetest.Bytes(1, 2*partBytes+1), storagetest.Bytes(2, 2*partBytes)}
		results := make([]error, len(contents))
		var writers sync.WaitGroup
		for i, data := range contents {
			writers.Go(func() { results[i] = storage.CreateBytes(t.Context(), store, "key", data) })
		}
		writers.Wait()

		winner := slices.Index(results, nil)
		if winner < 0 {
			t.Fatalf("nobody won: %v", results)
		}
		storagetest.WantClass(t, results[1-winner], storage.ErrExists)
		storagetest.WantContent(t, store, "key", contents[winner])

		must(t, storage.PutBytes(t.Context(), store, "key", contents[1-winner]))
		storagetest.WantContent(t, store, "key", contents[1-winner])
	})
}

func TestUploadCancelledOnTheWireLeavesNothing(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		for _, size := range []int{1 << 20, partBytes + 1} {
			ctx, cancel := context.WithCancel(t.Context())
			store := open(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
				start, _ := io.ReadAll(io.LimitReader(r.Body, 100<<10))
				if len(start) == 100<<10 {
					cancel()
				}
				r.Body = io.NopCloser(bytes.NewReader(start))
				service.ServeHTTP(w, r)
			}))
			storagetest.WantClass(t, storage.CreateBytes(ctx, store, "key", storagetest.Bytes(1, size)), context.Canceled)
			cancel()
		}
		if keys := storagetest.Keys(t, open(t, settings), ""); len(keys) > 0 {
			t.Errorf("the bucket holds %q", keys)
		}
		if backend == config.BackendS3 {
			wantNoUnfinishedUploads(t, settings.Bucket)
		}
	})
}

func TestSmallObjectsCostOneRequestAndShareConnections(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		const objects, writers = 160, 8
		var requests, connections atomic.Int64
		var seen sync.Map
		store := open(t, through(t, newBucket(t, backend), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			requests.Add(1)
			if _, again := seen.LoadOrStore(r.RemoteAddr, true); !again {
				connections.Add(1)
			}
			service.ServeHTTP(w, r)
		}))
		storagetest.Create(t, store, "first", []byte("x"))
		requests.Store(0)

		var group errgroup.Group
		group.SetLimit(writers)
		for i := range objects {
			group.Go(func() error { return storage.CreateBytes(t.Context(), store, strings.Repeat("k", i+1), []byte("x")) })
		}
		must(t, group.Wait())
		if requests.Load() != objects || connections.Load() > objects/4 {
			t.Errorf("%d objects took %d requests on %d connections", objects, requests.Load(), connections.Load())
		}
	})
}
