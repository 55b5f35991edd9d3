package segment

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
)

// encoder encrypts, hashes and spools one queue's blocks, a segment at a time.
// Encryption comes first, so that nothing readable reaches the disk.
type encoder struct {
	spool      *spool.Spool
	recipients Recipients
	// mayWait means that no messages are held, so the disk may slow the writer down.
	mayWait bool

	data   *spool.Buffer
	digest hash.Hash
	out    io.WriteCloser
}

// add returns the segment that b ends, or nil if more blocks follow.
func (e *encoder) add(b *block) (_ *spooledSegment, err error) {
	if b.err != nil {
		return nil, fmt.Errorf("compress a segment: %w", b.err)
	}
	if e.data == nil {
		if e.data, e.digest = e.spool.NewBuffer(), sha256.New(); b.ends == nil {
			e.data = e.spool.NewLargeBuffer(e.mayWait)
		}
		if e.out, err = e.recipients.encrypt(io.MultiWriter(e.digest, e.data)); err != nil {
			return nil, err
		}
	}
	if _, err := e.out.Write(b.stored()); err != nil || b.ends == nil {
		return nil, err
	}
	return e.endSegment(b.ends.result())
}

func (e *encoder) endSegment(contents manifest.Segment) (_ *spooledSegment, err error) {
	if err := e.out.Close(); err != nil {
		return nil, err
	}
	if contents.SizeBytes, err = e.data.Finish(); err != nil {
		return nil, err
	}
	contents.Checksum, contents.EncryptedTo = manifest.FormatChecksum(e.digest.Sum(nil)), e.recipients.Suffixes()
	segment := &spooledSegment{Segment: contents, data: e.data}
	e.data = nil
	return segment, nil
}

// discard drops a segment that was left incomplete.
func (e *encoder) discard() {
	if e.data != nil {
		e.data.Release()
	}
}
