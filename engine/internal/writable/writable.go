// Package writable tells a dry run whether the real run could write to a local path.
package writable

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
)

// Dir fails unless files can be created in dir, which may itself have to be created.
func Dir(dir string) error {
	info, err := os.Stat(dir)
	switch parent := filepath.Dir(dir); {
	case err != nil && parent != dir:
		return Dir(parent)
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a directory", dir)
	}
	return check(dir)
}

// File fails unless the file, and others beside it, can be written. It does not
// open the file: closing it would drop the locks that SQLite holds on it.
func File(path string) error {
	if _, err := os.Stat(path); err == nil {
		if err := check(path); err != nil {
			return err
		}
	}
	return Dir(filepath.Dir(path))
}

func check(path string) error {
	if err := access(path); err != nil {
		return &fs.PathError{Op: "cannot write to", Path: path, Err: err}
	}
	return nil
}
