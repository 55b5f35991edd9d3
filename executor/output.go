package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
)

func addOutputFlag(cmd *cobra.Command) *string {
	return cmd.Flags().StringP("output", "o", "", "write to this `FILE`, which only you can read, instead of stdout")
}

// writeOutput sends what write produces to the file of --output, or to stdout.
func (c *console) writeOutput(path string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(c.rawResults())
	}
	if err := checkWritable("--output", path); err != nil {
		return err
	}
	return writeFile(path, write)
}

// checkWritable finds a bad path before the work starts, so that no work is lost.
func checkWritable(flag, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return usagef("%s: %s is a directory. Pass the path of a file", flag, path)
	}
	path, isRegular := resolveFile(path)
	if !isRegular {
		return nil
	}
	temp, err := createTemp(path)
	if err != nil {
		return usagef("%s: %w", flag, err)
	}
	return errors.Join(temp.Close(), os.Remove(temp.Name()))
}

// writeFile replaces a file only once the new content is complete. Only the owner can
// read the new file, because it may hold messages or password hashes.
func writeFile(path string, write func(io.Writer) error) error {
	path, isRegular := resolveFile(path)
	if !isRegular {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	temp, err := createTemp(path)
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name()) // After the rename there is nothing to remove.
	if err := errors.Join(write(temp), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}

// resolveFile follows links, and reports whether a rename may put a file there. A rename
// would destroy a pipe or a device, or the file that a shell has open as /dev/stdout.
func resolveFile(path string) (resolved string, isRegular bool) {
	if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(path, "/dev/") {
		path = target
	}
	info, err := os.Lstat(path)
	return path, err != nil || info.Mode().IsRegular()
}

func createTemp(path string) (*os.File, error) {
	temp, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return nil, fmt.Errorf("could not write %s: %w. Check that its directory exists and is writable", path, errors.Unwrap(err))
	}
	return temp, nil
}
