package backends_test

import (
	"io"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage"
	"terraform-provider-rabbitmqbackup/engine/storage/cloud"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

// sizes are those of an upload in one request and of one in parts.
var sizes = []int{300 << 10, partBytes + 1}

func TestEveryRequestIsRetried(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		var mu sync.Mutex
		attempts := map[string]int{}
		store := open(t, through(t, newBucket(t, backend), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			mu.Lock()
			defer mu.Unlock()
			request := r.Method + r.RequestURI
			switch attempts[request]++; attempts[request] {
			case 1:
				w.WriteHeader(http.StatusInternalServerError)
			case 2:
				dropConnection()
			default:
				service.ServeHTTP(w, r)
			}
		}))
		data := storagetest.Bytes(1, sizes[0])
		storagetest.Create(t, store, "a/key", data)
		storagetest.WantContent(t, store, "a/key", data)
		_, err := store.Stat(t.Context(), "a/key")
		must(t, err)
		must(t, store.Delete(t.Context(), "a/key"))
		if keys := storagetest.Keys(t, store, ""); len(keys) > 0 {
			t.Errorf("the bucket holds %q", keys)
		}
	})
}

func TestServerRefusesDamagedUploadsAndTheyAreSentAgain(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		for _, size := range sizes {
			var damaged atomic.Bool
			store := open(t, through(t, newBucket(t, backend), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
				if (r.ContentLength > 100<<10 || r.ContentLength < 0) && !damaged.Swap(true) {
					flipBit(r)
				}
				service.ServeHTTP(w, r)
			}))
			data := storagetest.Bytes(1, size)
			storagetest.Create(t, store, "key", data)
			storagetest.WantContent(t, store, "key", data)
			if !damaged.Load() {
				t.Error("no upload was damaged")
			}
		}
	})
}

func TestCreateKnowsItsOwnObjectAfterALostResponse(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		for _, size := range sizes {
			settings := newBucket(t, backend)
			direct := open(t, settings)
			var lost atomic.Bool
			store := open(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
				response := answer(r, service)
				if _, err := direct.Stat(r.Context(), "key"); err == nil && isWrite(r) && !lost.Swap(true) {
					dropConnection()
				}
				relay(w, response, response.Body.Len())
			}))
			data := storagetest.Bytes(1, size)
			storagetest.Create(t, store, "key", data)
			storagetest.WantContent(t, direct, "key", data)
			if !lost.Load() {
				t.Error("no response was lost")
			}
		}
	})
}

func TestRetriedCreateDoesNotClaimAnotherWritersEqualObject(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		rival := open(t, settings)
		var overtaken atomic.Bool
		store := open(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if isWrite(r) && !overtaken.Swap(true) {
				if err := storage.CreateBytes(t.Context(), rival, "key", []byte("same")); err != nil {
					t.Error(err)
				}
				dropConnection()
			}
			service.ServeHTTP(w, r)
		}))
		storagetest.WantClass(t, storage.CreateBytes(t.Context(), store, "key", []byte("same")), storage.ErrExists)
	})
}

func TestDroppedDownloadResumesAsOftenAsItAdvances(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		const pieces, piece = 25, 20_000
		settings, data := newBucket(t, backend), storagetest.Bytes(1, pieces*piece)
		storagetest.Create(t, open(t, settings), "key", data)
		var requests atomic.Int64
		store := open(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			requests.Add(1)
			if !relay(w, answer(r, service), piece) {
				dropConnection()
			}
		}))
		storagetest.WantContent(t, store, "key", data)
		if requests.Load() != pieces {
			t.Errorf("%d pieces took %d requests", pieces, requests.Load())
		}
	})
}

func TestDownloadNeverJoinsTwoVersions(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		direct := open(t, settings)
		storagetest.Create(t, direct, "key", storagetest.Bytes(1, 1000))
		replace := sync.OnceValue(func() error { return storage.PutBytes(t.Context(), direct, "key", storagetest.Bytes(2, 1000)) })
		store := open(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if !relay(w, answer(r, service), 500) && replace() == nil {
				dropConnection()
			}
		}))
		_, err := storage.ReadAll(t.Context(), store, "key", 1000)
		wantMessage(t, err, "changed while it was being read")
	})
}

func TestWatchdogEndsStalledTransfers(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings := newBucket(t, backend)
		storagetest.Create(t, open(t, settings), "old", storagetest.Bytes(1, 1000))
		opts := quick()
		opts.Stall = 200 * time.Millisecond
		store := openWith(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			switch {
			case r.Method == http.MethodGet && r.Header.Get("Range")+r.Header.Get("X-Ms-Range") == "":
				relay(w, answer(r, service), 10)
			case r.Method == http.MethodGet:
				relay(w, answer(r, service), 0)
			}
			<-t.Context().Done()
		}), opts)

		_, err := storage.ReadAll(t.Context(), store, "old", 1000)
		storagetest.WantClass(t, err, cloud.ErrStalled)
		storagetest.WantClass(t, storage.PutBytes(t.Context(), store, "new", storagetest.Bytes(1, partBytes)), cloud.ErrStalled)
		_, err = store.Folders(t.Context(), "")
		storagetest.WantClass(t, err, cloud.ErrStalled)
	})
}

func TestDownloadContinuesAfterAStall(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		settings, data := newBucket(t, backend), storagetest.Bytes(1, 1000)
		storagetest.Create(t, open(t, settings), "key", data)
		opts := quick()
		opts.Stall = 2 * time.Second
		store := openWith(t, through(t, settings, func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if !relay(w, answer(r, service), 500) {
				<-t.Context().Done()
			}
		}), opts)
		storagetest.WantContent(t, store, "key", data)
	})
}

func TestFailedPartIsSentAgainAlone(t *testing.T) {
	eachCloud(t, func(t *testing.T, backend string) {
		size := 2*partBytes + 1
		if backend == config.BackendGCS {
			size = 16<<20 + 1 // Its chunks have a size of their own.
		}
		var large atomic.Int64
		var failed atomic.Bool
		store := open(t, through(t, newBucket(t, backend), func(w http.ResponseWriter, r *http.Request, service http.Handler) {
			if r.ContentLength == 1 && !failed.Swap(true) {
				_, _ = io.Copy(io.Discard, r.Body)
				w.WriteHeader(http.StatusServiceUnavailable)
				return
			}
			if r.ContentLength >= partBytes {
				large.Add(r.ContentLength)
			}
			service.ServeHTTP(w, r)
		}))
		data := storagetest.Bytes(1, size)
		storagetest.Create(t, store, "key", data)
		storagetest.WantContent(t, store, "key", data)
		if !failed.Load() || large.Load() != int64(size-1) {
			t.Errorf("the last byte failed: %v; the other %d were sent as %d", failed.Load(), size-1, large.Load())
		}
	})
}
