package spool

import (
	"errors"
	"os"
	"reflect"

	"golang.org/x/sys/unix"
)

// createNameless makes a file that never had a name, and so may be given one.
func createNameless(dir string) (*os.File, error) {
	return os.OpenFile(dir, os.O_RDWR|unix.O_TMPFILE, privateFile)
}

// newChunk returns an empty buffer that is one huge page, where the system has
// them: the disk then takes it in one request.
func newChunk() []byte {
	room := make([]byte, 2*chunkBytes)
	chunk := room[-reflect.ValueOf(room).Pointer()%chunkBytes:][:chunkBytes]
	_ = unix.Madvise(chunk, unix.MADV_HUGEPAGE) // Small pages work too.
	return chunk[:0]
}

// writeDirect is WriteAt without the page cache.
func writeDirect(file *os.File, p []byte, offset int64) error {
	if _, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, unix.O_DIRECT); err != nil {
		return err
	}
	_, writeErr := file.WriteAt(p, offset)
	_, err := unix.FcntlInt(file.Fd(), unix.F_SETFL, 0)
	return errors.Join(writeErr, err)
}

// dropFromCache is only advice, and the file may have been closed meanwhile.
func dropFromCache(file *os.File) {
	if raw, err := file.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Fadvise(int(fd), 0, 0, unix.FADV_DONTNEED) })
	}
}
