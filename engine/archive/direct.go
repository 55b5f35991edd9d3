package archive

import (
	"os"
	"sync/atomic"
	"time"
)

const (
	// directPatience is how long a job may wait for the disk, beyond what it has saved.
	directPatience = 100 * time.Millisecond
	// directSaving is about what the page cache spends on a piece.
	directSaving = time.Millisecond
)

// directWrites sends pieces past the page cache, which spares a copy. The cache
// keeps a distant disk busier, so it takes over for good once waiting has cost
// more than was saved.
type directWrites struct {
	// loss is the time waited less the time saved, in nanoseconds.
	loss  atomic.Int64
	ended atomic.Bool
}

func (d *directWrites) noteWait(wait time.Duration) {
	if d.loss.Add(int64(wait)) > int64(directPatience) {
		d.ended.Store(true)
	}
}

// write reports whether it wrote p. No other read or write of file may be under way.
func (d *directWrites) write(file *os.File, p []byte, offset int64) bool {
	if d.ended.Load() || len(p) != pieceBytes || offset%pieceBytes != 0 {
		return false
	}
	// Not every file system can. If the disk is at fault, the ordinary write says so.
	if writeDirect(file, p, offset) != nil {
		d.ended.Store(true)
		return false
	}
	d.loss.Add(-int64(directSaving))
	return true
}
