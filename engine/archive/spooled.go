package archive

import (
	"bytes"
	"io"
	"time"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

// spooled is one segment in a spool. It is written, finished, read, and in
// every case released.
type spooled struct {
	spool  *spool
	memory []byte
	in     *spoolFile
	start  int64
	size   int64
	// fillsFile means that in holds this segment alone, and always will.
	fillsFile bool
	// mayWait allows writes that wait for the disk.
	mayWait bool
}

func (s *spooled) Write(p []byte) (int, error) {
	if s.in == nil {
		if len(s.memory)+len(p) <= smallSegmentBytes && s.spool.reserve(len(p)) {
			s.memory = append(s.memory, p...)
			s.size += int64(len(p))
			return len(p), nil
		}
		if err := s.moveToFile(); err != nil {
			return 0, err
		}
	}
	// A segment that follows another is copied, and shares its file with that one's reader.
	kept := s.in.kept && s.start == 0
	if kept && s.mayWait && s.spool.direct.write(s.in.file, p, s.size) {
		s.size += int64(len(p))
		return len(p), nil
	}
	n, err := s.in.file.WriteAt(p, s.start+s.size)
	if s.size += int64(n); kept && n == pieceBytes {
		s.in.evict()
	}
	return n, s.spool.failure(err)
}

// noteWait hears how long a writer was held up by Write.
func (s *spooled) noteWait(wait time.Duration) {
	if s.mayWait && s.spool.kept {
		s.spool.direct.noteWait(wait)
	}
}

func (s *spooled) moveToFile() (err error) {
	if s.in, err = s.spool.checkOut(); err != nil {
		return err
	}
	s.start = s.in.size
	_, err = s.in.file.WriteAt(s.memory, s.start)
	s.dropMemory()
	return s.spool.failure(err)
}

func (s *spooled) dropMemory() {
	s.spool.mu.Lock()
	defer s.spool.mu.Unlock()
	s.spool.inMemory -= len(s.memory)
	s.memory = nil
}

// finish ends the writing, and lets another segment follow in the same file.
func (s *spooled) finish() {
	if s.in == nil {
		return
	}
	s.spool.mu.Lock()
	defer s.spool.mu.Unlock()
	s.in.size = s.start + s.size
	if s.in.size < spoolFileBytes*int64(s.spool.openFiles-soleFiles) {
		s.spool.appendable = append(s.spool.appendable, s.in)
	} else {
		s.fillsFile = s.start == 0
	}
}

// forStorage returns the finished segment, as a file to keep if it has one to itself.
func (s *spooled) forStorage() io.ReaderAt {
	if s.fillsFile {
		return storage.Sealed{File: s.in.file}
	}
	return s.reader()
}

func (s *spooled) reader() *io.SectionReader {
	if s.in == nil {
		return io.NewSectionReader(bytes.NewReader(s.memory), 0, s.size)
	}
	return io.NewSectionReader(s.in.file, s.start, s.size)
}

func (s *spooled) release() {
	s.dropMemory()
	if s.in != nil && s.spool.leave(s.in) {
		_ = s.in.file.Close() // Nothing in it is wanted any more.
	}
	s.in = nil
}
