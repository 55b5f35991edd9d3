package archive

import (
	"slices"
	"sync"
)

// frameOverheadBytes is more than either format adds to a block that it cannot shrink.
const frameOverheadBytes = 256

// block is a stretch of a segment's records on its way to becoming a frame.
type block struct {
	records []byte
	// ends is set on a segment's last block.
	ends *summary

	compressing sync.WaitGroup
	frame       []byte
	err         error
}

var blocks = sync.Pool{New: func() any { return &block{records: make([]byte, 0, blockBytes)} }}

func newBlock() *block { return blocks.Get().(*block) }

func (b *block) recycle() {
	b.records, b.frame, b.ends, b.err = b.records[:0], b.frame[:0], nil, nil
	blocks.Put(b)
}

func (b *block) startCompressing(compressors *crew, appendFrame framer) {
	if appendFrame != nil {
		b.frame = slices.Grow(b.frame, len(b.records)+frameOverheadBytes)
		b.compressing.Add(1)
		compressors.add(func() {
			defer b.compressing.Done()
			b.frame, b.err = appendFrame(b.frame, b.records)
		})
	}
}

func (b *block) stored() []byte {
	if len(b.frame) == 0 {
		return b.records
	}
	return b.frame
}
