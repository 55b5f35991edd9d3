package segment

import (
	"crypto/sha256"
	"fmt"
	"hash"
	"io"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/archive/manifest"
	"terraform-provider-rabbitmqbackup/engine/archive/spool"
)

// frameOverheadBytes is more than either format adds to a block that it cannot shrink.
const frameOverheadBytes = 256

// block is a part of a segment's records, which is compressed into one frame.
type block struct {
	records []byte
	// ends is set on a segment's last block.
	ends *Summary

	compressing sync.WaitGroup
	frame       []byte
	err         error
}

// A block grows with its records, because each of many slow streams keeps one open.
var blocks = sync.Pool{New: func() any { return new(block) }}

func newBlock() *block { return blocks.Get().(*block) }

func (b *block) recycle() {
	b.records, b.frame, b.ends, b.err = b.records[:0], b.frame[:0], nil, nil
	blocks.Put(b)
}

func (b *block) startCompressing(workers *workerPool, appendFrame compressFunc) {
	if appendFrame != nil {
		b.frame = slices.Grow(b.frame, len(b.records)+frameOverheadBytes)
		b.compressing.Add(1)
		workers.add(func() {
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

// workerPool runs tasks in order, on one goroutine for each core. Each goroutine takes
// its next task itself, because waking another would move the work to a cold cache.
// The goroutines end when no task is waiting, so the pool needs no closing.
type workerPool struct {
	mu      sync.Mutex
	waiting []func()
	running int
}

// add never waits.
func (p *workerPool) add(task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.waiting = append(p.waiting, task); p.running < cores {
		p.running++
		go p.work()
	}
}

func (p *workerPool) work() {
	p.mu.Lock()
	for len(p.waiting) > 0 {
		task := p.waiting[0]
		p.waiting = p.waiting[1:]
		p.mu.Unlock()
		task()
		p.mu.Lock()
	}
	p.running--
	p.mu.Unlock()
}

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
	if err := e.out.Close(); err != nil {
		return nil, err
	}
	contents := b.ends.Result()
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
