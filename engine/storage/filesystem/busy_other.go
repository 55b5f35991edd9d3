//go:build !windows

package filesystem

import (
	"errors"
	"syscall"
)

// isBusy matches a sharing violation on a mounted Windows share.
func isBusy(err error) bool { return errors.Is(err, syscall.EBUSY) }

func isTargetBusy(err error) bool { return isBusy(err) }
