package filesystem

import (
	"os"

	"golang.org/x/sys/unix"
)

func renameExclusive(from, to string) error {
	return os.NewSyscallError("rename", unix.RenamexNp(from, to, unix.RENAME_EXCL))
}
