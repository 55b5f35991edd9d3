package checkpoint

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"math"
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
		err = fmt.Errorf("%w. Wait for that job to end, or stop it", err)
	}
	return unlock, err
}

// awaitLock is for locks that are held only briefly, so it waits until ctx ends.
func awaitLock(ctx context.Context, path string) (unlock func() error, err error) {
	isBusy := func(err error) bool { return errors.Is(err, ErrBusy) }
	err = wait.Retry(ctx, math.MaxInt64, 10*time.Millisecond, isBusy, func() (err error) {
		unlock, err = tryLock(path)
		return err
	})
	return unlock, err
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
