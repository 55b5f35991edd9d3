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

// KeepsFilesFrom implements [storage.Keeper]. A link cannot cross mounts, even of one disk.
func (s *Store) KeepsFilesFrom(dir string) bool { return mountOf(dir) == mountOf(s.root) }

// mountOf identifies the mount that path is on, or would be created on.
func mountOf(path string) [3]uint64 {
	var status unix.Statx_t
	for unix.Statx(unix.AT_FDCWD, path, 0, unix.STATX_MNT_ID, &status) != nil && path != filepath.Dir(path) {
		path = filepath.Dir(path)
	}
	return [...]uint64{status.Mnt_id, uint64(status.Dev_major), uint64(status.Dev_minor)}
}

func renameExclusive(from, to string) error {
	return os.NewSyscallError("rename", unix.Renameat2(unix.AT_FDCWD, from, unix.AT_FDCWD, to, unix.RENAME_NOREPLACE))
}
