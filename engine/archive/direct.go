package archive

import (
	"os"
	"sync/atomic"
	"time"
)

const (
	// directPatience is how long a job may wait for the disk, beyond what it has saved.
	directPatience = 50 * time.Millisecond
	// directSaving is about what the page cache spends on a piece.
	directSaving = time.Millisecond
	// maxDirectCredit keeps one hold from paying for the savings of hours.
	maxDirectCredit = 500 * time.Millisecond
)

// directWrites sends pieces past the page cache, for spool files that storage
// keeps: they must reach the disk anyway, and nothing reads them soon. That
// spares a copy, and leaves the cache to the broker. A slow disk must not
// lengthen a hold, so once it has cost more than was saved, the cache takes over
// for good. The zero value writes nothing.
type directWrites struct {
	// credit is the wait that is still allowed, in nanoseconds.
	credit atomic.Int64
}

func (d *directWrites) begin() { d.credit.Store(int64(directPatience)) }

func (d *directWrites) noteWait(wait time.Duration) { d.credit.Add(-int64(wait)) }

// write reports whether it wrote p. No other read or write of file may be under way.
func (d *directWrites) write(file *os.File, p []byte, offset int64) bool {
	if d.credit.Load() <= 0 || len(p) != pieceBytes || offset%pieceBytes != 0 {
		return false
	}
	// Not every file system can. If the disk is at fault, the ordinary write says so.
	if writeDirect(file, p, offset) != nil {
		d.credit.Store(0)
		return false
	}
	if d.credit.Load() < int64(maxDirectCredit) {
		d.credit.Add(int64(directSaving))
	}
	return true
}
