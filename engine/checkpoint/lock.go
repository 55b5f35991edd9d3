package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
)

// lockJob takes the lock beside the database, or, for progress kept in memory,
// in the temporary directory, or else in the spool.
func lockJob(opts Options, job string) (unlock func() error, err error) {
	dir := os.TempDir()
	if opts.SpoolDir != "" && (!exists(dir) || writable.Dir(dir) != nil) {
		dir = opts.SpoolDir
	}
	base := cmp.Or(opts.Path, filepath.Join(dir, stateFolder))
	unlock, err = tryLock(base + "." + digest(job) + ".lock")
	if errors.Is(err, ErrBusy) {
		err = fmt.Errorf("%w; wait for it, or stop it", err)
	}
	return unlock, err
}

// awaitLock is for locks that are held for moments.
func awaitLock(ctx context.Context, path string) (unlock func() error, err error) {
	for {
		if unlock, err := tryLock(path); !errors.Is(err, ErrBusy) {
			return unlock, err
		}
		if err := wait.For(ctx, 10*time.Millisecond); err != nil {
			return nil, err
		}
	}
}

// tryLock locks a file that unlock removes, so that none pile up.
func tryLock(path string) (unlock func() error, err error) {
	for {
		lock := flock.New(path)
		locked, err := lock.TryLock()
		switch {
		case err != nil:
			return nil, err
		case !locked:
			return nil, ErrBusy
		case isStillNamed(lock):
			return sync.OnceValue(func() error {
				_ = os.Remove(path) // Windows refuses; the file is then reused.
				return lock.Unlock()
			}), nil
		}
		if err := lock.Unlock(); err != nil {
			return nil, err
		}
	}
}

// isStillNamed is false if the last holder removed the file after we opened
// it, since a lock on that file excludes nobody.
func isStillNamed(lock *flock.Flock) bool {
	held, heldErr := lock.Stat()
	named, namedErr := os.Stat(lock.Path())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

// digest makes any fingerprint safe in a file name or a key.
func digest(job string) string {
	sum := sha256.Sum256([]byte(job))
	return hex.EncodeToString(sum[:16])
}
