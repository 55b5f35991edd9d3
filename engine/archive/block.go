package archive

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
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

func (b *block) startCompressing(c compressor) {
	if c.appendFrame != nil {
		b.frame = slices.Grow(b.frame, len(b.records)+frameOverheadBytes)
		b.compressing.Go(func() { b.frame, b.err = c.appendFrame(b.frame, b.records) })
	}
}

func (b *block) stored() []byte {
	if len(b.frame) == 0 {
		return b.records
	}
	return b.frame
}

// spooler encrypts, hashes and spools one queue's blocks, a segment at a time.
// Encryption comes first, so that nothing readable reaches the disk.
type spooler struct {
	draft  *Draft
	data   *spooled
	digest hash.Hash
	out    io.WriteCloser
}

// add returns the segment that b ends, or nil if more blocks follow.
func (s *spooler) add(b *block) (_ *spooledSegment, err error) {
	if b.err != nil {
		return nil, fmt.Errorf("compress a segment: %w", b.err)
	}
	if s.data == nil {
		s.data, s.digest = &spooled{spool: s.draft.spool}, sha256.New()
		if s.out, err = s.draft.archive.keys.recipients.encrypt(hashingWriter{s.digest, s.data}); err != nil {
			return nil, err
		}
	}
	if _, err := s.out.Write(b.stored()); err != nil || b.ends == nil {
		return nil, err
	}
	if err := s.out.Close(); err != nil {
		return nil, err
	}

	s.data.finish()
	segment := &spooledSegment{Segment: b.ends.result(), data: s.data}
	segment.SizeBytes, segment.Checksum = s.data.size, formatChecksum(s.digest.Sum(nil))
	segment.EncryptedTo = s.draft.encryptedTo
	s.data = nil
	return segment, nil
}

// discard drops a segment that was left incomplete.
func (s *spooler) discard() {
	if s.data != nil {
		s.data.release()
	}
}

// hashingWriter hashes a large write while it is being made: either can fill a core.
type hashingWriter struct {
	digest hash.Hash
	out    io.Writer
}

func (w hashingWriter) Write(p []byte) (int, error) {
	if len(p) < blockBytes/2 {
		w.digest.Write(p)
		return w.out.Write(p)
	}
	var hashing sync.WaitGroup
	defer hashing.Wait()
	hashing.Go(func() { w.digest.Write(p) })
	return w.out.Write(p)
}
