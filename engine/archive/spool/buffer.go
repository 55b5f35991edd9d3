package spool

import (
	"bytes"
	"io"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// Buffer is one segment in a spool. It is written, finished, read, and in every case released.
type Buffer struct {
	spool  *Spool
	memory []byte
	file   *file
	start  int64
	size   int64
	// fillsFile means that the file holds this segment alone, and always will.
	fillsFile bool
	// direct allows writes that bypass the page cache, and so wait for the disk.
	direct bool
	// async is nil for a small segment, and when every asyncWriter was in use.
	async *asyncWriter
}

// NewBuffer returns a buffer that writes on the caller's goroutine.
func (s *Spool) NewBuffer() *Buffer { return &Buffer{spool: s} }

// NewLargeBuffer returns a buffer that writes in the background, if few others do.
// With mayWait the disk may slow the writer down, which is wrong while it holds messages.
func (s *Spool) NewLargeBuffer(mayWait bool) *Buffer {
	b := &Buffer{spool: s, direct: mayWait && s.kept}
	select {
	case s.asyncSlots <- struct{}{}:
		b.async = newAsyncWriter(b.write, func(waited time.Duration) {
			if b.direct {
				s.direct.noteWait(waited)
			}
		})
	default:
	}
	return b
}

func (b *Buffer) Write(p []byte) (int, error) {
	if b.async != nil {
		return b.async.Write(p)
	}
	return b.write(p)
}

func (b *Buffer) write(p []byte) (int, error) {
	if b.file == nil {
		if len(b.memory)+len(p) <= SmallBytes && b.spool.reserve(len(p)) {
			b.memory = append(b.memory, p...)
			b.size += int64(len(p))
			return len(p), nil
		}
		if err := b.moveToFile(); err != nil {
			return 0, err
		}
	}
	// Storage copies a segment that follows another, and the earlier one may be being read.
	kept := b.file.kept && b.start == 0
	if kept && b.direct && b.spool.direct.write(b.file.File, p, b.size) {
		b.size += int64(len(p))
		return len(p), nil
	}
	n, err := b.file.WriteAt(p, b.start+b.size)
	if b.size += int64(n); kept && n == chunkBytes {
		b.file.evict()
	}
	return n, b.spool.failure(err)
}

func (b *Buffer) moveToFile() (err error) {
	if b.file, err = b.spool.acquireFile(); err != nil {
		return err
	}
	b.start = b.file.size
	_, err = b.file.WriteAt(b.memory, b.start)
	b.dropMemory()
	return b.spool.failure(err)
}

func (b *Buffer) dropMemory() {
	b.spool.reserve(-len(b.memory))
	b.memory = nil
}

func (b *Buffer) stopAsync() {
	if b.async != nil {
		b.async.close()
		<-b.spool.asyncSlots
		b.async = nil
	}
}

// Finish ends the writing, and returns the segment's size.
func (b *Buffer) Finish() (int64, error) {
	if b.async != nil {
		if err := b.async.flush(); err != nil {
			return 0, err
		}
		b.stopAsync()
	}
	b.fillsFile = b.file != nil && !b.spool.shareFile(b.file, b.start+b.size) && b.start == 0
	return b.size, nil
}

// ForStorage returns the finished segment, as a file to keep if it has one to itself.
func (b *Buffer) ForStorage() io.ReaderAt {
	if b.fillsFile {
		return storage.Sealed{File: b.file.File}
	}
	return b.Reader()
}

// Reader reads what was written, from the start.
func (b *Buffer) Reader() *io.SectionReader {
	if b.file == nil {
		return io.NewSectionReader(bytes.NewReader(b.memory), 0, b.size)
	}
	return io.NewSectionReader(b.file, b.start, b.size)
}

// Release frees the segment's memory or its part of a file.
func (b *Buffer) Release() {
	b.stopAsync()
	b.dropMemory()
	if b.file != nil && b.spool.releaseFile(b.file) {
		_ = b.file.Close() // Nothing in the file is needed any more.
	}
	b.file = nil
}
