//go:build !linux

package stream

import (
	"errors"
	"syscall"
)

// wakeOnlyAt is for Linux, where a read that does not block takes fewer bytes all the same.
func wakeOnlyAt(syscall.Conn, int) error { return errors.ErrUnsupported }
