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
	return cmd.Flags().StringP("output", "o", "", "write to this `FILE`, which only you can read, in place of stdout")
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

// checkWritable finds a bad path before the work, while that costs nothing.
func checkWritable(flag, path string) error {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return usagef("%s: %s is a directory; name a file", flag, path)
	}
	path, isRegular := resolveFile(path)
	if !isRegular {
		return nil
	}
	draft, err := createDraft(path)
	if err != nil {
		return usagef("%s: %w", flag, err)
	}
	return errors.Join(draft.Close(), os.Remove(draft.Name()))
}

// writeFile replaces a file only once its successor is whole. Only its owner can
// read the new one, as it may hold messages or password hashes.
func writeFile(path string, write func(io.Writer) error) error {
	path, isRegular := resolveFile(path)
	if !isRegular {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
		if err != nil {
			return err
		}
		return errors.Join(write(file), file.Close())
	}
	draft, err := createDraft(path)
	if err != nil {
		return err
	}
	defer os.Remove(draft.Name()) // After the rename there is nothing to remove.
	if err := errors.Join(write(draft), draft.Sync(), draft.Close()); err != nil {
		return err
	}
	return os.Rename(draft.Name(), path)
}

// resolveFile follows links, and reports whether a rename may put a file there. It
// would destroy a pipe or a device, or the file that a shell has open as /dev/stdout.
func resolveFile(path string) (resolved string, isRegular bool) {
	if target, err := filepath.EvalSymlinks(path); err == nil && !strings.HasPrefix(path, "/dev/") {
		path = target
	}
	info, err := os.Lstat(path)
	return path, err != nil || info.Mode().IsRegular()
}

func createDraft(path string) (*os.File, error) {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return draft, nil
}
