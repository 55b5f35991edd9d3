package spool

import (
	"os"
	"sync/atomic"
	"time"
)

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
