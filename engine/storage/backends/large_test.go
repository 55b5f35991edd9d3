package backends_test

import (
	"fmt"
	"hash/crc32"
	"io"
	"net/http"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"testing"

	"terraform-provider-rabbitmqbackup/engine/config"
	"terraform-provider-rabbitmqbackup/engine/storage/backends"
	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

const largeBytes = 512 << 20

// endless repeats a pattern.
type endless []byte

func (e endless) ReadAt(p []byte, offset int64) (n int, _ error) {
	for n < len(p) {
		n += copy(p[n:], e[(offset+int64(n))%int64(len(e)):])
	}
	return n, nil
}

func checksum(r io.Reader) (uint32, error) {
	sum := crc32.NewIEEE()
	_, err := io.Copy(sum, r)
	return sum.Sum32(), err
}

// It is not parallel, because it counts all that the process allocates.
func TestLargeObjectMovesInBoundedMemory(t *testing.T) {
	data := endless(storagetest.Bytes(1, 1<<20+7))
	want, err := checksum(io.NewSectionReader(data, 0, largeBytes))
	must(t, err)

	for _, settings := range []config.Storage{
		{Backend: config.BackendFilesystem, Path: t.TempDir()},
		newBucket(t, config.BackendS3),
		newBucket(t, config.BackendAzure),
		gcsSettings(serve(t, forgetfulGCS(data, want)), "bucket"),
	} {
		t.Run(settings.Backend, func(t *testing.T) {
			store, err := backends.Open(t.Context(), settings)
			must(t, err)
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)

			must(t, store.Create(t.Context(), "key", data, largeBytes))
			body, err := store.Open(t.Context(), "key")
			must(t, err)
			if got, err := checksum(body); got != want || err != nil {
				t.Errorf("read back checksum %x, %v; want %x", got, err, want)
			}
			must(t, body.Close())

			runtime.ReadMemStats(&after)
			if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 32<<20 {
				t.Errorf("moving the object allocated %d MiB", allocated>>20)
			}
			must(t, store.Delete(t.Context(), "key"))
		})
	}
}

// forgetfulGCS takes a resumable upload of data, and serves data. It stands in
// for fake-gcs-server, which would hold the object in this process's memory.
func forgetfulGCS(data endless, want uint32) http.HandlerFunc {
	var mu sync.Mutex
	received := crc32.NewIEEE()
	return func(w http.ResponseWriter, r *http.Request) {
		mu.Lock()
		defer mu.Unlock()
		switch chunk := r.Header.Get("Content-Range"); {
		case r.Method == http.MethodGet:
			w.Header().Set("Content-Length", strconv.Itoa(largeBytes))
			_, _ = io.Copy(w, io.NewSectionReader(data, 0, largeBytes))
		case chunk == "":
			w.Header().Set("Location", "http://"+r.Host+"/session")
		case strings.HasSuffix(chunk, "/*"):
			_, _ = io.Copy(received, r.Body)
			w.Header().Set("X-Http-Status-Code-Override", "308")
		default:
			if _, _ = io.Copy(received, r.Body); received.Sum32() != want {
				w.WriteHeader(http.StatusBadRequest)
			}
			_, _ = fmt.Fprint(w, "{}")
		}
	}
}
