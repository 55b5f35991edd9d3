package archive

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
)

// spooler encrypts, hashes and spools one queue's blocks, a segment at a time.
// Encryption comes first, so that nothing readable reaches the disk.
type spooler struct {
	draft *Draft
	// mayWait means that no messages are held, so the disk may set the pace.
	mayWait bool

	data   *spooled
	digest hash.Hash
	out    io.WriteCloser
	// relay is nil for a segment of one block, and when none was free.
	relay *relay
}

// add returns the segment that b ends, or nil if more blocks follow.
func (s *spooler) add(b *block) (*spooledSegment, error) {
	if b.err != nil {
		return nil, fmt.Errorf("compress a segment: %w", b.err)
	}
	if s.data == nil {
		if err := s.startSegment(b.ends == nil); err != nil {
			return nil, err
		}
	}
	if _, err := s.out.Write(b.stored()); err != nil || b.ends == nil {
		return nil, err
	}
	return s.endSegment(b.ends.result())
}

func (s *spooler) startSegment(large bool) (err error) {
	s.data, s.digest = &spooled{spool: s.draft.spool, mayWait: s.mayWait}, sha256.New()
	var disk io.Writer = s.data
	if large {
		select {
		case s.draft.relaySlots <- struct{}{}:
			s.relay = startRelay(s.data, s.data.noteWait)
			disk = s.relay
		default:
		}
	}
	s.out, err = s.draft.archive.keys.recipients.encrypt(io.MultiWriter(s.digest, disk))
	return err
}

func (s *spooler) endSegment(contents Segment) (*spooledSegment, error) {
	err := s.out.Close()
	if err == nil && s.relay != nil {
		err = s.relay.flush()
	}
	if err != nil {
		return nil, err
	}
	s.returnRelay()
	s.data.finish()
	segment := &spooledSegment{Segment: contents, data: s.data}
	segment.SizeBytes, segment.Checksum = s.data.size, formatChecksum(s.digest.Sum(nil))
	segment.EncryptedTo = s.draft.encryptedTo
	s.data = nil
	return segment, nil
}

// discard drops a segment that was left incomplete.
func (s *spooler) discard() {
	s.returnRelay()
	if s.data != nil {
		s.data.release()
	}
}

func (s *spooler) returnRelay() {
	if s.relay != nil {
		s.relay.end()
		<-s.draft.relaySlots
		s.relay = nil
	}
}
