package archive

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"sync"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	privateFile   = 0o600
	privateFolder = 0o700

	// A segment of up to smallSegmentBytes never touches the disk, while all
	// such segments together are under spoolMemoryBytes.
	smallSegmentBytes = 256 << 10
	spoolMemoryBytes  = 16 << 20
	// Up to soleFiles segments get a file each, which storage may keep. Past
	// that, a file takes further segments until it has spoolFileBytes for each
	// extra one that is open, so that a backlog needs few descriptors.
	soleFiles      = 16
	spoolFileBytes = 16 << 20
)

// spool keeps segments, in their stored form, on their way to or from storage.
type spool struct {
	dir    string
	direct directWrites

	mu        sync.Mutex
	inMemory  int
	openFiles int
	// appendable are open files that no segment is being written to.
	appendable []*spoolFile
}

func newSpool(dir string) *spool { return &spool{dir: cmp.Or(dir, os.TempDir())} }

// spoolFile holds segments back to back, and is closed with the last of them.
type spoolFile struct {
	file     *os.File
	size     int64
	segments int
}

// reserve reports whether n more bytes may be kept in memory, and counts them.
func (s *spool) reserve(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inMemory+n > spoolMemoryBytes {
		return false
	}
	s.inMemory += n
	return true
}

// checkOut returns a file for one segment to append to.
func (s *spool) checkOut() (*spoolFile, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.appendable) - 1; last >= 0 {
		f := s.appendable[last]
		s.appendable = s.appendable[:last]
		f.segments++
		return f, nil
	}
	file, err := s.createFile()
	if err != nil {
		return nil, err
	}
	s.openFiles++
	return &spoolFile{file: file, segments: 1}, nil
}

func (s *spool) createFile() (*os.File, error) {
	if err := os.MkdirAll(s.dir, privateFolder); err != nil {
		return nil, s.failure(err)
	}
	if file, err := createNameless(s.dir); err == nil {
		return file, nil
	}
	file, err := createTransient(filepath.Join(s.dir, "rabbitmq-backup-spool-"+rand.Text()))
	return file, s.failure(err)
}

func (s *spool) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spool a segment in %s: %w; set spool_dir to a writable directory with more free space", s.dir, err)
}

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
	// A segment that follows another shares its file with that one's reader.
	if s.start == 0 && s.spool.direct.write(s.in.file, p, s.size) {
		s.size += int64(len(p))
		return len(p), nil
	}
	n, err := s.in.file.WriteAt(p, s.start+s.size)
	s.size += int64(n)
	return n, s.spool.failure(err)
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

// leave takes one segment off f, and reports whether it was the last.
func (s *spool) leave(f *spoolFile) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.segments--; f.segments > 0 {
		return false
	}
	s.openFiles--
	s.appendable = slices.DeleteFunc(s.appendable, func(other *spoolFile) bool { return other == f })
	return true
}
