package filesystem

import (
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"
)

// linkNameless gives a name to an open file that has none.
func linkNameless(file *os.File, name string) error {
	from := "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
	return unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}

// KeepsFilesFrom implements [storage.Keeper].
func (s *Store) KeepsFilesFrom(dir string) bool { return deviceOf(dir) == deviceOf(s.root) }

// deviceOf returns the file system that path is on, or would be created on.
func deviceOf(path string) uint64 {
	var status unix.Stat_t
	for unix.Stat(path, &status) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return status.Dev
}
