package spool

import (
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// chunkBytes is a huge page, and a multiple of any sector, as direct writes need.
	chunkBytes = 2 << 20
	// maxAsyncWriters bounds their memory. A few keep any disk busy.
	maxAsyncWriters = 4
)

// asyncWriter writes whole chunks from another goroutine, so that its caller can
// hash the next chunk while the disk takes the previous one.
type asyncWriter struct {
	out func(chunk []byte) (int, error)
	// onWait is told how long the caller had to wait for out.
	onWait           func(time.Duration)
	filling, writing []byte
	running          sync.WaitGroup
	// err is the result of the last write to out. Only read it after running.Wait.
	err error
}

var asyncWriters = sync.Pool{New: func() any { return &asyncWriter{filling: newChunk(), writing: newChunk()} }}

func newAsyncWriter(out func([]byte) (int, error), onWait func(time.Duration)) *asyncWriter {
	w := asyncWriters.Get().(*asyncWriter)
	w.out, w.onWait, w.filling = out, onWait, w.filling[:0]
	return w
}

// close drops what has not been flushed, and returns when out is no longer in use.
func (w *asyncWriter) close() {
	w.running.Wait()
	w.out, w.onWait, w.err = nil, nil, nil
	asyncWriters.Put(w)
}

func (w *asyncWriter) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		n := min(len(rest), chunkBytes-len(w.filling))
		if w.filling, rest = append(w.filling, rest[:n]...), rest[n:]; len(w.filling) < chunkBytes {
			break
		}
		if err := w.startWrite(); err != nil {
			return 0, err
		}
	}
	return len(p), nil
}

// flush returns when out has every byte.
func (w *asyncWriter) flush() error {
	if err := w.startWrite(); err != nil {
		return err
	}
	w.running.Wait()
	return w.err
}

func (w *asyncWriter) startWrite() error {
	began := time.Now()
	if w.running.Wait(); w.err != nil {
		return w.err
	}
	w.onWait(time.Since(began))
	w.filling, w.writing = w.writing[:0], w.filling
	w.running.Go(func() { _, w.err = w.out(w.writing) })
	return nil
}

const (
	// maxDirectLoss is how much longer a job may wait for the disk than direct writes have saved.
	maxDirectLoss = 100 * time.Millisecond
	// directSaving is about what the page cache spends on a chunk.
	directSaving = time.Millisecond
)

// directIO writes chunks without the page cache, which saves a copy. A disk with
// high latency is faster through the cache, so directIO disables itself once waiting
// has cost more time than it saved.
type directIO struct {
	// loss is the time waited less the time saved, in nanoseconds.
	loss     atomic.Int64
	disabled atomic.Bool
}

func (d *directIO) noteWait(wait time.Duration) {
	if d.loss.Add(int64(wait)) > int64(maxDirectLoss) {
		d.disabled.Store(true)
	}
}

// write reports whether it wrote p. No other read or write of file may be under way.
func (d *directIO) write(file *os.File, p []byte, offset int64) bool {
	if d.disabled.Load() || len(p) != chunkBytes || offset%chunkBytes != 0 {
		return false
	}
	// Not every file system supports it. If the disk is at fault, the ordinary write will fail too.
	if writeDirect(file, p, offset) != nil {
		d.disabled.Store(true)
		return false
	}
	d.loss.Add(-int64(directSaving))
	return true
}
