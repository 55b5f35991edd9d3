package spool

import (
	"bytes"
	"io"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"terraform-provider-rabbitmqbackup/engine/storage/storagetest"
)

func TestAnAsyncWriterWritesEveryByteInWholeChunks(t *testing.T) {
	t.Parallel()
	data := storagetest.Bytes(1, 3*chunkBytes)
	var got bytes.Buffer
	rapid.Check(t, func(t *rapid.T) {
		got.Reset()
		r := newAsyncWriter(func(p []byte) (int, error) {
			if got.Len()%chunkBytes != 0 {
				return 0, io.ErrShortWrite
			}
			return got.Write(p)
		}, func(time.Duration) {})
		defer r.close()
		sent := 0
		for _, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, chunkBytes/2 - 1, chunkBytes / 2, chunkBytes, len(data)}), 0, 5).Draw(t, "sizes") {
			sent += must(r.Write(data[sent:min(sent+size, len(data))]))
		}
		if err := r.flush(); err != nil || !bytes.Equal(got.Bytes(), data[:sent]) {
			t.Fatalf("%d of %d bytes arrived: %v", got.Len(), sent, err)
		}
	})
}

func TestOnlyADiskThatFallsBehindEndsDirectWrites(t *testing.T) {
	t.Parallel()
	const reading = 100 * time.Millisecond
	for writing, wantDirect := range map[time.Duration]bool{reading / 2: true, 3 * reading: false} {
		synctest.Test(t, func(t *testing.T) {
			var direct directIO
			r := newAsyncWriter(func(p []byte) (int, error) {
				time.Sleep(writing)
				return len(p), nil
			}, direct.noteWait)
			defer r.close()
			for range 2 {
				must(r.Write(make([]byte, chunkBytes)))
				time.Sleep(reading)
			}
			if got := !direct.disabled.Load(); got != wantDirect {
				t.Errorf("still direct at %v: %v", writing, got)
			}
		})
	}
}
