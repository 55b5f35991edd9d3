//go:build !linux

package filesystem

import (
	"errors"
	"os"
)

func linkNameless(*os.File, string) error { return errors.ErrUnsupported }
