package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"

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
	if isSpecial(path) {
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
	if isSpecial(path) {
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

// isSpecial reports a pipe, device or link, which a rename would destroy.
func isSpecial(path string) bool {
	info, err := os.Lstat(path)
	return err == nil && !info.Mode().IsRegular()
}

func createDraft(path string) (*os.File, error) {
	draft, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return nil, fmt.Errorf("cannot write %s: %w", path, errors.Unwrap(err))
	}
	return draft, nil
}
