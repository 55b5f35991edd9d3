// Package spool keeps segments on their way to or from storage: small ones in
// memory, and others in private files that disappear with the process.
package spool

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"terraform-provider-rabbitmqbackup/engine/storage"
)

const (
	privateFile   = 0o600
	privateFolder = 0o700

	// SmallBytes is the largest segment that stays in memory, as long as all
	// such segments together are under maxMemoryBytes.
	SmallBytes     = 256 << 10
	maxMemoryBytes = 16 << 20
	// Up to unsharedFiles segments get a file each, which storage may keep. Beyond
	// that, a file takes further segments until it has sharedFileBytes for each
	// extra file that is open, so that a backlog needs few descriptors.
	unsharedFiles   = 16
	sharedFileBytes = 16 << 20
)

// Spool shares memory and files among buffers. It is safe for concurrent use.
type Spool struct {
	dir string
	// kept means that storage keeps the files. They must then reach the disk, and
	// nothing reads them soon, so the page cache is better left to the broker.
	kept   bool
	direct directIO
	// asyncSlots has an element for each asyncWriter in use.
	asyncSlots chan struct{}

	mu        sync.Mutex
	inMemory  int
	openFiles int
	// appendable are open files that no segment is being written to.
	appendable []*file
}

// New returns the spool in dir, or in the temporary directory if dir is empty.
// The destination is the store that will receive the segments, or nil.
func New(dir string, destination storage.Store) *Spool {
	s := &Spool{dir: cmp.Or(dir, os.TempDir()), asyncSlots: make(chan struct{}, maxAsyncWriters)}
	if keeper, ok := destination.(storage.Keeper); ok {
		s.kept = keeper.KeepsFilesFrom(s.dir)
	}
	return s
}

// Check finds an unusable spool directory before any message depends on it.
func Check(dir string) error {
	s := New(dir, nil)
	f, err := s.createFile()
	if err != nil {
		return err
	}
	_, err = f.Write([]byte{0})
	return s.failure(errors.Join(err, f.Close()))
}

// Room returns how many bytes the spool directory has free.
func Room(dir string) (int64, error) {
	s := New(dir, nil)
	free, err := freeBytes(s.dir)
	return free, s.failure(err)
}

// file holds segments back to back, and is closed with the last of them.
type file struct {
	*os.File

	size     int64
	segments int
	// kept means that storage can keep this file instead of copying it.
	kept     bool
	evicting atomic.Bool
}

// evict starts writing the file to the disk, and drops the written pages from the cache. It never waits.
func (f *file) evict() {
	if f.evicting.CompareAndSwap(false, true) {
		go func() {
			defer f.evicting.Store(false)
			dropFromCache(f.File)
		}()
	}
}

// reserve counts n more bytes in memory, unless that passes the limit. A negative n frees them.
func (s *Spool) reserve(n int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.inMemory+n > maxMemoryBytes {
		return false
	}
	s.inMemory += n
	return true
}

// acquireFile returns a file for one segment to append to.
func (s *Spool) acquireFile() (f *file, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.appendable) - 1; last >= 0 {
		f, s.appendable = s.appendable[last], s.appendable[:last]
	} else if f, err = s.createFile(); err != nil {
		return nil, err
	} else {
		s.openFiles++
	}
	f.segments++
	return f, nil
}

func (s *Spool) createFile() (*file, error) {
	if err := os.MkdirAll(s.dir, privateFolder); err != nil {
		return nil, s.failure(err)
	}
	if nameless, err := createNameless(s.dir); err == nil {
		return &file{File: nameless, kept: s.kept}, nil
	}
	transient, err := createTransient(filepath.Join(s.dir, "rabbitmq-backup-spool-"+rand.Text()))
	return &file{File: transient}, s.failure(err)
}

// shareFile notes the file's new size, and reports whether another segment may follow in it.
func (s *Spool) shareFile(f *file, size int64) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.size = size; size >= sharedFileBytes*int64(s.openFiles-unsharedFiles) {
		return false
	}
	s.appendable = append(s.appendable, f)
	return true
}

// releaseFile takes one segment off f, and reports whether it was the last.
func (s *Spool) releaseFile(f *file) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.segments--; f.segments > 0 {
		return false
	}
	s.openFiles--
	s.appendable = slices.DeleteFunc(s.appendable, func(other *file) bool { return other == f })
	return true
}

func (s *Spool) failure(err error) error {
	if err == nil {
		return nil
	}
	return &WriteError{Dir: s.dir, Setting: "spool_dir", Cause: err}
}

// WriteError is a failure to write a temporary file.
type WriteError struct {
	// Setting is what the user changes to choose another Dir.
	Dir, Setting string
	Cause        error
}

func (e *WriteError) Error() string {
	return fmt.Sprintf("could not write a temporary file in %s: %v. Set %s to a directory that is writable and has free space", e.Dir, e.Cause, e.Setting)
}

func (e *WriteError) Unwrap() error { return e.Cause }
