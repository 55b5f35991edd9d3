package segment

import (
	"slices"
	"sync"
)

// frameOverheadBytes is more than either format adds to a block that it cannot shrink.
const frameOverheadBytes = 256

// block is a part of a segment's records, which is compressed into one frame.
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
	for task := p.take(); task != nil; task = p.take() {
		task()
	}
}

// take returns nil to a goroutine that is to end.
func (p *workerPool) take() (task func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.waiting) == 0 {
		p.running--
		return nil
	}
	task, p.waiting = p.waiting[0], p.waiting[1:]
	return task
}
