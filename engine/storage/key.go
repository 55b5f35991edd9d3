package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"unicode"
)

// The tightest limits among the backends, applied to all of them so that a
// backup can be copied from any to any other.
const (
	// MaxKeyBytes bounds a key. In the cloud it includes the configured prefix.
	MaxKeyBytes = 1024
	// MaxNameBytes bounds each slash-separated part of a key.
	MaxNameBytes = 255
)

// ErrBadKey means that a key or prefix cannot be stored safely.
var ErrBadKey = errors.New("not a valid key")

// CheckKey returns ErrBadKey unless key means the same on every backend and
// stays inside its store.
func CheckKey(key string) error {
	switch {
	case len(key) > MaxKeyBytes:
		return fmt.Errorf("%w: it is longer than %d bytes", ErrBadKey, MaxKeyBytes)
	case key == "." || !fs.ValidPath(key):
		return fmt.Errorf(`%w: it must be a relative UTF-8 path with no empty, "." or ".." part`, ErrBadKey)
	case strings.ContainsRune(key, '\\') || strings.ContainsFunc(key, unicode.IsControl):
		return fmt.Errorf("%w: it has a backslash or a control character", ErrBadKey)
	}
	for name := range strings.SplitSeq(key, "/") {
		if len(name) > MaxNameBytes {
			return fmt.Errorf("%w: one of its parts is longer than %d bytes", ErrBadKey, MaxNameBytes)
		}
	}
	return nil
}

// CheckPrefix returns ErrBadKey unless prefix is "" or a key and a slash.
func CheckPrefix(prefix string) error {
	if prefix == "" {
		return nil
	}
	folder, ok := strings.CutSuffix(prefix, "/")
	if !ok {
		return fmt.Errorf("%w: a prefix must end in a slash", ErrBadKey)
	}
	return CheckKey(folder)
}

// Failure names the step, the object and the store in err, for backends. It
// returns nil if err is nil.
func Failure(store fmt.Stringer, step, key string, err error) error {
	switch {
	case err == nil:
		return nil
	case key == "":
		return fmt.Errorf("%s %s: %w", step, store, err)
	default:
		return fmt.Errorf("%s %q in %s: %w", step, key, store, err)
	}
}
