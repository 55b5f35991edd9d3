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
	"runtime"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"terraform-provider-rabbitmqbackup/engine/internal/wait"
	"terraform-provider-rabbitmqbackup/engine/internal/writable"
)

const stateFolder = "rabbitmq-backup"

// DefaultPath returns the path of the file called name in this tool's folder of
// the user's state directory. Where that cannot be written, as on a read-only root,
// the folder is in spoolDir, if that is set. It creates nothing.
func DefaultPath(name, spoolDir string) (string, error) {
	dir, err := stateDir()
	usual, spooled := filepath.Join(dir, stateFolder, name), filepath.Join(spoolDir, stateFolder, name)
	// A file that exists may hold progress, so it is always preferred to a new one.
	switch {
	case spoolDir != "" && exists(spooled):
		return spooled, nil
	case err == nil && exists(usual):
		return usual, nil
	case err == nil:
		err = writable.File(usual)
	}
	switch {
	case err == nil:
		return usual, nil
	case spoolDir != "":
		return spooled, nil
	}
	return "", fmt.Errorf("found no writable directory for checkpoints: %w. Set spool_dir or XDG_STATE_HOME to a writable directory, "+
		"or offset_storage.db_path to a file in one", err)
}

// CheckPath fails if [Open] could not write a checkpoint at path. It creates nothing.
func CheckPath(path string) error {
	if err := writable.File(path); err != nil {
		return fmt.Errorf("progress cannot be recorded in %s: %w. Make that file and its directory writable, "+
			"or name another file in offset_storage.db_path or restore.checkpoint_state", path, err)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func stateDir() (string, error) {
	if dir := os.Getenv("XDG_STATE_HOME"); dir != "" {
		return filepath.Abs(dir)
	}
	switch runtime.GOOS {
	case "windows":
		return os.UserCacheDir() // %LocalAppData%, which does not roam.
	case "darwin":
		return os.UserConfigDir() // ~/Library/Application Support.
	default:
		home, err := os.UserHomeDir()
		return filepath.Join(home, ".local", "state"), err
	}
}

// lockJob takes the lock beside the database, or, for progress kept in memory,
// in the temporary directory, or else in the spool.
func lockJob(opts Options, job string) (unlock func() error, err error) {
	dir := os.TempDir()
	if opts.SpoolDir != "" && (!exists(dir) || writable.Dir(dir) != nil) {
		dir = opts.SpoolDir
	}
	base := cmp.Or(opts.Path, filepath.Join(dir, stateFolder))
	return tryLock(base + "." + digest(job) + ".lock")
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
			return nil, fmt.Errorf("%w. Wait for that job to end, or stop it", ErrBusy)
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
