package filesystem

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"
)

// linkNameless gives a name to an open file that has none.
func linkNameless(file *os.File, name string) error {
	from := "/proc/self/fd/" + strconv.Itoa(int(file.Fd()))
	return unix.Linkat(unix.AT_FDCWD, from, unix.AT_FDCWD, name, unix.AT_SYMLINK_FOLLOW)
}
