// Package bulk reuses the buffers of large messages. Left to the garbage collector, they would double a job's memory.
package bulk

import (
	"slices"
	"sync"
	"weak"
)

// A new buffer has one part in spareShare to spare, so that it suits the next message too.
const spareShare = 16

// Buffer is room for one message.
type Buffer struct{ Bytes []byte }

// free is no [sync.Pool], which would keep a buffer for each core.
var free struct {
	sync.Mutex

	buffers []weak.Pointer[Buffer]
}

// Get returns an empty buffer with room for size bytes, and for no more than twice as many.
func Get(size int) *Buffer {
	if b := takeFree(size); b != nil {
		return b
	}
	return &Buffer{Bytes: make([]byte, 0, size+size/spareShare)}
}

func takeFree(size int) *Buffer {
	free.Lock()
	defer free.Unlock()
	var found *Buffer
	free.buffers = slices.DeleteFunc(free.buffers, func(p weak.Pointer[Buffer]) bool {
		b := p.Value()
		if found == nil && b != nil && size <= cap(b.Bytes) && cap(b.Bytes)/2 <= size {
			found = b
		}
		return b == found || b == nil
	})
	return found
}

// Free ends the use of the buffer and of its bytes. It does nothing to nil.
func (b *Buffer) Free() {
	if b == nil {
		return
	}
	b.Bytes = b.Bytes[:0]
	free.Lock()
	defer free.Unlock()
	free.buffers = append(free.buffers, weak.Make(b))
}
