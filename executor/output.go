package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
)

// outputFile is a file that takes its name only once it is whole. Making it
// before the work shows a bad path while that costs nothing. Only its owner can
// read it, as it may hold messages or password hashes.
type outputFile struct {
	*os.File

	// path is empty for a pipe or a device, which is written in place.
	path string
}

func createOutput(flag, path string) (*outputFile, error) {
	if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
		file, err := os.OpenFile(path, os.O_WRONLY|os.O_TRUNC, 0)
		if err != nil {
			return nil, usagef("%s: %w", flag, err)
		}
		return &outputFile{File: file}, nil
	}
	file, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+".*")
	if err != nil {
		return nil, usagef("%s: cannot write %s: %w", flag, path, errors.Unwrap(err))
	}
	return &outputFile{File: file, path: path}, nil
}

// fill writes the file's contents. If that fails, an older file stays as it was.
func (o *outputFile) fill(write func(io.Writer) error) error {
	if o.path == "" {
		return errors.Join(write(o.File), o.Close())
	}
	defer os.Remove(o.Name()) // After the rename there is nothing to remove.
	if err := errors.Join(write(o.File), o.Sync(), o.Close()); err != nil {
		return err
	}
	if err := os.Rename(o.Name(), o.path); err != nil {
		return fmt.Errorf("write %s: %w", o.path, err)
	}
	return nil
}

// writeOutput sends what write produces to the file of --output, or to stdout.
func (c *console) writeOutput(path string, write func(io.Writer) error) error {
	if path == "" || path == "-" {
		return write(c.rawResults())
	}
	file, err := createOutput("--output", path)
	if err != nil {
		return err
	}
	return file.fill(write)
}
