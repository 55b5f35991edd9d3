package checkpoint

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"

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
