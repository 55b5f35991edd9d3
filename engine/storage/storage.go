// Package storage keeps bytes under keys. It knows nothing of backups; each
// backend is a package below it, and package storagetest tests them all against
// the contract written here.
package storage

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"iter"
	"strings"
	"time"
	"unicode"
)

// Store is a flat set of objects. Keys are slash-separated paths that pass
// [CheckKey], and no key may also be the folder of another. Every method is
// safe for concurrent use, and its errors name the object and its location.
type Store interface {
	// Create durably stores size bytes under key, all or nothing. It returns
	// ErrExists if the key is taken. It may read data more than once.
	Create(ctx context.Context, key string, data io.ReaderAt, size int64) error
	// Put is Create that replaces.
	Put(ctx context.Context, key string, data io.ReaderAt, size int64) error
	// Open reads one version of an object. Cancelling ctx ends the read. The
	// result is also an io.ReaderAt if reading it again is cheap.
	Open(ctx context.Context, key string) (io.ReadCloser, error)
	// Stat describes an object without reading it.
	Stat(ctx context.Context, key string) (Object, error)
	// List yields, in key order, every object whose key starts with prefix,
	// which is "" or ends in "/". An error is the last thing it yields.
	List(ctx context.Context, prefix string) iter.Seq2[Object, error]
	// Folders names the immediate child folders of prefix that hold an
	// object, sorted, with neither the prefix nor a trailing slash.
	Folders(ctx context.Context, prefix string) ([]string, error)
	// Delete succeeds if the key is already gone.
	Delete(ctx context.Context, key string) error
	// String is the location for messages, without secrets.
	String() string
}

// Object describes stored bytes.
type Object struct {
	Key      string
	Size     int64
	Modified time.Time
	// Archived means that the object is in an offline tier, so that Open
	// returns ErrArchived.
	Archived bool
	// Lock, which only Stat sets, says why Delete would return ErrLocked, such
	// as "under a legal hold". It is "" if the service shows no such reason.
	Lock string
	// Expires, which only Stat sets, means that the service shows a date on which it will delete the object.
	Expires bool
}

// The classes of failure that callers act on. An error has at most one.
var (
	// ErrNotFound means that the store answered, and has no such object.
	ErrNotFound = errors.New("not found")
	// ErrExists means that Create found its key taken.
	ErrExists = errors.New("already exists")
	// ErrDenied means bad credentials, a missing permission or a read-only
	// file system.
	ErrDenied = errors.New("access denied")
	// ErrThrottled means that the service kept asking for fewer requests.
	ErrThrottled = errors.New("throttled")
	// ErrArchived means that the object must leave an offline tier first.
	ErrArchived = errors.New("in an archive tier")
	// ErrNoBucket means that the bucket or container does not exist.
	ErrNoBucket = errors.New("no such bucket or container")
	// ErrLocked means that a retention period or a hold protects the object.
	ErrLocked = errors.New("locked")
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
