package filesystem

import (
	"errors"

	"golang.org/x/sys/windows"
)

func isBusy(err error) bool { return errors.Is(err, windows.ERROR_SHARING_VIOLATION) }

// isTargetBusy is for a rename, which reports an open target as a denial.
func isTargetBusy(err error) bool { return isBusy(err) || errors.Is(err, windows.ERROR_ACCESS_DENIED) }
