//go:build !windows

package spool

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"
)

// createTransient makes a file that the system removes when the process ends,
// however it ends: the file loses its name before it gets its first byte.
func createTransient(path string) (*os.File, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE|os.O_EXCL, privateFile)
	if err != nil {
		return nil, err
	}
	if err := os.Remove(path); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return file, nil
}

func freeBytes(dir string) (int64, error) {
	var volume unix.Statfs_t
	err := unix.Statfs(dir, &volume)
	return int64(volume.Bavail * uint64(volume.Bsize)), err
}
