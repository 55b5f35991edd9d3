package writable

import (
	"io/fs"
	"os"
)

// access sees only a file's read-only attribute, which means nothing on a directory.
func access(path string) error {
	info, err := os.Stat(path)
	if err == nil && !info.IsDir() && info.Mode().Perm()&0o200 == 0 {
		return fs.ErrPermission
	}
	return err
}
