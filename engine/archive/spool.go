package archive

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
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
	dir string
	// kept means that storage keeps the files. They must then reach the disk, and
	// nothing reads them soon, so the page cache is better left to the broker.
	kept   bool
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
	// kept is the spool's, for a file that can be given a name.
	kept     bool
	evicting atomic.Bool
}

// evict starts the file on its way to the disk, and frees what has arrived. It never waits.
func (f *spoolFile) evict() {
	if f.evicting.CompareAndSwap(false, true) {
		go func() {
			defer f.evicting.Store(false)
			dropFromCache(f.file)
		}()
	}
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
	file, nameless, err := s.createFile()
	if err != nil {
		return nil, err
	}
	s.openFiles++
	return &spoolFile{file: file, segments: 1, kept: s.kept && nameless}, nil
}

func (s *spool) createFile() (_ *os.File, nameless bool, _ error) {
	if err := os.MkdirAll(s.dir, privateFolder); err != nil {
		return nil, false, s.failure(err)
	}
	if file, err := createNameless(s.dir); err == nil {
		return file, true, nil
	}
	file, err := createTransient(filepath.Join(s.dir, "rabbitmq-backup-spool-"+rand.Text()))
	return file, false, s.failure(err)
}

func (s *spool) failure(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("spool a segment in %s: %w; set spool_dir to a writable directory with more free space", s.dir, err)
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
