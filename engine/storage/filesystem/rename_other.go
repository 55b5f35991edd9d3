//go:build !linux && !darwin

package filesystem

import "errors"

func renameExclusive(_, _ string) error { return errors.ErrUnsupported }
