package segment

import (
	"errors"
	"fmt"

	"filippo.io/age"
	"github.com/klauspost/compress/zstd"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
	"terraform-provider-rabbitmqbackup/engine/message"
)

const (
	// SplitFolder begins the key of each segment that a [Splitter] makes. No stored key does.
	SplitFolder = "split/"

	maxSplitBytes = 4 << 20
	// maxOpenBytes bounds the records that wait in memory, over all lists.
	maxOpenBytes = 32 << 20
)

// Splitter sorts one sequence of records into many lists of segments, which last only as long as the
// process. The same records always give the same segments. Open is safe for concurrent use after Finish.
type Splitter struct {
	lists     []splitList
	openBytes int64
	count     int
	head      []byte

	// The rest is zero in a splitter that only measures.
	spool   *spool.Spool
	keys    Keyring
	encoder *zstd.Encoder
	kept    map[string]*spool.Buffer
	frame   []byte
}

type splitList struct {
	segments []manifest.Segment
	open     *Summary
	records  []byte
}

// NewMeasuringSplitter returns a splitter that describes the segments, and keeps no record.
func NewMeasuringSplitter(lists int) *Splitter { return &Splitter{lists: make([]splitList, lists)} }

// NewSplitter returns a splitter that keeps the segments in the spool, encrypted to a key
// that is never stored. The caller releases it.
func NewSplitter(lists int, spoolDir string) (*Splitter, error) {
	identity, err := age.GenerateHybridIdentity()
	if err != nil {
		return nil, err
	}
	s := NewMeasuringSplitter(lists)
	s.spool, s.kept = spool.New(spoolDir, nil), map[string]*spool.Buffer{}
	s.keys = Keyring{Recipients: Recipients{identity.Recipient()}, identities: []age.Identity{identity}}
	s.encoder, err = newZstdEncoder(zstd.SpeedFastest)
	return s, err
}

// Append copies r to the end of a list.
func (s *Splitter) Append(list int, r *message.Message) (err error) {
	if s.head, err = appendHead(s.head[:0], r); err != nil {
		return err
	}
	l, size := &s.lists[list], int64(len(s.head)+len(r.Body))
	if l.open == nil {
		l.open = NewSummary()
	}
	l.open.add(r, size)
	if s.openBytes += size; s.spool != nil {
		l.records = append(append(l.records, s.head...), r.Body...)
	}
	if l.openBytes() >= maxSplitBytes {
		return s.endSegment(l)
	}
	if s.openBytes < maxOpenBytes {
		return nil
	}
	// Ending every list of more than half the average size frees at least half the memory.
	return s.endSegments(s.openBytes / int64(2*len(s.lists)))
}

func (l *splitList) openBytes() int64 {
	if l.open == nil {
		return 0
	}
	return l.open.segment.UncompressedBytes
}

func (s *Splitter) endSegments(largerThan int64) error {
	for i := range s.lists {
		if l := &s.lists[i]; l.openBytes() > largerThan {
			if err := s.endSegment(l); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Splitter) endSegment(l *splitList) error {
	segment, records := l.open.Result(), l.records
	s.count++
	segment.Key = SplitFolder + manifest.SegmentName(s.count)
	s.openBytes -= segment.UncompressedBytes
	*l = splitList{segments: append(l.segments, segment)}
	if s.spool == nil {
		return nil
	}
	buffer := s.spool.NewBuffer()
	s.kept[segment.Key] = buffer
	out, err := s.keys.Recipients.encrypt(buffer)
	if err != nil {
		return err
	}
	s.frame = s.encoder.EncodeAll(records, s.frame[:0])
	_, err = out.Write(s.frame)
	if err = errors.Join(err, out.Close()); err == nil {
		_, err = buffer.Finish()
	}
	return err
}

// Finish ends the last segment of each list.
func (s *Splitter) Finish() error { return s.endSegments(0) }

// Segments returns a list's segments, in order.
func (s *Splitter) Segments(list int) []manifest.Segment { return s.lists[list].segments }

// Open reads a segment that this splitter kept.
func (s *Splitter) Open(segment manifest.Segment) (*Reader, error) {
	buffer, found := s.kept[segment.Key]
	if !found {
		return nil, fmt.Errorf("the spool has no segment %q", segment.Key)
	}
	segment.Key += manifest.ZstdExtension + manifest.AgeExtension
	return s.keys.newReader(segment, buffer.Reader())
}

// Release frees the spool.
func (s *Splitter) Release() {
	for _, buffer := range s.kept {
		buffer.Release()
	}
	clear(s.kept)
}
